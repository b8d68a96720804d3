"""The interface that every distribution has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from noflite.arrays import Array
from noflite.errors import InputError, Unsupported

BLOCK = 1 << 15
"""Numbers worked on at a time: enough to hide the interpreter, few enough to stay in the cache."""
SHARED = {"shared": True}
"""Marks an array field that all rows share."""


def search_rows(table: Array, points: Array, side: str = "left") -> Array:
    """`numpy.searchsorted`, with each row of points looked up in its own row of the table."""
    first, second = (torch.from_numpy(np.require(part, float, ["C", "W"])) for part in (table, points))
    return torch.searchsorted(first, second, side=side).numpy()


def blocks(count: int, width: int) -> Iterator[slice]:
    """Slices of `count` items that each need `width` numbers."""
    size = max(1, BLOCK // max(width, 1))
    return (slice(start, start + size) for start in range(0, count, size))


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(ABC):
    """One univariate distribution for each row of a table. Array fields have the rows on its first axis.

    Subclasses implement the underscored methods, on arrays of shape (rows, points). Summaries never use random
    numbers, so asking twice gives the same answer.
    """

    control: Distribution | None = field(default=None, kw_only=True)
    treated: Distribution | None = field(default=None, kw_only=True)
    """For the distribution of an effect, the distributions of the two outcomes."""
    rng: np.random.Generator | None = field(default=None, kw_only=True)
    """The stream that `sample` draws from unless it is given another."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _cdf(self, values: Array) -> Array: ...

    @abstractmethod
    def _log_prob(self, values: Array) -> Array: ...

    @abstractmethod
    def _quantile(self, levels: Array) -> Array: ...

    @abstractmethod
    def _sample(self, count: int, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def _atoms(self) -> Iterator[tuple[Array, Array]]:
        """A fine discrete stand-in for the distribution, in pieces: values (rows, k) and their probabilities."""

    @abstractmethod
    def _find_moments(self) -> tuple[Array, Array, Array]:
        """The mean and the second and third central moments."""

    def _below(self, values: Array) -> Array:
        """P(X < value), which differs from the CDF at a point mass."""
        return self._cdf(values)

    @cached_property
    def _moments(self) -> tuple[Array, Array, Array]:
        return self._find_moments()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} distribution of {len(self)} rows>"

    def __getitem__(self, rows: int | slice | ArrayLike) -> Self:
        """The distributions of some rows."""
        index: Any = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        parts: dict[str, Any] = {part.name: getattr(self, part.name) for part in fields(self)}
        for part in fields(self):
            if isinstance(parts[part.name], np.ndarray | Distribution) and part.metadata != SHARED:
                parts[part.name] = parts[part.name][index]
        return type(self)(**parts)

    def mean(self) -> Array:
        return self._moments[0].copy()

    def std(self) -> Array:
        return np.sqrt(self._moments[1])

    def third_moment(self, about: float) -> Array:
        """E[(X - about)^3]."""
        mean, second, third = self._moments
        return third + 3 * second * (mean - about) + (mean - about) ** 3

    def cdf(self, value: ArrayLike) -> Array:
        """P(X <= value), at a number, at one value a row, or at a (rows, k) or (1, k) array."""
        return self._at_values(self._cdf, value)

    def log_prob(self, value: ArrayLike) -> Array:
        """The log-density, at values shaped as for `cdf`."""
        return self._at_values(self._log_prob, value)

    def quantile(self, level: ArrayLike) -> Array:
        """One level gives (rows,); k levels, or a (rows, k) array of them, give (rows, k)."""
        levels = np.asarray(level, dtype=float)
        if not np.all((levels >= 0) & (levels <= 1)):
            raise InputError(f"A quantile's level must lie between 0 and 1, not {levels}.")
        found = self._quantile(self._for_each_row(np.atleast_2d(levels)))
        return found if levels.ndim else found[:, 0]

    def interval(self, level: float = 0.9) -> tuple[Array, Array]:
        """The low and high ends of the central interval that holds this much probability."""
        if not 0 <= level <= 1:
            raise InputError(f"An interval's level must lie between 0 and 1, not {level}.")
        low, high = self.quantile([(1 - level) / 2, (1 + level) / 2]).T
        return low, high

    def sample(self, count: int, random_state: int | np.random.Generator | None = None) -> Array:
        """Independent draws, (rows, count)."""
        return self._sample(count, np.random.default_rng(self.rng if random_state is None else random_state))

    def prob_positive(self) -> Array:
        return 1 - self.cdf(0.0)

    def prob_positive_bounds(self) -> tuple[Array, Array]:
        """Makarov's bounds: the least and greatest P(effect > 0) over all couplings of the two outcomes."""
        return self.prob_positive_and_bounds()[1:]

    def prob_positive_and_bounds(self) -> tuple[Array, Array, Array]:
        """P(effect > 0) under this distribution's coupling, then its least and greatest under any.

        sup[F0(y) - F1(y)] <= P(Y1 > Y0) <= 1 - sup[F1(y) - P(Y0 < y)]. The suprema are taken over both arms'
        quantiles, which can only widen the bounds.
        """
        if self.control is None or self.treated is None:
            raise Unsupported(
                "Bounds need the distributions of both outcomes, which only the distribution of an effect has."
            )
        levels = (1 - np.cos(np.pi * (np.arange(128) + 0.5) / 128)) / 2
        low, high = np.empty((2, len(self)))
        for rows in blocks(len(self), 2 * len(levels)):
            control, treated = self.control[rows], self.treated[rows]
            points = np.hstack([control.quantile(levels), treated.quantile(levels)])
            treated_cdf = treated._cdf(points)
            low[rows] = (control._cdf(points) - treated_cdf).max(axis=1, initial=0)
            high[rows] = 1 - (treated_cdf - control._below(points)).max(axis=1, initial=0)
        own = self.prob_positive()  # a coupling that exists, whatever the quadrature's error
        return own, np.minimum(low, own), np.maximum(high, own)

    def expected_utility(self, utility: Callable[[Array], ArrayLike]) -> Array:
        """E[utility(X)]. The function is applied to (rows, k) arrays, element by element."""
        total = np.zeros(len(self))
        for values, weights in self._atoms():
            total += (np.asarray(utility(values), dtype=float) * weights).sum(axis=1)
        return total

    def _at_values(self, method: Callable[[Array], Array], value: ArrayLike) -> Array:
        values = np.asarray(value, dtype=float)
        if np.isnan(values).any():
            raise InputError("A distribution can't be evaluated at NaN.")
        if values.ndim > 1:
            return method(self._for_each_row(values))
        if len(self) == 1:
            return method(values.reshape(1, -1))[0]
        return method(self._for_each_row(values.reshape(-1, 1)))[:, 0]

    def _for_each_row(self, points: Array) -> Array:
        if points.ndim != 2 or len(points) not in (1, len(self)):
            raise InputError(
                f"This distribution has {len(self)} rows but was given values for {len(points)}. "
                "For the same k points in every row, pass an array of shape (1, k)."
            )
        return np.broadcast_to(points, (len(self), points.shape[1]))


def weighted_moments(values: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The mean and the second and third central moments of each row. Weights needn't sum to one."""
    weights = weights / weights.sum(axis=-1, keepdims=True)
    mean = (weights * values).sum(axis=1)
    centred = values - mean[:, None]
    squares = weights * centred * centred
    return mean, squares.sum(axis=1), (squares * centred).sum(axis=1)
