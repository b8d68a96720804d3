"""Distributions on finitely many values: binary outcomes, ratings, counts, and amounts with a point mass."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri, owens_t

from noflite.arrays import Array
from noflite.distributions.base import SHARED, Distribution, Moments, blocks, search_rows, weighted_moments
from noflite.errors import Unsupported

_MOST_EFFECTS = 1025  # more distinct effects than this are binned
_RELATIVE_ROUNDING = 1e-12
_POSITION_DECIMALS = 6  # an effect that is this near a point of the grid belongs wholly to it
_BLOCK_FACTOR = 8  # tables of joint probabilities are large, so their blocks are this many times the usual size
_COPULA_LIMIT = 9  # the normal score beyond which a probability counts as 0 or 1
_NEARLY_ZERO = 1e-12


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


def discrete_difference(treated: Discrete, control: Discrete, rho: float) -> Discrete:
    """Give the distribution of Y1 - Y0 for discrete outcomes, by summing over all pairs of their values.

    It is exact unless there are too many distinct effects. Each effect's probability is then shared between its two
    neighbours on a coarser grid, which keeps the mean and the probability of each sign.

    Parameters
    ----------
    treated, control : Discrete
        The distributions of Y1 and Y0 in the same rows.
    rho : float
        The correlation of the Gaussian copula between them.

    Returns
    -------
    Discrete
    """
    effects = np.subtract.outer(treated.support, control.support).ravel()
    grid = _distinct(effects)
    too_many = len(grid) > _MOST_EFFECTS
    if too_many:
        grid = _coarsen(grid)
    to_grid = _linear_binning(effects, grid)

    cumulative = np.empty((len(treated), len(grid)))
    for rows in blocks(len(treated), len(effects) // _BLOCK_FACTOR):
        joint = _joint_masses(treated[rows], control[rows], rho)
        cumulative[rows] = np.cumsum(to_grid @ joint.reshape(len(joint), -1).T, axis=0).T
    cumulative /= cumulative[:, -1:].copy()
    binned = too_many or treated.binned or control.binned
    return Discrete(grid, cumulative, binned, treated=treated, control=control)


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


def _joint_masses(treated: Discrete, control: Discrete, rho: float) -> Array:
    """Give the probability of each pair of outcomes, of shape (rows, treated values, control values)."""
    if not rho:
        return treated._masses()[:, :, None] * control._masses()[:, None, :]
    joint_cdf = _gaussian_copula(treated.cumulative[:, :, None], control.cumulative[:, None, :], rho)
    return np.maximum(np.diff(np.diff(joint_cdf, axis=1, prepend=0), axis=2, prepend=0), 0)


def _gaussian_copula(first: Array, second: Array, rho: float) -> Array:
    """Give P(U <= first, V <= second) for uniform U and V whose normal scores have the correlation `rho`.

    With h and k the normal scores of the two levels, s = sqrt(1 - rho²) and T Owen's function, Owen (1956) gives::

        (Φ(h) + Φ(k) - [h k < 0]) / 2 - T(h, (k - rho h) / (h s)) - T(k, (h - rho k) / (k s))
    """
    if rho == 1:
        return np.minimum(first, second)
    if rho == -1:
        return np.maximum(first + second - 1, 0)
    h, k = _nonzero_normal_scores(first), _nonzero_normal_scores(second)
    s = np.sqrt(1 - rho**2)
    owen_terms = owens_t(h, (k - rho * h) / (h * s)) + owens_t(k, (h - rho * k) / (k * s))
    return (ndtr(h) + ndtr(k) - (h * k < 0)) / 2 - owen_terms


def _nonzero_normal_scores(levels: Array) -> Array:
    """Give normal scores that are finite and not 0, as Owen's formula divides by them."""
    normal_scores = ndtri(np.minimum(levels, 1))  # a sum of masses can round to just above 1
    return np.where(levels == 0.5, _NEARLY_ZERO, normal_scores.clip(-_COPULA_LIMIT, _COPULA_LIMIT))
