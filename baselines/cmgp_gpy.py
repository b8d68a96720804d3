"""CMGP's process through GPy: slower, and an independent check of the PyTorch one."""

import numpy as np

from noflite.arrays import Array
from noflite.distributions.posterior import NormalPosterior
from noflite.observed import Observed

from .cmgp_kernel import Kernel

_ROWS_AT_ONCE = 256


class GPyProcess:
    """A `Process` that GPy computes.

    Parameters
    ----------
    table : Observed
        With dense covariates and a standardised outcome.
    """

    def __init__(self, table: Observed) -> None:
        import GPy

        columns = table.x.shape[1]
        arms = table[~table.t], table[table.t]
        terms = [GPy.kern.RBF(columns, ARD=True) for _ in range(2)]
        kernel = GPy.util.multioutput.LCM(columns, 2, terms, W_rank=1)
        inputs = [arm.x for arm in arms]
        outputs = [arm.y[:, None] for arm in arms]
        self.model = GPy.models.GPCoregionalizedRegression(inputs, outputs, kernel)

    def log_likelihood(self, kernel: Kernel) -> tuple[float, Kernel]:
        """Compute the log marginal likelihood and its gradient."""
        order = _gpy_order(kernel)
        self.model[:] = kernel.values()[order]
        return float(self.model.log_likelihood()), kernel.with_values(self.model.gradient[np.argsort(order)])

    def posterior(self, kernel: Kernel, x: Array) -> NormalPosterior:
        """Compute the posterior of both mean outcomes at each row of `x`."""
        self.model[:] = kernel.values()[_gpy_order(kernel)]
        means = []
        covariances = []
        for start in range(0, len(x), _ROWS_AT_ONCE):
            rows = x[start : start + _ROWS_AT_ONCE]
            in_both_arms = np.column_stack([np.repeat(rows, 2, axis=0), np.tile([0, 1], len(rows))])
            mean, covariance = self.model.predict_noiseless(in_both_arms, full_cov=True)
            means.append(mean.reshape(-1, 2))
            # Of the covariance of all rows and arms, keep each row's own 2 x 2 block.
            covariances.append(np.einsum("nanb->nab", covariance.reshape(len(rows), 2, len(rows), 2)))
        return NormalPosterior(np.concatenate(means), np.concatenate(covariances), kernel.noise)


def _gpy_order(kernel: Kernel) -> Array:
    """Give the position in ``kernel.values()`` of each of GPy's hyperparameters."""
    positions = kernel.with_values(np.arange(len(kernel.values())))
    by_term = np.column_stack([positions.variances, positions.lengths, positions.mixing, positions.own])
    return np.concatenate([by_term.ravel(), positions.noise])
