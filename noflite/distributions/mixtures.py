"""Mixtures: of a few normal distributions in each row, and of all the rows of any distribution."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtri

from noflite.arrays import Array
from noflite.distributions.base import Distribution, Moments, blocks
from noflite.distributions.continuous import (
    LARGEST_NORMAL_SCORE,
    LOWEST_EXPONENT,
    LOWEST_LOG,
    Continuous,
    normal_log_density,
)
from noflite.distributions.discrete import Discrete
from noflite.distributions.empirical import EmpiricalDistribution
from noflite.distributions.roots import invert
from noflite.distributions.spline import SplineDistribution

_QUANTILE_TOLERANCE = 1e-5  # in normal scores
_POOLED_DRAWS = 200_000
_MOST_DRAWS_A_ROW = 500
_INVERSE_GOLDEN_RATIO = 0.6180339887

# The first knots of an average of densities. The inner ones are many, as a wide bin can hide a bump between its ends.
_INNER_KNOT_LEVELS = np.linspace(0.002, 0.998, 40)
_OUTER_KNOT_NORMAL_SCORES = np.array([-30.0, -12.0, -5.0, 5.0, 12.0, 30.0])
_ROWS_FOR_KNOTS = 500
_DRAWS_A_ROW_FOR_KNOTS = 8


@dataclass(frozen=True, eq=False, repr=False)
class NormalMixture(Continuous):
    """A mixture of normal distributions for each row.

    Parameters
    ----------
    locs, scales : ndarray of shape (rows, components)
        The components' means and standard deviations.
    log_weights : ndarray of shape (rows, components)
        The logs of their weights, which sum to 1 in each row.

    Examples
    --------
    >>> NormalMixture(np.array([[-4.0, 4.0]]), np.array([[3.0, 3.0]]), np.log([[0.5, 0.5]])).std()
    array([5.])
    """

    locs: Array
    scales: Array
    log_weights: Array

    def __len__(self) -> int:
        return len(self.locs)

    def rescaled(self, shift: float, scale: float) -> NormalMixture:
        """Give the distribution of shift + scale * X, for a `scale` above 0."""
        return NormalMixture(shift + scale * self.locs, scale * self.scales, self.log_weights)

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        normal_scores = (values[:, None] - self.locs[..., None]) / self.scales[..., None]  # (rows, components, k)
        log_densities = normal_log_density(normal_scores) - np.log(self.scales)[..., None]
        return _mix(normal_scores, log_densities, self.log_weights[..., None], axis=1)

    def _normal_scores_and_log_slopes(self, rows: Array, points: Array) -> tuple[Array, Array]:
        """Give the normal score as an `Increasing` function. Its slope is p(x) / φ(z(x))."""
        normal_scores, log_density = self[rows]._evaluate(points)
        return normal_scores, log_density - normal_log_density(normal_scores)

    def _from_normal_scores(self, normal_scores: Array) -> Array:
        finite = np.isfinite(normal_scores)
        targets = np.where(finite, normal_scores, 0)
        sd = self.std()[:, None]
        start = self.mean()[:, None] + sd * targets
        values = invert(self._normal_scores_and_log_slopes, targets, start, sd, _QUANTILE_TOLERANCE)
        return np.where(finite, values, normal_scores)

    def _find_moments(self) -> Moments:
        weights = np.exp(self.log_weights)
        mean = (weights * self.locs).sum(axis=1)
        offsets = self.locs - mean[:, None]
        variances = self.scales**2
        variance = (weights * (offsets**2 + variances)).sum(axis=1)
        third = (weights * offsets * (offsets**2 + 3 * variances)).sum(axis=1)
        return Moments(mean, variance, third)


def average(distribution: Distribution) -> Distribution:
    """Mix all rows equally, which gives the distribution of a draw from a row that is itself picked at random.

    Its CDF is the mean of the rows' CDFs. So it turns distributions given the covariates into the population's.

    Parameters
    ----------
    distribution : Distribution

    Returns
    -------
    Distribution
        It has one row. It is discrete or continuous if the rows are, and otherwise empirical.

    Examples
    --------
    >>> from noflite.distributions import Normal
    >>> average(Normal(loc=np.array([-4.0, 4.0]), scale=np.array([3.0, 3.0]))).std().round(2)
    array([5.])
    """
    if isinstance(distribution, Discrete):
        cumulative = distribution.cumulative.mean(axis=0, keepdims=True)
        return Discrete(distribution.support, cumulative, distribution.binned)
    if isinstance(distribution, Continuous):
        return _average_of_densities(distribution)
    draws_a_row = int(np.clip(_POOLED_DRAWS // len(distribution), 1, _MOST_DRAWS_A_ROW))
    draws = distribution.quantile(_stratified_levels(len(distribution), draws_a_row))
    return EmpiricalDistribution(draws.reshape(1, -1))


def _average_of_densities(distribution: Continuous) -> SplineDistribution:
    def normal_scores_and_log_slopes(_: Array, points: Array) -> tuple[Array, Array]:
        normal_scores, log_density = _mix_rows(distribution, points)
        return normal_scores[None], (log_density - normal_log_density(normal_scores))[None]

    return SplineDistribution.trace(normal_scores_and_log_slopes, _first_knots(distribution)[None])


def _first_knots(distribution: Continuous) -> Array:
    """Give sorted points that span the mixture of all rows: rough quantiles of it, and the rows' farthest tails."""
    lower_tails, upper_tails = np.hsplit(distribution._at_normal_scores(_OUTER_KNOT_NORMAL_SCORES), 2)
    some = distribution[:: math.ceil(len(distribution) / _ROWS_FOR_KNOTS)]
    draws = some._from_normal_scores(ndtri(_stratified_levels(len(some), _DRAWS_A_ROW_FOR_KNOTS)))
    inner = np.quantile(draws, _INNER_KNOT_LEVELS)
    return np.unique(np.r_[lower_tails.min(axis=0), inner, upper_tails.max(axis=0)])


