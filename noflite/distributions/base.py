"""The interface that every distribution has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from noflite.arrays import Array
from noflite.errors import InputError, Unsupported

BLOCK = 1 << 15
"""How many numbers are worked on at a time: enough to hide the interpreter's cost, few enough to stay in the cache."""
SHARED = {"shared": True}
"""The metadata of an array field that all rows share, so that selecting rows leaves it whole."""

# The quantiles at which Makarov's bounds are sought. They are Chebyshev nodes, which crowd into the tails.
_BOUND_POINTS = 128
_BOUND_LEVELS = (1 - np.cos(np.pi * (np.arange(_BOUND_POINTS) + 0.5) / _BOUND_POINTS)) / 2


class Moments(NamedTuple):
    """The mean, the variance and the third central moment of each row, as arrays of shape (rows,)."""

    mean: Array
    variance: Array
    third: Array


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(ABC):
    """One univariate distribution for each row of a table, such as that of each person's treatment effect.

    A fitted model gives one from ``effect_distribution``, ``outcome_distribution`` or ``interventional_distribution``.
    Every method answers for all rows at once, with the rows on the first axis. ``len(distribution)`` is the number of
    rows, and ``distribution[rows]`` selects some. Only `sample` uses random numbers, so every other method gives the
    same answer each time. Below, X is the random variable of one row.

    Attributes
    ----------
    control, treated : Distribution or None
        For the distribution of an effect, the distributions of the two potential outcomes. Otherwise None.
    rng : numpy.random.Generator or None
        The stream that `sample` draws from unless it is given another.

    Notes
    -----
    To write a distribution that has a density, subclass `Continuous`, which needs three methods. For any other,
    subclass this. Make it a ``@dataclass(frozen=True, eq=False, repr=False)`` whose array fields have the rows on their
    first axis, or are marked ``field(metadata=SHARED)``. Then write these methods, whose arguments are already checked:

    ``__len__(self)``
        The number of rows.
    ``_cdf(self, values)``, ``_log_prob(self, values)``, ``_quantile(self, levels)``
        Each takes an array of shape (rows, k), which may be read-only, and gives one of the same shape.
    ``_sample(self, count, rng)``
        Independent draws, of shape (rows, count), from the NumPy generator ``rng``.
    ``_find_moments(self)``
        The `Moments` of each row.
    ``_atoms(self)``
        A fine discrete approximation, over which `expected_utility` sums. Yield it in one or more pieces, each of
        values of shape (rows, k) and probabilities that broadcast to them.

    If it has point masses, also override ``_cdf_below(self, values)``, which is P(X < value). For a benchmark to store
    its predictions, list the class in ``packing.py``.

    Examples
    --------
    The effects on two people, from the distributions of their potential outcomes:

    >>> import numpy as np
    >>> from noflite.distributions import Normal, difference
    >>> control = Normal(loc=np.array([0.0, 0.0]), scale=np.array([3.0, 3.0]))
    >>> treated = Normal(loc=np.array([1.0, 5.0]), scale=np.array([4.0, 4.0]))
    >>> effect = difference(treated, control)
    >>> effect.mean(), effect.std()
    (array([1., 5.]), array([5., 5.]))
    >>> effect.prob_positive().round(2)
    array([0.58, 0.84])
    >>> effect[1].treated.mean()
    array([5.])
    """

    control: Distribution | None = field(default=None, kw_only=True)
    treated: Distribution | None = field(default=None, kw_only=True)
    rng: np.random.Generator | None = field(default=None, kw_only=True)

    @abstractmethod
    def __len__(self) -> int:
        """Give the number of rows."""

    @abstractmethod
    def _cdf(self, values: Array) -> Array: ...

    @abstractmethod
    def _log_prob(self, values: Array) -> Array: ...

    @abstractmethod
    def _quantile(self, levels: Array) -> Array: ...

    @abstractmethod
    def _sample(self, count: int, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def _find_moments(self) -> Moments: ...

    @abstractmethod
    def _atoms(self) -> Iterator[tuple[Array, Array]]: ...

    def _cdf_below(self, values: Array) -> Array:
        """Give P(X < value), which differs from the CDF only at a point mass."""
        return self._cdf(values)

    def _bounds(self, treated: Distribution, control: Distribution) -> tuple[Array, Array]:
        """Bound P(effect > 0), given this effect's `treated` and `control`."""
        return _makarov_bounds(treated, control)

    @cached_property
    def _moments(self) -> Moments:
        return self._find_moments()

    def __repr__(self) -> str:
        rows = "1 row" if len(self) == 1 else f"{len(self)} rows"
        return f"<{type(self).__name__} of {rows}>"

    def __getitem__(self, rows: int | slice | ArrayLike) -> Self:
        """Select the distributions of some rows.

        Parameters
        ----------
        rows : int, slice, or array-like of int or bool
            Positions, as NumPy reads them. One number gives a distribution of one row.

        Returns
        -------
        Distribution
        """
        index: Any = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        selected: dict[str, Any] = {}
        for part in fields(self):
            value = getattr(self, part.name)
            if isinstance(value, np.ndarray | Distribution) and part.metadata != SHARED:
                value = value[index]
            selected[part.name] = value
        return type(self)(**selected)

    def mean(self) -> Array:
        """Give each row's mean. For an effect, that is the conditional average treatment effect (CATE).

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from noflite.distributions import Normal
        >>> Normal(loc=np.array([0.0, 2.0]), scale=np.ones(2)).mean()
        array([0., 2.])
        """
        return self._moments.mean.copy()

    def std(self) -> Array:
        """Give each row's standard deviation. It is the spread of X, and not the standard error of `mean`.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from noflite.distributions import Normal
        >>> Normal(loc=np.zeros(2), scale=np.array([1.0, 3.0])).std()
        array([1., 3.])
        """
        return np.sqrt(self._moments.variance)

    def third_moment(self, about: float) -> Array:
        """Give each row's third moment about a point, E[(X - about)³].

        Parameters
        ----------
        about : float
            The point.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from noflite.distributions import Normal
        >>> Normal(loc=np.array([0.0, 2.0]), scale=np.ones(2)).third_moment(about=0.0)
        array([ 0., 14.])
        """
        mean, variance, third = self._moments
        return third + 3 * variance * (mean - about) + (mean - about) ** 3

    def cdf(self, value: ArrayLike) -> Array:
        """Give the cumulative distribution function, P(X <= value).

        Parameters
        ----------
        value : float or array-like of shape (rows,), (rows, k) or (1, k)
            One value for all rows, one for each row, k for each row, or the same k for all rows. A distribution of
            one row also takes k values as (k,).

        Returns
        -------
        ndarray
            Of shape (rows, k) if `value` has two axes, (k,) for the k values of one row, and otherwise (rows,).

        Raises
        ------
        InputError
            If a value is NaN or masked, or the shape is none of these.

        Examples
        --------
        >>> from noflite.distributions import Normal
        >>> distribution = Normal(loc=np.array([0.0, 2.0]), scale=np.ones(2))
        >>> distribution.cdf(0.0).round(2)
        array([0.5 , 0.02])
        >>> distribution.cdf([0.0, 2.0])  # each row at its own value
        array([0.5, 0.5])
        >>> distribution.cdf([[0.0, 1.0, 2.0]]).round(2)  # each row at all three
        array([[0.5 , 0.84, 0.98],
               [0.02, 0.16, 0.5 ]])
        """
        return self._at_values(self._cdf, value)

    def log_prob(self, value: ArrayLike) -> Array:
        """Give the log of the density or, for a discrete distribution, of the probability mass.

        Parameters
        ----------
        value : float or array-like of shape (rows,), (rows, k) or (1, k)
            One value for all rows, one for each row, k for each row, or the same k for all rows. A distribution of
            one row also takes k values as (k,).

        Returns
        -------
        ndarray
            Of shape (rows, k) if `value` has two axes, (k,) for the k values of one row, and otherwise (rows,).

        Raises
        ------
        InputError
            If a value is NaN or masked, or the shape is none of these.
        Unsupported
            If the distribution is made of draws, or has point masses among many other values.

        Examples
        --------
        >>> from noflite.distributions import Normal
        >>> Normal(loc=np.array([0.0, 2.0]), scale=np.ones(2)).log_prob(0.0).round(2)
        array([-0.92, -2.92])
        """
        return self._at_values(self._log_prob, value)

    def quantile(self, level: ArrayLike) -> Array:
        """Give the least value at which the CDF reaches a level.

        Parameters
        ----------
        level : float or array-like of shape (k,), (1, k) or (rows, k)
            Probabilities from 0 to 1. Unlike in `cdf`, a flat list applies whole to every row. For one level of each
            row's own, pass the shape (rows, 1).

        Returns
        -------
        ndarray
            Of shape (rows,) for a float, and otherwise (rows, k).

        Raises
        ------
        InputError
            If a level is outside [0, 1], NaN or masked, or the shape is none of these.

        Examples
        --------
        >>> from noflite.distributions import Normal
        >>> distribution = Normal(loc=np.array([0.0, 2.0]), scale=np.ones(2))
        >>> distribution.quantile(0.5)
        array([0., 2.])
        >>> distribution.quantile([0.1, 0.5, 0.9]).round(2)
        array([[-1.28,  0.  ,  1.28],
               [ 0.72,  2.  ,  3.28]])
        """
        levels = _as_floats(level)
        if not np.all((levels >= 0) & (levels <= 1)):
            raise InputError(f"A quantile's level must lie between 0 and 1, not {levels}.")
        quantiles = self._quantile(self._for_each_row(np.atleast_2d(levels)))
        return quantiles if levels.ndim else quantiles[:, 0]

    def interval(self, level: float = 0.9) -> tuple[Array, Array]:
        """Give each row's central interval. It is a prediction interval for X, not a confidence interval for `mean`.

        Parameters
        ----------
        level : float, default 0.9
            The probability that it holds, from 0 to 1.

        Returns
        -------
        low, high : ndarray of shape (rows,)
            The quantiles at (1 - level) / 2 and (1 + level) / 2.

        Examples
        --------
        >>> from noflite.distributions import Normal
        >>> low, high = Normal(loc=np.array([0.0, 2.0]), scale=np.ones(2)).interval(0.95)
        >>> low.round(2), high.round(2)
        (array([-1.96,  0.04]), array([1.96, 3.96]))
        """
        if not 0 <= level <= 1:
            raise InputError(f"An interval's level must lie between 0 and 1, not {level}.")
        low, high = self.quantile([(1 - level) / 2, (1 + level) / 2]).T
        return low, high

    def sample(self, count: int, random_state: int | np.random.Generator | None = None) -> Array:
        """Draw independent values from each row's distribution.

        Parameters
        ----------
        count : int
            The number of draws for each row.
        random_state : int or numpy.random.Generator, optional
            A seed or a stream. The default is the attribute `rng`, or fresh randomness if that is None.

        Returns
        -------
        ndarray of shape (rows, count)

        Examples
        --------
        >>> from noflite.distributions import Normal
        >>> Normal(loc=np.array([0.0, 2.0]), scale=np.ones(2)).sample(500, random_state=0).shape
        (2, 500)
        """
        rng = np.random.default_rng(self.rng if random_state is None else random_state)
        return self._sample(count, rng)

    def prob_positive(self) -> Array:
        """Give P(X > 0). For an effect, that is the chance that treatment raises the row's outcome.

        It rests on how the two potential outcomes were coupled, which no data can show. `prob_positive_bounds` doesn't.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from noflite.distributions import Normal
        >>> Normal(loc=np.array([0.0, 2.0]), scale=np.ones(2)).prob_positive().round(2)
        array([0.5 , 0.98])
        """
        return 1 - self.cdf(0.0)

    def prob_positive_bounds(self) -> tuple[Array, Array]:
        """Give the least and the greatest P(effect > 0) over all couplings of the two potential outcomes.

        Returns
        -------
        low, high : ndarray of shape (rows,)

        Raises
        ------
        Unsupported
            If this isn't the distribution of an effect.

        Notes
        -----
        These are the bounds of Makarov (1982), which Fan and Park (2010) applied to treatment effects. With F0 and F1
        the CDFs of the outcomes Y0 and Y1::

            sup [F0(y) - F1(y)]  <=  P(Y1 > Y0)  <=  1 - sup [F1(y) - P(Y0 < y)]

        The suprema are taken over 128 quantiles of each arm instead of all y, which can only widen the bounds. If
        the model estimates the error in its mean effect, these are the bounds' expectations over that error.

        Examples
        --------
        >>> from noflite.distributions import Normal, difference
        >>> effect = difference(Normal(np.ones(1), np.ones(1)), Normal(np.zeros(1), np.ones(1)))
        >>> low, high = effect.prob_positive_bounds()
        >>> low.round(2), high.round(2)
        (array([0.38]), array([1.]))
        """
        _, low, high = self.prob_positive_and_bounds()
        return low, high

    def prob_positive_and_bounds(self) -> tuple[Array, Array, Array]:
        """Give `prob_positive` and `prob_positive_bounds` together, which is faster than asking for each.

        Returns
        -------
        probability : ndarray of shape (rows,)
            P(effect > 0) under this distribution's own coupling of the two potential outcomes.
        low, high : ndarray of shape (rows,)
            Its least and its greatest value under any coupling.

        Raises
        ------
        Unsupported
            If this isn't the distribution of an effect.

        Examples
        --------
        >>> from noflite.distributions import Normal, difference
        >>> effect = difference(Normal(np.ones(1), np.ones(1)), Normal(np.zeros(1), np.ones(1)))
        >>> [part.round(2) for part in effect.prob_positive_and_bounds()]
        [array([0.76]), array([0.38]), array([1.])]
        """
        if self.control is None or self.treated is None:
            raise Unsupported(
                "Bounds need the distributions of both outcomes, which only the distribution of an effect has."
            )
        low, high = self._bounds(self.treated, self.control)
        probability = self.prob_positive()
        # This coupling exists, so the bounds must hold its probability, whatever the error of the quadrature.
        return probability, np.minimum(low, probability), np.maximum(high, probability)

    def expected_utility(self, utility: Callable[[Array], ArrayLike]) -> Array:
        """Give each row's expectation of a function, E[utility(X)].

        Parameters
        ----------
        utility : callable
            Maps values of shape (rows, k) to their utilities, element by element. It may be called many times.

        Returns
        -------
        ndarray of shape (rows,)
            NaN for a row where a utility is NaN or masked.

        Examples
        --------
        If a loss weighs three times as much as a gain:

        >>> from noflite.distributions import Normal
        >>> distribution = Normal(loc=np.array([0.0, 2.0]), scale=np.ones(2))
        >>> distribution.expected_utility(lambda effect: np.minimum(effect, 3 * effect)).round(2)
        array([-0.8 ,  1.98])
        """
        total = np.zeros(len(self))
        for values, probabilities in self._atoms():
            total += (_as_floats(utility(values)) * probabilities).sum(axis=1)
        return total

    def _at_values(self, method: Callable[[Array], Array], value: ArrayLike) -> Array:
        """Apply a method that takes (rows, k) arrays to values of any shape that `cdf` accepts."""
        values = _as_floats(value)
        if np.isnan(values).any():
            raise InputError("A distribution can't be evaluated at NaN or at a masked value.")
        if values.ndim > 1:
            return method(self._for_each_row(values))
        if len(self) == 1:
            return method(values.reshape(1, -1))[0]
        return method(self._for_each_row(values.reshape(-1, 1)))[:, 0]

    def _for_each_row(self, points: Array) -> Array:
        """Broadcast points of shape (1, k) or (rows, k) to a read-only array of shape (rows, k)."""
        if points.ndim != 2 or len(points) not in (1, len(self)):
            raise InputError(
                f"This distribution has {len(self)} rows but was given values for {len(points)}. "
                "For the same k points in every row, pass an array of shape (1, k)."
            )
        return np.broadcast_to(points, (len(self), points.shape[1]))


def _as_floats(values: Any) -> Array:
    """Convert to an array of floats with NaN for each masked value. NumPy's own conversion would drop the mask."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    elif isinstance(values, list | tuple) and any(isinstance(item, np.ma.MaskedArray) for item in values):
        values = [_as_floats(item) for item in values]
    return np.asarray(values, dtype=float)


def _makarov_bounds(treated: Distribution, control: Distribution) -> tuple[Array, Array]:
    """Bound P(Y1 > Y0) by the formula in `Distribution.prob_positive_bounds`."""
    low = np.empty(len(treated))
    high = np.empty(len(treated))
    for rows in blocks(len(treated), 2 * _BOUND_POINTS):
        some_control, some_treated = control[rows], treated[rows]
        points = np.hstack([some_control.quantile(_BOUND_LEVELS), some_treated.quantile(_BOUND_LEVELS)])
        treated_cdf = some_treated._cdf(points)
        low[rows] = (some_control._cdf(points) - treated_cdf).max(axis=1, initial=0)
        high[rows] = 1 - (treated_cdf - some_control._cdf_below(points)).max(axis=1, initial=0)
    return low, high


def blocks(count: int, width: int) -> Iterator[slice]:
    """Cut `count` items, each of which needs `width` numbers, into slices of about `BLOCK` numbers."""
    size = max(1, BLOCK // max(width, 1))
    return (slice(start, start + size) for start in range(0, count, size))


def search_rows(table: Array, points: Array, side: str = "left") -> Array:
    """Do `numpy.searchsorted` for each row of points in its own row of a table.

    Parameters
    ----------
    table : ndarray of shape (rows, entries)
        Sorted within each row.
    points : ndarray of shape (rows, k)
    side : {"left", "right"}
        Whether a point goes before or after the entries that equal it.

    Returns
    -------
    ndarray of int, of shape (rows, k)
        The number of entries before each point.
    """
    return torch.searchsorted(_as_tensor(table), _as_tensor(points), side=side).numpy()


def _as_tensor(values: Array) -> torch.Tensor:
    # PyTorch warns of an array that isn't contiguous or isn't writable.
    return torch.from_numpy(np.require(values, float, ["C", "W"]))


def weighted_moments(values: Array, weights: Array) -> Moments:
    """Give the moments of weighted values.

    Parameters
    ----------
    values, weights : ndarray
        They must broadcast to the shape (rows, k). A row's weights needn't sum to one.

    Returns
    -------
    Moments
    """
    weights = weights / weights.sum(axis=-1, keepdims=True)
    mean = (weights * values).sum(axis=1)
    centred = values - mean[:, None]
    squares = weights * centred * centred
    return Moments(mean, squares.sum(axis=1), (squares * centred).sum(axis=1))
