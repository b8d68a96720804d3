"""CMGP's process through GPy: slower, and an independent check of the PyTorch one."""

import numpy as np

from noflite.arrays import Array
from noflite.data.observed import Observed
from noflite.distributions.posterior import NormalPosterior

from .cmgp_kernel import Kernel

_ROWS_AT_ONCE = 256


class GPyProcess:
    def __init__(self, table: Observed) -> None:
        import GPy

        columns, arms = table.x.shape[1], (table[~table.t], table[table.t])
        kernel = GPy.util.multioutput.LCM(columns, 2, [GPy.kern.RBF(columns, ARD=True) for _ in range(2)], W_rank=1)
        self.model = GPy.models.GPCoregionalizedRegression([a.x for a in arms], [a.y[:, None] for a in arms], kernel)

    def log_likelihood(self, kernel: Kernel) -> tuple[float, Kernel]:
        order = self._set(kernel)
        return float(self.model.log_likelihood()), kernel.with_values(self.model.gradient[np.argsort(order)])

    def posterior(self, kernel: Kernel, x: Array) -> NormalPosterior:
        self._set(kernel)
        means, covariances = [], []
        for start in range(0, len(x), _ROWS_AT_ONCE):
            rows = x[start : start + _ROWS_AT_ONCE]
            both = np.column_stack([np.repeat(rows, 2, axis=0), np.tile([0, 1], len(rows))])
            mean, covariance = self.model.predict_noiseless(both, full_cov=True)
            means.append(mean.reshape(-1, 2))
            covariances.append(np.einsum("nanb->nab", covariance.reshape(len(rows), 2, len(rows), 2)))
        return NormalPosterior(np.concatenate(means), np.concatenate(covariances), kernel.noise)

    def _set(self, kernel: Kernel) -> Array:
        """Give GPy the hyperparameters, and say which of `kernel.values()` each of its own is."""
        places = kernel.with_values(np.arange(len(kernel.values())))
        terms = np.column_stack([places.variances, places.lengths, places.mixing, places.own])
        order = np.r_[terms.ravel(), places.noise]
        self.model[:] = kernel.values()[order]
        return order
