"""A distribution given by a table of its normal score. Any smooth distribution can be put in this form."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.distributions.base import blocks, search_rows
from noflite.distributions.continuous import Continuous, normal_log_density
from noflite.distributions.rational_quadratic import place_of, rise
from noflite.distributions.roots import Increasing

FIRST_SCORES = np.array([-16.0, -8.0, -4.0, -2.0, 0.0, 2.0, 4.0, 8.0, 16.0])
"""Good scores for the knots that `SplineDistribution.trace` starts from."""

_SPLITS = (8, 12, 12, 12, 12, 16, 16, 16, 16)
_KNOTS_IN_QUADRATURE = 33
_TINY = 1e-100


@dataclass(frozen=True, eq=False, repr=False)
class SplineDistribution(Continuous):
    """The score is a rational-quadratic spline through the knots, and straight beyond them. Fields are (rows, knots).

    So the density, the CDF and the quantiles agree exactly, and each is a table look-up.
    """

    values: Array
    scores: Array
    slopes: Array

    @classmethod
    def trace(cls, score: Increasing, knots: Array) -> SplineDistribution:
        """Tabulate a score function, starting from a few sorted knots and splitting the bins that fit it worst."""
        tables = []
        for part in blocks(len(knots), 4 * max(_SPLITS)):
            rows = np.arange(len(knots))[part]
            table = _entries(score, rows, knots[part])
            for count in _SPLITS:
                table = np.concatenate([table, _entries(score, rows, _new_knots(table, count))], axis=2)
                table = np.take_along_axis(table, np.argsort(table[:1], axis=2, kind="stable"), axis=2)
            tables.append(table)
        values, scores, slopes = np.concatenate(tables, axis=1)
        return cls(values, np.maximum.accumulate(scores, axis=1), slopes)

    @classmethod
    def through(cls, quantiles: Array, scores: Array) -> SplineDistribution:
        """The distribution with these increasing quantiles, (rows, k), at these k normal scores.

        They say nothing of the tails beyond, which are made no lighter than the distribution is on average.
        """
        spreads = np.gradient(quantiles, scores, axis=1)
        spreads[:, [0, -1]] = np.maximum(spreads[:, [0, -1]], spreads.mean(axis=1, keepdims=True))
        return cls(quantiles, np.tile(scores, (len(quantiles), 1)), 1 / spreads)

    def rescaled(self, shift: Array | float, scale: Array | float) -> SplineDistribution:
        """The distribution of shift + scale * X, for numbers or for one of each a row."""
        shift, scale = np.reshape(shift, (-1, 1)), np.reshape(scale, (-1, 1))
        return SplineDistribution(shift + scale * self.values, self.scores, self.slopes / scale)

    def __len__(self) -> int:
        return len(self.values)

    def _knots(self) -> Array:
        if self.values.shape[1] < _KNOTS_IN_QUADRATURE:  # too few to be trusted to span the distribution
            return np.sort(np.hstack([self.values, super()._knots()]))
        return self.values[:, np.linspace(0, self.values.shape[1] - 1, _KNOTS_IN_QUADRATURE).round().astype(int)]

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        inner, (start, width, base, height, left, right) = self._bins(self.values, values)
        secant = height / width
        share, slope = rise((inner - start) / width, left / secant, right / secant)
        slope *= secant
        scores = base + height * share + slope * (values - inner)
        return scores, normal_log_density(scores) + np.log(slope)

    def _value(self, scores: Array) -> Array:
        inner, (start, width, base, height, left, right) = self._bins(self.scores, scores)
        secant = height / width
        place = place_of((inner - base) / height, left / secant, right / secant)
        return start + width * place + (scores - inner) / np.where(scores < inner, left, right)

    def _bins(self, axis: Array, points: Array) -> tuple[Array, tuple[Array, ...]]:
        """The points moved inside the table, and the corner, size and end slopes of each one's bin."""
        inner = np.clip(points, axis[:, :1], axis[:, -1:])
        first = search_rows(axis[:, 1:-1], inner)
        first += np.arange(len(axis))[:, None] * axis.shape[1]
        values, scores, slopes = self.values.ravel(), self.scores.ravel(), self.slopes.ravel()
        start, base = values.take(first), scores.take(first)
        width = np.maximum(values[1:].take(first) - start, _TINY)
        height = np.maximum(scores[1:].take(first) - base, _TINY)
        return inner, (start, width, base, height, slopes.take(first), slopes[1:].take(first))


def _entries(score: Increasing, rows: Array, points: Array) -> Array:
    scores, log_slopes = score(rows, points)
    return np.stack([points, scores, np.maximum(np.exp(log_slopes), 1e-40)])


def _new_knots(table: Array, count: int) -> Array:
    """A point inside each of the `count` bins where the curve bends most and has most probability."""
    values, scores, slopes = table
    width, height = np.maximum(np.diff(values), _TINY), np.maximum(np.diff(scores), _TINY)
    left, right = slopes[:, :-1] * width / height, slopes[:, 1:] * width / height
    bend = np.abs(np.log(left)) + np.abs(np.log(right)) + 2 * np.abs(np.log(left * right))
    weight = np.diff(np.arctan(scores / 3))
    worst = np.argpartition(-((bend + 0.2) ** 2) * weight, count - 1, axis=1)[:, :count]
    # Halfway up the bin suits a heavy tail, and halfway along it a gap between modes.
    place = np.clip(place_of(np.full_like(left, 0.5), left.clip(1e-6, 1e6), right.clip(1e-6, 1e6)), 0.1, 0.9)
    return np.take_along_axis(values[:, :-1] + width * place, worst, axis=1)
