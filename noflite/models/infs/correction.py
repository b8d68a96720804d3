"""The one-step (A-IPTW) estimate of an arm's population distribution, which each method then smooths in its own way.

For arm a, with the conditional CDFs F and the weights w_i = 1[t_i = a] / P(a | x_i), it is::

    P(Y(a) <= y) ≈ mean of F(y | x_i, a) + w_i (1[y_i <= y] - F(y | x_i, a))

It is doubly robust: it is consistent if either the conditional CDFs or the propensities are.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtr

from noflite.arrays import Array
from noflite.distributions import Distribution
from noflite.distributions.base import blocks
from noflite.models.infs.first_stage import FirstStage
from noflite.nuisance.trimming import Trimming
from noflite.observed import Observed

_EVEN_EDGES = 64
_QUANTILE_EDGES = 129
EDGES = _EVEN_EDGES + _QUANTILE_EDGES
"""The number of edges in each histogram that `one_step` gives."""

_EDGE_DRAWS = 20_000  # the quantile edges are those of about this many draws
_FARTHEST_EDGE_SCORE = 3
_ROWS_AT_ONCE = 10_000
_POINTS_A_CELL = 8


@dataclass(frozen=True)
class Histogram:
    """A signed measure on the line, given by its mass in each cell between two edges.

    Attributes
    ----------
    edges : ndarray of shape (cells + 1,)
        In increasing order.
    masses : ndarray of shape (cells,)
        They sum to 1, but a corrected mass may be negative.
    """

    edges: Array
    masses: Array

    @property
    def middles(self) -> Array:
        """The middle of each cell."""
        return (self.edges[1:] + self.edges[:-1]) / 2

    def points(self) -> tuple[Array, Array]:
        """Give it as points and their masses. Each cell has several, so that a narrow kernel leaves no gaps."""
        shares_of_width = (np.arange(_POINTS_A_CELL) + 0.5) / _POINTS_A_CELL
        points = self.edges[:-1, None] + np.diff(self.edges)[:, None] * shares_of_width
        return points.ravel(), np.repeat(self.masses / _POINTS_A_CELL, _POINTS_A_CELL)

    def proper(self) -> Histogram:
        """Remove the negative masses, by isotonic regression of the CDF. Clipping them instead would bias it."""
        cdf = isotonic_regression(np.cumsum(self.masses)).x.clip(0, 1)
        cdf[-1] = 1
        return Histogram(self.edges, np.diff(cdf, prepend=0))


def one_step(model: FirstStage, table: Observed) -> list[Histogram]:
    """Compute the one-step estimate of each arm's population distribution.

    Parameters
    ----------
    model : FirstStage
        Trained on this table. If it has no propensity, the result is the plain average of its distributions.
    table : Observed

    Returns
    -------
    list of Histogram
        The control arm's and the treated arm's, in the outcome's own units.
    """
    sample = table.sample(_ROWS_AT_ONCE)
    edges = [_edges(distribution, table.y) for distribution in model._outcomes(sample.x)]
    cdfs = np.zeros_like(edges)
    for rows in np.array_split(np.arange(len(table)), math.ceil(len(table) / _ROWS_AT_ONCE)):
        part = table[rows]
        if model._needs_propensity():
            weights = correction_weights(part.t, model._propensity(part.x))
        else:
            weights = np.zeros((2, len(part)))
        for arm, distribution in enumerate(model._outcomes(part.x)):
            cdfs[arm] += corrected_cdf(distribution, part.y, weights[arm], edges[arm]) * len(part) / len(table)
    # The end cells take the tails, so that no mass is dropped.
    cdfs[:, 0] = 0
    cdfs[:, -1] = 1
    return [Histogram(arm_edges, np.diff(cdf)) for arm_edges, cdf in zip(edges, cdfs, strict=True)]


def correction_weights(t: Array, propensity: Array) -> Array:
    """Weight the rows for each arm's correction.

    Parameters
    ----------
    t : ndarray of bool of shape (rows,)
        Each row's arm.
    propensity : ndarray of shape (rows,)
        Each row's probability of treatment.

    Returns
    -------
    ndarray of shape (2, rows)
        1[t = a] / P(a | x) for each arm a. As in the paper, it is 0 where P(a | x) is below 0.05.
    """
    weights = Trimming().inverse_weights(t, propensity, drop=True)
    return np.array([np.where(t == arm, weights, 0) for arm in (0, 1)])


def corrected_cdf(distribution: Distribution, y: Array, weights: Array, points: Array) -> Array:
    """Evaluate one arm's one-step estimate, as the mean of (1 - w_i) F_i(point) + w_i 1[y_i <= point].

    Parameters
    ----------
    distribution : Distribution
        Each row's conditional distribution F_i in this arm.
    y, weights : ndarray of shape (rows,)
        Each row's outcome, and its weight for this arm.
    points : ndarray of shape (points,)

    Returns
    -------
    ndarray of shape (points,)
    """
    total = np.zeros(len(points))
    for rows in blocks(len(y), len(points)):
        predicted = distribution[rows].cdf(points[None])
        observed = y[rows, None] <= points
        total += (1 - weights[rows]) @ predicted + weights[rows] @ observed
    return total / len(y)


def _edges(distribution: Distribution, y: Array) -> Array:
    """Spread some edges evenly over all that was seen or is predicted, and put more where the predicted mass is."""
    draws = distribution.sample(math.ceil(_EDGE_DRAWS / len(distribution)), 0)
    low = min(y.min(), draws.min()) - y.std()
    high = max(y.max(), draws.max()) + y.std()
    levels = ndtr(np.linspace(-_FARTHEST_EDGE_SCORE, _FARTHEST_EDGE_SCORE, _QUANTILE_EDGES))
    return np.sort(np.concatenate([np.linspace(low, high, _EVEN_EDGES), np.quantile(draws, levels)]))