def _mix_rows(distribution: Continuous, points: Array) -> tuple[Array, Array]:
    """Give the normal scores and log-densities, of shape (k,), of the mixture of all rows at points of shape (1, k).

    To bound the memory, each block of rows is mixed first, and then the blocks are mixed by their shares of the rows.
    """
    count = points.shape[1]
    mixed_blocks = []
    for rows in blocks(len(distribution), count):
        some = distribution[rows]
        normal_scores, log_densities = some._evaluate(some._for_each_row(points))
        block_normal_scores, block_log_density = _mix(normal_scores, log_densities, -np.log(len(some)), axis=0)
        log_share = np.full(count, np.log(len(some) / len(distribution)))
        mixed_blocks.append([block_normal_scores, block_log_density, log_share])
    normal_scores, log_densities, log_shares = np.swapaxes(mixed_blocks, 0, 1)
    return _mix(normal_scores, log_densities, log_shares, axis=0)


def _mix(normal_scores: Array, log_densities: Array, log_weights: Array | float, axis: int) -> tuple[Array, Array]:
    """Give the normal score and the log-density of a mixture, from those of its components along an axis.

    The CDF is the sum of w Φ(z). Each Φ(z) is written as its smaller tail Φ(-|z|), or 1 less that, and the tails are
    summed apart from the 1s. So the probabilities below and above the point both keep their precision.
    """
    weights = np.exp(log_weights)
    # Φ(-|z|) = erfc(|z| / √2) / 2. PyTorch's erfc is vectorised, and several times as fast as SciPy's.
    distances = np.minimum(np.abs(normal_scores), LARGEST_NORMAL_SCORE) * 0.5**0.5
    tails = torch.from_numpy(distances).erfc_().numpy() * (weights / 2)
    signed_tails = np.copysign(tails, normal_scores).sum(axis)
    weights_below = weights * ~np.signbit(normal_scores)  # of the components whose median is below the point
    below = weights_below.sum(axis) - signed_tails
    above = (weights - weights_below).sum(axis) + signed_tails

    terms = log_densities + log_weights
    peak = np.maximum(terms.max(axis, keepdims=True), LOWEST_LOG)
    log_density = peak.squeeze(axis) + np.log(np.exp(np.maximum(terms - peak, LOWEST_EXPONENT)).sum(axis))
    return np.copysign(ndtri(np.minimum(below, above)), below - above), log_density


def _stratified_levels(rows: int, count: int) -> Array:
    """Give evenly spaced levels, of shape (rows, count). The golden ratio offsets the rows, so they fill [0, 1]."""
    offsets = (np.arange(rows)[:, None] + 1) * _INVERSE_GOLDEN_RATIO % 1
    return (np.arange(count) + offsets) / count
