"""Distributions on finitely many values: binary outcomes, ratings, counts, and amounts with a point mass."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from noflite.arrays import Array
from noflite.distributions.base import SHARED, Distribution, Moments, blocks, search_rows, weighted_moments
from noflite.distributions.continuous import normal_weights
from noflite.distributions.copula import MONOTONE_RHO
from noflite.errors import Unsupported

_MOST_EFFECTS = 1025  # more distinct effects than this are binned
_RELATIVE_ROUNDING = 1e-12
_POSITION_DECIMALS = 6  # an effect that is this near a point of the grid belongs wholly to it
_BLOCK_FACTOR = 8  # tables of joint probabilities are large, so their blocks are this many times the usual size
_FACTOR_LIMIT = 7.0  # how far the integral over the outcomes' common factor reaches
_FACTOR_STEP = 0.7  # that integral's step, in widths of its integrand


@dataclass(frozen=True, eq=False, repr=False)
class Discrete(Distribution):
    """A distribution for each row on the same finite set of values. Its `log_prob` is the log of a probability mass.

    Parameters
    ----------
    support : ndarray of shape (k,)
        The possible values, in increasing order.
    cumulative : ndarray of shape (rows, k)
        P(X <= value) at each of them.
    binned : bool, default False
        Whether some values stand for a bin of nearby ones. If so, there is no `log_prob`.

    Examples
    --------
    >>> coins = Discrete(support=np.array([0.0, 1.0]), cumulative=np.array([[0.5, 1.0], [0.25, 1.0]]))
    >>> coins.mean()
    array([0.5 , 0.75])
    """

    support: Array = field(metadata=SHARED)
    cumulative: Array
    binned: bool = False

    def __len__(self) -> int:
        return len(self.cumulative)

    def _masses(self) -> Array:
        return np.diff(self.cumulative, axis=1, prepend=0)

    def _mass_below(self, values: Array) -> Array:
        """Give P(X < value), with no allowance for rounding."""
        count = np.searchsorted(self.support, values)
        return np.where(count > 0, np.take_along_axis(self.cumulative, np.maximum(count - 1, 0), axis=1), 0)

    def _cdf(self, values: Array) -> Array:
        return self._mass_below(values + _rounding_error(self.support))

    def _cdf_below(self, values: Array) -> Array:
        return self._mass_below(values - _rounding_error(self.support))

    def _log_prob(self, values: Array) -> Array:
        if self.binned:
            raise Unsupported(
                "This distribution has point masses among many other values, so it has no density. Use cdf."
            )
        with np.errstate(divide="ignore"):
            return np.log(self._cdf(values) - self._cdf_below(values))

    def _quantile(self, levels: Array) -> Array:
        return self.support[search_rows(self.cumulative[:, :-1], levels)]

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        return self._quantile(rng.random((len(self), count)))

    def _atoms(self) -> Iterator[tuple[Array, Array]]:
        yield self._for_each_row(self.support[None]).copy(), self._masses()

    def _find_moments(self) -> Moments:
        return weighted_moments(self.support[None], self._masses())


def mixed_difference(cases: Sequence[tuple[float, Discrete, Discrete]], rho: float) -> Discrete:
    """Give the distribution of Y1 - Y0 for discrete outcomes, by summing over all pairs of their values.

    It is exact unless there are too many distinct effects. Each effect's probability is then shared between its two
    neighbours on a coarser grid, which keeps the mean and the probability of each sign.

    Parameters
    ----------
    cases : sequence of (float, Discrete, Discrete)
        The components of a mixture, of which there may be just one. Each has its probability, and the distributions of
        Y1 and Y0 in the same rows. An outcome has the same support in all of them.
    rho : float
        The correlation of the Gaussian copula between Y1 and Y0, within each component.

    Returns
    -------
    Discrete
    """
    _, treated, control = cases[0]
    effects = np.subtract.outer(treated.support, control.support).ravel()
    grid = _distinct(effects)
    too_many = len(grid) > _MOST_EFFECTS
    if too_many:
        grid = _coarsen(grid)
    to_grid = _linear_binning(effects, grid)

    cumulative = np.empty((len(treated), len(grid)))
    for rows in blocks(len(treated), len(effects) // _BLOCK_FACTOR):
        some = [(weight, first[rows], second[rows]) for weight, first, second in cases]
        joint = _monotone_masses(some, rho) if abs(rho) > MONOTONE_RHO else _joint_masses(some, rho)
        cumulative[rows] = np.cumsum(to_grid @ joint.reshape(len(joint), -1).T, axis=0).T
    cumulative /= cumulative[:, -1:].copy()
    binned = too_many or treated.binned or control.binned
    return Discrete(grid, cumulative, binned)


def discrete_bounds(treated: Discrete, control: Discrete) -> Array:
    """Give Makarov's bounds on P(Y1 > Y0), of shape (rows, 2), for outcomes that have the same support."""
    gaps = control.cumulative - treated.cumulative
    return np.column_stack([gaps.max(axis=1, initial=0), 1 - (control._masses() - gaps).max(axis=1, initial=0)])


