"""A distribution given by a table of its normal score. Any smooth distribution can be put in this form."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from noflite.arrays import Array
from noflite.distributions.base import Moments, blocks, search_rows
from noflite.distributions.continuous import Continuous, normal_log_density
from noflite.distributions.rational_quadratic import position_of, rise
from noflite.distributions.roots import Increasing

FIRST_NORMAL_SCORES = np.array([-16.0, -8.0, -4.0, -2.0, 0.0, 2.0, 4.0, 8.0, 16.0])
"""Good normal scores for the knots that `SplineDistribution.trace` starts from."""

_KNOTS_IN_QUADRATURE = 33
_LEAST_BIN_SIZE = 1e-100
_LEAST_SLOPE = 1e-40

# How `SplineDistribution.trace` refines its table.
_SPLITS = (8, 12, 12, 12, 12, 16, 16, 16, 16)  # the number of bins that it splits in each round
_NUMBERS_A_POINT = 4  # about how many numbers the traced function holds for each point, which sizes the blocks
_LEAST_BEND = 0.2  # added to each bin's bend, so that a wide bin which looks straight is split too
_BULK = 3  # the normal score beyond which a bin matters less and less
_SLOPE_RANGE = (1e-6, 1e6)
_SPLIT_RANGE = (0.1, 0.9)  # how near to a bin's ends a new knot may be


class _Bins(NamedTuple):
    """The bin of each of some points: its lower left corner, its size and its end slopes, each of shape (rows, k)."""

    value: Array
    normal_score: Array
    width: Array
    height: Array
    left_slope: Array
    right_slope: Array


@dataclass(frozen=True, eq=False, repr=False)
class SplineDistribution(Continuous):
    """A distribution whose normal score z(x) is a monotone rational-quadratic spline, and linear beyond its knots.

    The CDF is Φ(z(x)), the density is φ(z(x)) z'(x), and the spline has an inverse in closed form. So the density, the
    CDF and the quantiles agree exactly, and each is a look-up in a table. `through` and `trace` make one.

    Parameters
    ----------
    values : ndarray of shape (rows, knots)
        The knots, increasing within each row.
    scores : ndarray of shape (rows, knots)
        The normal scores at the knots.
    slopes : ndarray of shape (rows, knots)
        The derivatives z'(x) at the knots, above 0.
    """

    values: Array
    scores: Array
    slopes: Array

    @classmethod
    def trace(cls, function: Increasing, knots: Array) -> SplineDistribution:
        """Tabulate a distribution, starting from a few knots and repeatedly splitting the bins that fit it worst.

        Parameters
        ----------
        function : Increasing
            Gives the distribution's normal scores and the logs of their slopes.
        knots : ndarray of shape (rows, k)
            At least nine sorted values for each row, which span its distribution.

        Returns
        -------
        SplineDistribution
        """
        tables = []
        for part in blocks(len(knots), _NUMBERS_A_POINT * max(_SPLITS)):
            rows = np.arange(len(knots))[part]
            table = _tabulate(function, rows, knots[part])
            for count in _SPLITS:
                additions = _tabulate(function, rows, _new_knots(table, count))
                table = np.concatenate([table, additions], axis=2)
                by_value = np.argsort(table[:1], axis=2, kind="stable")
                table = np.take_along_axis(table, by_value, axis=2)
            tables.append(table)
        values, normal_scores, slopes = np.concatenate(tables, axis=1)
        # Rounding can make the normal scores dip between knots that are very close.
        return cls(values, np.maximum.accumulate(normal_scores, axis=1), slopes)

    @classmethod
    def through(cls, quantiles: Array, normal_scores: Array) -> SplineDistribution:
        """Interpolate quantiles.

        They say nothing of the tails beyond them, which are made no lighter than the distribution is on average.

        Parameters
        ----------
        quantiles : ndarray of shape (rows, k)
            Increasing within each row.
        normal_scores : ndarray of shape (k,)
            Φ⁻¹ of the quantiles' levels.

        Returns
        -------
        SplineDistribution

        Examples
        --------
        >>> normal_scores = np.linspace(-4, 4, 33)
        >>> lognormal = SplineDistribution.through(np.exp(normal_scores)[None], normal_scores)
        >>> lognormal.quantile(0.5)
        array([1.])
        """
        inverse_slopes = np.gradient(quantiles, normal_scores, axis=1)
        ends = [0, -1]
        inverse_slopes[:, ends] = np.maximum(inverse_slopes[:, ends], inverse_slopes.mean(axis=1, keepdims=True))
        return cls(quantiles, np.tile(normal_scores, (len(quantiles), 1)), 1 / inverse_slopes)

    def rescaled(self, shift: Array | float, scale: Array | float) -> SplineDistribution:
        """Give the distribution of shift + scale * X. Each is a number or of shape (rows,), and `scale` is above 0."""
        shift = np.reshape(shift, (-1, 1))
        scale = np.reshape(scale, (-1, 1))
        rescaled = SplineDistribution(shift + scale * self.values, self.scores, self.slopes / scale)
        if "_moments" in vars(self):  # they are integrals, so they are carried over and not found again
            mean, variance, third = self._moments
            factor = scale[:, 0]
            vars(rescaled)["_moments"] = Moments(shift[:, 0] + factor * mean, factor**2 * variance, factor**3 * third)
        return rescaled

    def __len__(self) -> int:
        return len(self.values)

    def _knots(self) -> Array:
        count = self.values.shape[1]
        if count < _KNOTS_IN_QUADRATURE:  # too few to be trusted to span the distribution
            return np.sort(np.hstack([self.values, super()._knots()]))
        return self.values[:, np.linspace(0, count - 1, _KNOTS_IN_QUADRATURE).round().astype(int)]

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        clipped, bins = self._locate(self.values, values)
        secant = bins.height / bins.width
        position = (clipped - bins.value) / bins.width
        height, slope = rise(position, bins.left_slope / secant, bins.right_slope / secant)
        slope *= secant
        normal_scores = bins.normal_score + bins.height * height + slope * (values - clipped)
        return normal_scores, normal_log_density(normal_scores) + np.log(slope)

    def _from_normal_scores(self, normal_scores: Array) -> Array:
        clipped, bins = self._locate(self.scores, normal_scores)
        secant = bins.height / bins.width
        height = (clipped - bins.normal_score) / bins.height
        position = position_of(height, bins.left_slope / secant, bins.right_slope / secant)
        tail_slope = np.where(normal_scores < clipped, bins.left_slope, bins.right_slope)
        return bins.value + bins.width * position + (normal_scores - clipped) / tail_slope

    def _locate(self, edges: Array, points: Array) -> tuple[Array, _Bins]:
        """Clip points to the range of `edges`, which is the table's values or normal scores, and find their bins."""
        clipped = np.clip(points, edges[:, :1], edges[:, -1:])
        # Each bin's left knot, as an index into the flattened table. In `array[1:]` it is that of the right knot.
        left = search_rows(edges[:, 1:-1], clipped)
        left += np.arange(len(edges))[:, None] * edges.shape[1]
        values, normal_scores, slopes = self.values.ravel(), self.scores.ravel(), self.slopes.ravel()
        value = values.take(left)
        normal_score = normal_scores.take(left)
        return clipped, _Bins(
            value=value,
            normal_score=normal_score,
            width=np.maximum(values[1:].take(left) - value, _LEAST_BIN_SIZE),
            height=np.maximum(normal_scores[1:].take(left) - normal_score, _LEAST_BIN_SIZE),
            left_slope=slopes.take(left),
            right_slope=slopes[1:].take(left),
        )


