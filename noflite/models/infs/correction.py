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
_SCARCE_PROPENSITY = 0.15  # with arms of equal size; `Trimming` moves it with the arm's share
_SILVERMAN_FACTOR = 0.9
_NORMAL_IQR = 1.349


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


@dataclass(frozen=True)
class OneStep(Histogram):
    """One arm's one-step estimate, with how many rows it rests on.

    The arm is *scarce* at a row if its odds there are below 0.15 / 0.85 of its odds in the whole table. What such rows
    add to the estimate is extrapolated, or comes from a few outcomes with heavy weights.

    Attributes
    ----------
    effective_rows : float
        The effective sample size of the arm's weights, (Σ w)² / Σ w². With no correction, it is the arm's size.
    scarce_masses : ndarray of shape (cells,)
        The part of `masses` that comes from the rows where the arm is scarce.
    """

    effective_rows: float
    scarce_masses: Array

    def smoothed(self) -> Histogram:
        """Smooth the scarce rows' part by a Gaussian kernel, since its few outcomes can't show fine detail.

        The bandwidth is Silverman's, 0.9 min(SD, IQR / 1.35) m^(-1/5), for m `effective_rows`. The rest stays sharp.
        """
        bandwidth = _SILVERMAN_FACTOR * _spread(self.proper()) * self.effective_rows**-0.2
        points, masses = Histogram(self.edges, self.scarce_masses).points()
        inner_cdf = ndtr((self.edges[1:-1, None] - points) / bandwidth) @ masses
        spread_masses = np.diff(inner_cdf, prepend=0, append=masses.sum())
        return Histogram(self.edges, self.masses - self.scarce_masses + spread_masses)


def one_step(model: FirstStage, table: Observed) -> list[OneStep]:
    """Compute the one-step estimate of each arm's population distribution.

    Parameters
    ----------
    model : FirstStage
        Trained on this table. If it has no propensity, the result is the plain average of its distributions.
    table : Observed
        If it has a known propensity, that replaces the model's.

    Returns
    -------
    list of OneStep
        The control arm's and the treated arm's, in the outcome's own units.
    """
    weights, is_scarce = _weights_and_scarcity(model, table)
    sample = table.sample(_ROWS_AT_ONCE)
    edges = [_edges(distribution, table.y) for distribution in model._outcomes(sample.x)]
    masses = np.zeros((2, 2, EDGES - 1))  # by arm, and then from the rows where it is common and where it is scarce
    for rows in np.array_split(np.arange(len(table)), math.ceil(len(table) / _ROWS_AT_ONCE)):
        for arm, distribution in enumerate(model._outcomes(table.x[rows])):
            for scarce in np.unique(is_scarce[arm, rows]):
                chosen = is_scarce[arm, rows] == scarce
                part = rows[chosen]
                cdf = corrected_cdf(distribution[chosen], table.y[part], weights[arm, part], edges[arm][1:-1])
                # The end cells take the tails, so that no mass is dropped.
                masses[arm, int(scarce)] += np.diff(cdf, prepend=0, append=1) * len(part) / len(table)
    return [
        OneStep(
            edges[arm],
            masses[arm].sum(axis=0),
            effective_rows=_effective_rows(weights[arm]) if weights[arm].any() else table.arm_sizes[arm],
            scarce_masses=masses[arm, 1],
        )
        for arm in (0, 1)
    ]


def correction_weights(t: Array, propensity: Array) -> Array:
    """Weight the rows for each arm's correction.

    Parameters
    ----------
    t : ndarray of bool of shape (rows,)
        Each row's arm, for the whole table.
    propensity : ndarray of shape (rows,)
        Each row's probability of treatment.

    Returns
    -------
    ndarray of shape (2, rows)
        1[t = a] / P(a | x) for each arm a. It is 0 where the arm's odds are below 1 / 19 of its odds in the whole
        table. With arms of equal size, that is the paper's cut at a probability of 0.05.
    """
    weights = Trimming(float(t.mean())).inverse_weights(t, propensity, drop=True)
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


def _weights_and_scarcity(model: FirstStage, table: Observed) -> tuple[Array, Array]:
    """Give each row's weight for each arm, and whether the arm is scarce there. Both have shape (2, rows)."""
    if not model._needs_propensity():
        return np.zeros((2, len(table))), np.zeros((2, len(table)), bool)
    propensity = model._propensity(table.x) if table.propensity is None else table.propensity
    low, high = Trimming(float(table.t.mean()), _SCARCE_PROPENSITY).bounds
    return correction_weights(table.t, propensity), np.array([propensity > high, propensity < low])


def _effective_rows(weights: Array) -> float:
    """Give Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _spread(histogram: Histogram) -> float:
    """Give the lesser of a proper histogram's SD and the SD of a normal distribution with its interquartile range."""
    deviations = histogram.middles - histogram.masses @ histogram.middles
    lower, upper = np.interp([0.25, 0.75], np.r_[0, histogram.masses.cumsum()], histogram.edges)
    return min(math.sqrt(histogram.masses @ deviations**2), (upper - lower) / _NORMAL_IQR)


def _edges(distribution: Distribution, y: Array) -> Array:
    """Spread some edges evenly over all that was seen or is predicted, and put more where the predicted mass is."""
    draws = distribution.sample(math.ceil(_EDGE_DRAWS / len(distribution)), 0)
    low = min(y.min(), draws.min()) - y.std()
    high = max(y.max(), draws.max()) + y.std()
    levels = ndtr(np.linspace(-_FARTHEST_EDGE_SCORE, _FARTHEST_EDGE_SCORE, _QUANTILE_EDGES))
    return np.sort(np.concatenate([np.linspace(low, high, _EVEN_EDGES), np.quantile(draws, levels)]))
