"""Distributional kernel mean embeddings: Muandet, Kanagawa, Saengkyongam and Marukatat (2021)."""

import math
from typing import ClassVar

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel

from noflite.arrays import Array, Matrix
from noflite.data.observed import Observed
from noflite.data.scaling import Scaling
from noflite.data.splitting import split
from noflite.distributions import Distribution
from noflite.errors import Unsupported
from noflite.estimator import Estimator
from noflite.models.infs.first_stage import require_continuous
from noflite.rules import RATE, SIZE, Rule

from .smoothing import kernel_estimate

_SAMPLED_ROWS = 500


class DKME(Estimator):
    """Each arm's outcomes, weighted so that kernel ridge regression carries its rows onto all the rows.

    The kernel is exp(-|x - x'|^2 / s), where s is `scale` times the median of those squared distances. A table of more
    than `block` rows is dealt at random into blocks, whose estimates are averaged, so time grows with the rows
    and memory doesn't.
    """

    rules: ClassVar[dict[str, Rule]] = {"scale": RATE, "ridge": RATE, "block": SIZE}
    for_individuals, for_populations = False, True

    def __init__(
        self, *, scale: float = 1.0, ridge: float = 1e-4, block: int = 4000, random_state: int | None = None
    ) -> None:
        self.scale = scale
        self.ridge = ridge
        self.block = block
        self.random_state = random_state

    def _fit(self, table: Observed) -> None:
        require_continuous(table, self)
        scaling, order = Scaling.of(table, x=True, y=False), np.random.default_rng(self.seed_).permutation(len(table))
        t, y, weights = table.t[order], table.y[order], np.empty(len(table))
        for rows in split(t, math.ceil(len(table) / self.block)).held_out:
            x = scaling.covariates(table.x[order[rows]])
            for arm in np.unique(t[rows]):
                weights[rows[t[rows] == arm]] = self.weights(x, t[rows] == arm)
        arms = ((y[t == arm], weights[t == arm]) for arm in (0, 1))
        self.populations_ = tuple(kernel_estimate(own, part / np.abs(part).sum(), own, y) for own, part in arms)

    def weights(self, x: Matrix, in_arm: Array) -> Array:
        """(K_aa + n_a ridge I)^-1 K_a,all 1 / n."""
        squares = euclidean_distances(x[:: -(-len(in_arm) // _SAMPLED_ROWS)], squared=True)
        typical = np.median(squares[squares > 1e-9]) if squares.max() > 1e-9 else 1.0
        kernel = rbf_kernel(x[in_arm], x, gamma=1 / (self.scale * typical))
        gram = kernel.compress(in_arm, axis=1)
        gram[np.diag_indices_from(gram)] += len(gram) * self.ridge
        factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
        return linalg.cho_solve(factor, kernel.mean(axis=1), check_finite=False)

    def _outcomes(self, x: Matrix) -> tuple[Distribution, Distribution]:
        raise Unsupported("DKME gives the distribution of a population alone. Ask for `interventional_distribution`.")
