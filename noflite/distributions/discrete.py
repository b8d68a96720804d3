"""Distributions on finitely many values: binary outcomes, ratings, counts, and amounts with a point mass."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri, owens_t

from noflite.arrays import Array
from noflite.distributions.base import SHARED, Distribution, blocks, search_rows, weighted_moments
from noflite.errors import Unsupported

_MOST_EFFECTS = 1025


@dataclass(frozen=True, eq=False, repr=False)
class Discrete(Distribution):
    """`support` is sorted, (k,), and `cumulative` is P(X <= value), (rows, k). `log_prob` is the log of a mass."""

    support: Array = field(metadata=SHARED)
    cumulative: Array
    binned: bool = False
    """Whether some values stand for a bin of nearby ones."""

    def __len__(self) -> int:
        return len(self.cumulative)

    def _masses(self) -> Array:
        return np.diff(self.cumulative, axis=1, prepend=0)

    def _up_to(self, values: Array) -> Array:
        count = np.searchsorted(self.support, values)
        return np.where(count > 0, np.take_along_axis(self.cumulative, np.maximum(count - 1, 0), axis=1), 0)

    def _cdf(self, values: Array) -> Array:
        return self._up_to(values + _rounding(self.support))

    def _below(self, values: Array) -> Array:
        return self._up_to(values - _rounding(self.support))

    def _log_prob(self, values: Array) -> Array:
        if self.binned:
            raise Unsupported(
                "This distribution has point masses among many other values, so it has no density. Use cdf."
            )
        with np.errstate(divide="ignore"):
            return np.log(self._cdf(values) - self._below(values))

    def _quantile(self, levels: Array) -> Array:
        return self.support[search_rows(self.cumulative[:, :-1], levels)]

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        return self._quantile(rng.random((len(self), count)))

    def _atoms(self) -> Iterator[tuple[Array, Array]]:
        yield self._for_each_row(self.support[None]).copy(), self._masses()

    def _find_moments(self) -> tuple[Array, Array, Array]:
        return weighted_moments(self.support[None], self._masses())


def discrete_difference(treated: Discrete, control: Discrete, rho: float) -> Discrete:
    """Exact, unless there are too many possible effects.

    Each is then shared between its two neighbours on a grid, which keeps the mean and the sign's probabilities.
    """
    gaps = np.subtract.outer(treated.support, control.support).ravel()
    ordered = np.sort(gaps)
    grid = ordered[np.diff(ordered, prepend=-np.inf) > _rounding(ordered)]
    binned = len(grid) > _MOST_EFFECTS
    if binned:
        zero, spaced = np.searchsorted(grid, 0), np.linspace(0, len(grid) - 1, _MOST_EFFECTS // 2).round().astype(int)
        even = np.searchsorted(grid, np.linspace(grid[0], grid[-1], _MOST_EFFECTS // 4))
        grid = grid[np.unique(np.r_[spaced, even, zero - 1, zero, zero + 1].clip(0, len(grid) - 1))]
    place = np.interp(gaps, grid, np.arange(len(grid))).round(6)
    lower, pairs = place.astype(int), np.tile(np.arange(len(gaps)), 2)
    targets = np.r_[lower, np.minimum(lower + 1, len(grid) - 1)]
    gather = sparse.csr_array((np.r_[1 + lower - place, place - lower], (targets, pairs)), (len(grid), len(gaps)))

    cumulative = np.empty((len(treated), len(grid)))
    for rows in blocks(len(treated), len(gaps) // 8):
        if rho:
            joint = _copula(treated.cumulative[rows, :, None], control.cumulative[rows, None, :], rho)
            joint = np.maximum(np.diff(np.diff(joint, axis=1, prepend=0), axis=2, prepend=0), 0)
        else:
            joint = treated[rows]._masses()[:, :, None] * control[rows]._masses()[:, None, :]
        cumulative[rows] = np.cumsum(gather @ joint.reshape(len(joint), -1).T, axis=0).T
    cumulative /= cumulative[:, -1:].copy()
    return Discrete(grid, cumulative, binned or treated.binned or control.binned, treated=treated, control=control)


def _rounding(support: Array) -> float:
    return 1e-12 * float(np.abs(support).max())


def _copula(first: Array, second: Array, rho: float) -> Array:
    """The Gaussian copula's CDF, by Owen's (1956) formula for the bivariate normal."""
    if abs(rho) == 1:
        return np.minimum(first, second) if rho > 0 else np.maximum(first + second - 1, 0)
    h, k = (np.where(levels == 0.5, 1e-12, ndtri(levels).clip(-9, 9)) for levels in (first, second))
    slack = np.sqrt(1 - rho**2)
    wedges = owens_t(h, (k - rho * h) / (h * slack)) + owens_t(k, (h - rho * k) / (k * slack))
    return (ndtr(h) + ndtr(k) - (h * k < 0)) / 2 - wedges
