"""The one-step (A-IPTW) estimate of an arm's population distribution, which every corrected method then smooths in its own way.

    P(Y[a] <= y) = the mean over rows of F(y | x, a) + w (1[Y <= y] - F(y | x, a)),   w = 1[A = a] / P(A = a | x).

It is right if either the conditional distributions F or the propensities are.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtr

from noflite.arrays import Array
from noflite.data.observed import Observed
from noflite.distributions import Distribution
from noflite.distributions.base import blocks
from noflite.models.infs.first_stage import FirstStage
from noflite.nuisance.trimming import Trimming

_EVEN_EDGES, _QUANTILE_EDGES = 64, 129
EDGES = _EVEN_EDGES + _QUANTILE_EDGES
_ROWS_AT_ONCE, _POINTS_A_CELL = 10_000, 8


@dataclass(frozen=True)
class Histogram:
    """A measure, by its mass between each two sorted edges. A corrected mass may be negative."""

    edges: Array
    masses: Array

    @property
    def middles(self) -> Array:
        return (self.edges[1:] + self.edges[:-1]) / 2

    def points(self) -> tuple[Array, Array]:
        """As point masses, several a cell, so that a narrow kernel leaves no gaps."""
        places = (np.arange(_POINTS_A_CELL) + 0.5) / _POINTS_A_CELL
        points = self.edges[:-1, None] + np.diff(self.edges)[:, None] * places
        return points.ravel(), np.repeat(self.masses / _POINTS_A_CELL, _POINTS_A_CELL)

    def proper(self) -> Histogram:
        """With the nearest CDF that never falls. Clipping the masses instead would bias it."""
        cdf = isotonic_regression(np.cumsum(self.masses)).x.clip(0, 1)
        cdf[-1] = 1
        return Histogram(self.edges, np.diff(cdf, prepend=0))


def corrected_cdf(distribution: Distribution, y: Array, weights: Array, points: Array) -> Array:
    """The estimate at each point, from one conditional distribution, outcome and weight a row."""
    total = np.zeros(len(points))
    for rows in blocks(len(y), len(points)):
        total += (1 - weights[rows]) @ distribution[rows].cdf(points[None]) + weights[rows] @ (y[rows, None] <= points)
    return total / len(y)


def one_step(model: FirstStage, table: Observed) -> list[Histogram]:
    """For each arm. A first stage without a propensity gives the plain average of its distributions."""
    edges = [_edges(distribution, table.y) for distribution in model._outcomes(table.sample(_ROWS_AT_ONCE).x)]
    cdfs = np.zeros_like(edges)
    for rows in np.array_split(np.arange(len(table)), -(-len(table) // _ROWS_AT_ONCE)):
        part = table[rows]
        inverse_weights = np.zeros(len(part))
        if model._needs_propensity():  # as in the paper, a row that was unlikely to be in its arm gives no correction
            inverse_weights = Trimming().inverse_weights(part.t, model._propensity(part.x), drop=True)
        for arm, distribution in enumerate(model._outcomes(part.x)):
            weights = np.where(part.t == arm, inverse_weights, 0)
            cdfs[arm] += corrected_cdf(distribution, part.y, weights, edges[arm]) * len(part) / len(table)
    cdfs[:, 0], cdfs[:, -1] = 0, 1  # the end cells take the tails, so no mass is dropped
    return [Histogram(own, np.diff(cdf)) for own, cdf in zip(edges, cdfs, strict=True)]


def _edges(distribution: Distribution, y: Array) -> Array:
    """Some evenly spread over all that was seen or is predicted, and more where the predicted mass is."""
    draws = distribution.sample(-(-20_000 // len(distribution)), 0)
    even = np.linspace(min(y.min(), draws.min()) - y.std(), max(y.max(), draws.max()) + y.std(), _EVEN_EDGES)
    return np.sort(np.r_[even, np.quantile(draws, ndtr(np.linspace(-3, 3, _QUANTILE_EDGES)))])