def _rounding_error(values: Array) -> float:
    """Give the distance within which two of these values count as the same."""
    return _RELATIVE_ROUNDING * float(np.abs(values).max())


def _distinct(values: Array) -> Array:
    """Sort values, and keep one of each run that differs only by rounding."""
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=-np.inf) > _rounding_error(ordered)]


def _coarsen(grid: Array) -> Array:
    """Keep some points that are evenly spaced in rank, some evenly spaced in value, and those around 0."""
    by_rank = np.linspace(0, len(grid) - 1, _MOST_EFFECTS // 2).round().astype(int)
    by_value = np.searchsorted(grid, np.linspace(grid[0], grid[-1], _MOST_EFFECTS // 4))
    zero = np.searchsorted(grid, 0)
    kept = np.r_[by_rank, by_value, zero - 1, zero, zero + 1].clip(0, len(grid) - 1)
    return grid[np.unique(kept)]


def _linear_binning(values: Array, grid: Array) -> sparse.csr_array:
    """Give the (grid, values) matrix that shares each value's mass between its two neighbours, keeping its mean."""
    position = np.interp(values, grid, np.arange(len(grid))).round(_POSITION_DECIMALS)
    lower = position.astype(int)
    upper = np.minimum(lower + 1, len(grid) - 1)
    shares = np.r_[1 + lower - position, position - lower]
    columns = np.tile(np.arange(len(values)), 2)
    return sparse.csr_array((shares, (np.r_[lower, upper], columns)), (len(grid), len(values)))


def _joint_masses(cases: Sequence[tuple[float, Discrete, Discrete]], rho: float) -> Array:
    """Give the probability of each pair of outcomes, of shape (rows, treated values, control values).

    Normal scores with the correlation rho are independent given a common factor W, on which they load by sqrt(|rho|)
    with the sign of rho between them. So the joint distribution is an integral over W of products.
    """
    loading, sd = math.sqrt(abs(rho)), math.sqrt(1 - abs(rho))
    factors = np.linspace(-_FACTOR_LIMIT, _FACTOR_LIMIT, math.ceil(2 * _FACTOR_LIMIT / (_FACTOR_STEP * sd)))
    factor_weights = normal_weights(factors)[:, None] if rho else 1.0

    def given_factors(outcome: Discrete, sign: float) -> Array:
        if not rho:
            return outcome._masses()[:, None]
        normal_scores = ndtri(np.minimum(outcome.cumulative, 1))  # a sum of masses can round to just above 1
        return np.diff(ndtr((normal_scores[:, None] - sign * loading * factors[:, None]) / sd), prepend=0)

    treated = np.hstack([weight * factor_weights * given_factors(first, 1) for weight, first, _ in cases])
    control = np.hstack([given_factors(second, np.sign(rho)) for _, _, second in cases])
    return np.maximum(treated.transpose(0, 2, 1) @ control, 0)


def _monotone_masses(cases: Sequence[tuple[float, Discrete, Discrete]], rho: float) -> Array:
    """Give what `_joint_masses` does, for outcomes whose ranks are the same or reversed."""
    _, treated, control = cases[0]
    joint = np.zeros((len(treated), len(treated.support), len(control.support)))
    rows = np.arange(len(treated))[:, None]
    for weight, treated, control in cases:
        # The steps of both CDFs cut the treated outcome's ranks into stretches, each with one pair of values.
        steps1, steps0 = treated.cumulative[:, :-1], control.cumulative[:, :-1]
        edges = np.sort(np.hstack([steps1, steps0 if rho > 0 else 1 - steps0])).clip(0, 1)
        lengths = np.diff(edges, prepend=0, append=1)
        middles = lengths.cumsum(axis=1) - lengths / 2
        pairs = search_rows(steps1, middles), search_rows(steps0, middles if rho > 0 else 1 - middles)
        np.add.at(joint, (rows, *pairs), weight * lengths)
    return joint