def _tabulate(function: Increasing, rows: Array, values: Array) -> Array:
    """Stack values, their normal scores and the slopes there into a table of shape (3, rows, k)."""
    normal_scores, log_slopes = function(rows, values)
    return np.stack([values, normal_scores, np.maximum(np.exp(log_slopes), _LEAST_SLOPE)])


def _new_knots(table: Array, count: int) -> Array:
    """Give a point inside each of the `count` bins of each row where the curve bends most and matters most."""
    values, normal_scores, slopes = table
    width = np.maximum(np.diff(values), _LEAST_BIN_SIZE)
    height = np.maximum(np.diff(normal_scores), _LEAST_BIN_SIZE)
    # The end slopes of each bin in the unit square. Both are 1 where the curve is straight.
    left = slopes[:, :-1] * width / height
    right = slopes[:, 1:] * width / height
    bend = np.abs(np.log(left)) + np.abs(np.log(right)) + 2 * np.abs(np.log(left * right))
    importance = np.diff(np.arctan(normal_scores / _BULK))  # like a bin's probability, but with heavier tails
    priority = (bend + _LEAST_BEND) ** 2 * importance
    worst = np.argpartition(-priority, count - 1, axis=1)[:, :count]
    # Halfway up a bin suits a heavy tail. The knot keeps clear of the ends, so that a gap between modes shrinks too.
    halfway_up = position_of(np.full_like(left, 0.5), left.clip(*_SLOPE_RANGE), right.clip(*_SLOPE_RANGE))
    position = np.clip(halfway_up, *_SPLIT_RANGE)
    return np.take_along_axis(values[:, :-1] + width * position, worst, axis=1)
