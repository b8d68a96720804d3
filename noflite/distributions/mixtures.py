"""Mixtures: of a few normal distributions in each row, and of all the rows of any distribution."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from noflite.arrays import Array
from noflite.distributions.base import Distribution, blocks
from noflite.distributions.continuous import Continuous, mixed, normal_log_density
from noflite.distributions.discrete import Discrete
from noflite.distributions.empirical import EmpiricalDistribution
from noflite.distributions.roots import invert
from noflite.distributions.spline import SplineDistribution

_POOLED_DRAWS = 200_000
_FIRST_LEVELS = np.linspace(0.002, 0.998, 40)  # many, as a wide bin can hide a bump between its ends


@dataclass(frozen=True, eq=False, repr=False)
class NormalMixture(Continuous):
    """Fields are (rows, components)."""

    locs: Array
    scales: Array
    log_weights: Array

    def __len__(self) -> int:
        return len(self.locs)

    def rescaled(self, shift: float, scale: float) -> "NormalMixture":
        return NormalMixture(shift + scale * self.locs, scale * self.scales, self.log_weights)

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        scores = (values[:, None] - self.locs[..., None]) / self.scales[..., None]
        log_densities = normal_log_density(scores) - np.log(self.scales)[..., None]
        return mixed(scores, log_densities, self.log_weights[..., None], axis=1)

    def _value(self, scores: Array) -> Array:
        def score(rows: Array, points: Array) -> tuple[Array, Array]:
            found, log_density = self[rows]._evaluate(points)
            return found, log_density - normal_log_density(found)

        finite, spread = np.isfinite(scores), self.std()[:, None]
        targets = np.where(finite, scores, 0)
        return np.where(finite, invert(score, targets, self.mean()[:, None] + spread * targets, spread, 1e-5), scores)

    def _find_moments(self) -> tuple[Array, Array, Array]:
        weights = np.exp(self.log_weights)
        mean = (weights * self.locs).sum(axis=1)
        gaps, variances = self.locs - mean[:, None], self.scales**2
        return mean, (weights * (gaps**2 + variances)).sum(axis=1), (weights * gaps * (gaps**2 + 3 * variances)).sum(1)


def average(distribution: Distribution) -> Distribution:
    """The distribution, as one row, of a draw from a row that is itself picked at random."""
    if isinstance(distribution, Discrete):
        return Discrete(distribution.support, distribution.cumulative.mean(axis=0, keepdims=True), distribution.binned)
    if not isinstance(distribution, Continuous):
        each = int(np.clip(_POOLED_DRAWS // len(distribution), 1, 500))
        return EmpiricalDistribution(distribution.quantile(_strata(len(distribution), each)).reshape(1, -1))

    def score(_: Array, points: Array) -> tuple[Array, Array]:
        parts = []
        for rows in blocks(len(distribution), points.shape[1]):
            part = distribution[rows]
            found = mixed(*part._evaluate(part._for_each_row(points)), -np.log(len(part)), axis=0)
            parts.append([*found, np.full(points.shape[1], np.log(len(part) / len(distribution)))])
        scores, log_densities, log_shares = np.swapaxes(parts, 0, 1)
        scores, log_density = mixed(scores, log_densities, log_shares, axis=0)
        return scores[None], (log_density - normal_log_density(scores))[None]

    ends = distribution._value(distribution._for_each_row(np.array([[-30.0, -12.0, -5.0, 5.0, 12.0, 30.0]])))
    some = distribution[:: -(-len(distribution) // 500)]
    inner = np.quantile(some._value(ndtri(_strata(len(some), 8))), _FIRST_LEVELS)
    return SplineDistribution.trace(
        score, np.unique(np.r_[ends[:, :3].min(axis=0), inner, ends[:, 3:].max(axis=0)])[None]
    )


def _strata(rows: int, each: int) -> Array:
    """Evenly spaced levels, (rows, each), that are offset from row to row by the golden ratio."""
    return (np.arange(each) + ((np.arange(rows)[:, None] + 1) * 0.6180339887 % 1)) / each
