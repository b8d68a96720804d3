"""Distributional kernel mean embeddings: Muandet, Kanagawa, Saengkyongam and Marukatat (2021)."""

import math
from typing import ClassVar

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel

from noflite.arrays import Array, Matrix
from noflite.data.scaling import Scaling
from noflite.data.splitting import split
from noflite.distributions import Distribution
from noflite.errors import Unsupported
from noflite.estimator import Estimator
from noflite.models.continuity import require_continuous
from noflite.observed import Observed
from noflite.rules import RATE, SIZE, Rule

from .smoothing import kernel_estimate

_SAMPLED_ROWS = 500  # the median distance is taken among at most this many rows
_LEAST_SQUARED_DISTANCE = 1e-9  # rows that are closer count as repeats


class DKME(Estimator):
    """Each arm's outcomes, weighted by kernel ridge regression to stand for all the rows. It is for populations only.

    The weighted outcomes are smoothed by a Gaussian kernel with Silverman's bandwidth. `weights` gives the formula.

    Parameters
    ----------
    scale : float, default=1
        The kernel on the standardised covariates is exp(-‖x - x'‖² / s), where s is `scale` times the median squared
        distance between rows.
    ridge : float, default=1e-4
        The ridge penalty, for each row of the arm.
    block : int, default=4000
        A table with more rows is dealt at random into blocks of at most this many, whose estimates are averaged. So
        the time grows in proportion to the rows, and the kernel's memory doesn't grow.
    random_state : int, optional
        The seed of that dealing.

    References
    ----------
    Muandet, Kanagawa, Saengkyongam and Marukatat (2021). Counterfactual Mean Embeddings. Journal of Machine Learning
    Research.
    """

    rules: ClassVar[dict[str, Rule]] = {"scale": RATE, "ridge": RATE, "block": SIZE}
    for_individuals = False
    for_populations = True

    def __init__(
        self, *, scale: float = 1.0, ridge: float = 1e-4, block: int = 4000, random_state: int | None = None
    ) -> None:
        self.scale = scale
        self.ridge = ridge
        self.block = block
        self.random_state = random_state

    def _fit(self, table: Observed) -> None:
        require_continuous(table, self)
        scaling = Scaling.of(table, x=True, y=False)
        order = np.random.default_rng(self.seed_).permutation(len(table))
        t = table.t[order]
        y = table.y[order]
        weights = np.empty(len(table))
        for rows in split(t, math.ceil(len(table) / self.block)).held_out:
            x = scaling.covariates(table.x[order[rows]])
            for arm in np.unique(t[rows]):
                in_arm = t[rows] == arm
                weights[rows[in_arm]] = self.weights(x, in_arm)

        populations = []
        for arm in (0, 1):
            outcomes = y[t == arm]
            masses = weights[t == arm] / np.abs(weights[t == arm]).sum()
            populations.append(kernel_estimate(outcomes, masses, outcomes, y))
        self.populations_ = tuple(populations)

    def weights(self, x: Matrix, in_arm: Array) -> Array:
        """Weight one arm's rows, so that their weighted outcomes stand for all n rows.

        With n_a rows in the arm and the kernel matrix K, the weights are (K[a, a] + n_a ridge I)⁻¹ K[a, all] 1 / n.

        Parameters
        ----------
        x : ndarray or sparse array of shape (n, columns)
            The standardised covariates.
        in_arm : ndarray of bool of shape (n,)

        Returns
        -------
        ndarray of shape (n_a,)
            They may be negative.
        """
        kernel = rbf_kernel(x[in_arm], x, gamma=1 / (self.scale * _median_squared_distance(x)))
        gram = kernel.compress(in_arm, axis=1)
        gram[np.diag_indices_from(gram)] += len(gram) * self.ridge
        factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
        return linalg.cho_solve(factor, kernel.mean(axis=1), check_finite=False)

    def _outcomes(self, x: Matrix) -> tuple[Distribution, Distribution]:
        raise Unsupported("DKME gives the distribution of a population alone. Ask for `interventional_distribution`.")


def _median_squared_distance(x: Matrix) -> float:
    """Take the median over pairs of distinct rows, among evenly spaced ones. If all are alike, any scale will do."""
    stride = math.ceil(x.shape[0] / _SAMPLED_ROWS)
    squares = euclidean_distances(x[::stride], squared=True)
    distinct = squares[squares > _LEAST_SQUARED_DISTANCE]
    return np.median(distinct) if distinct.size else 1.0
