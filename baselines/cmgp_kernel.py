"""CMGP's kernel, and what a backend does with it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from noflite.arrays import Array
from noflite.distributions.posterior import NormalPosterior


@dataclass(frozen=True)
class Kernel:
    """The hyperparameters of a linear model of coregionalisation, with two terms r = 0, 1.

    The prior covariance of the mean outcomes at x in arm a and at x' in arm b is::

        k((x, a), (x', b)) = Σ_r variances[r] B_r[a, b] exp(-‖(x - x') / lengths[r]‖² / 2)
        B_r = mixing[r] mixing[r]' + diag(own[r])

    A gradient with respect to the hyperparameters is held in this class too.

    Attributes
    ----------
    lengths : ndarray of shape (2, columns)
        Each term's length scale for each covariate.
    variances : ndarray of shape (2,)
        Each term's variance.
    mixing : ndarray of shape (2, 2)
        By term and arm: the loading on what the arms share.
    own : ndarray of shape (2, 2)
        By term and arm: the variance that the arm doesn't share.
    noise : ndarray of shape (2,)
        The variance of each arm's noise.
    """

    lengths: Array
    variances: Array
    mixing: Array
    own: Array
    noise: Array

    def coupling(self) -> Array:
        """Compute B_r[a, b], with shape (2, 2, 2)."""
        return self.mixing[:, :, None] * self.mixing[:, None, :] + self.own[:, :, None] * np.eye(2)

    def amplitudes(self) -> Array:
        """Compute variances[r] B_r[a, b], with shape (2, 2, 2)."""
        return self.variances[:, None, None] * self.coupling()

    def values(self) -> Array:
        """Give all the hyperparameters as one vector, for an optimiser."""
        return np.concatenate([part.ravel() for part in vars(self).values()])

    def with_values(self, values: Array) -> Kernel:
        """Make a kernel of the same shape from a vector like that of `values`."""
        parts = list(vars(self).values())
        pieces = np.split(values, np.cumsum([part.size for part in parts])[:-1])
        return Kernel(*(piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True)))

    def positive(self) -> Array:
        """Tell which entries of `values` must be positive."""
        return np.concatenate([np.full(part.size, name != "mixing") for name, part in vars(self).items()])


class Process(Protocol):
    """A zero-mean Gaussian process on one table, whose control rows come first."""

    def log_likelihood(self, kernel: Kernel) -> tuple[float, Kernel]:
        """Compute the log marginal likelihood of the table's outcomes, and its gradient."""

    def posterior(self, kernel: Kernel, x: Array) -> NormalPosterior:
        """Compute the posterior of both mean outcomes at each row of `x`, which has the shape (rows, columns)."""
