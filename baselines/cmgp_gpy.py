"""CMGP's process through GPy: slower, and an independent check of the PyTorch one."""

import numpy as np

from noflite.arrays import Array
from noflite.distributions.posterior import NormalPosterior
from noflite.observed import Observed

from .cmgp_kernel import Kernel

_ROWS_AT_ONCE = 256


class GPyProcess:
    def __init__(self, table: Observed) -> None:
        import GPy

        columns, arms = table.x.shape[1], (table[~table.t], table[table.t])
        kernel = GPy.util.multioutput.LCM(columns, 2, [GPy.kern.RBF(columns, ARD=True) for _ in range(2)], W_rank=1)
        self.model = GPy.models.GPCoregionalizedRegression([a.x for a in arms], [a.y[:, None] for a in arms], kernel)
        shapes, couplings = zip(*(part.parts for part in self.model.kern.parts), strict=True)
        self.parameters = {
            "lengths": [shape.lengthscale for shape in shapes],
            "variances": [shape.variance for shape in shapes],
            "mixing": [coupling.W for coupling in couplings],
            "own": [coupling.kappa for coupling in couplings],
            "noise": [arm.variance for arm in self.model.likelihood.likelihoods_list],
        }

    def log_likelihood(self, kernel: Kernel) -> tuple[float, Kernel]:
        self._set(kernel)
        gradient = np.concatenate([part.gradient.ravel() for parts in self.parameters.values() for part in parts])
        return float(self.model.log_likelihood()), kernel.with_values(gradient)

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

    def _set(self, kernel: Kernel) -> None:
        self.model.update_model(False)
        for name, parts in self.parameters.items():
            for part, value in zip(parts, getattr(kernel, name), strict=True):
                part[:] = np.reshape(value, part.shape)
        self.model.update_model(True)
