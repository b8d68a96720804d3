"""A distribution known only through draws from it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.distributions.base import Distribution, Moments, blocks, search_rows, weighted_moments
from noflite.errors import Unsupported

_ROUNDING_ERROR = 1e-9  # keeps level * draws from being rounded up past a whole number


@dataclass(frozen=True, eq=False, repr=False)
class EmpiricalDistribution(Distribution):
    """The distribution that gives each of a row's draws the same probability. It has no `log_prob`.

    Parameters
    ----------
    draws : ndarray of shape (rows, draws)

    Examples
    --------
    >>> EmpiricalDistribution(np.array([[-1.0, 2.0, 3.0, 8.0]])).prob_positive()
    array([0.75])
    """

    draws: Array

    def __len__(self) -> int:
        return len(self.draws)

    @property
    def _draw_count(self) -> int:
        return self.draws.shape[1]

    def _cdf(self, values: Array) -> Array:
        return search_rows(np.sort(self.draws), values, side="right") / self._draw_count

    def _cdf_below(self, values: Array) -> Array:
        return search_rows(np.sort(self.draws), values, side="left") / self._draw_count

    def _log_prob(self, values: Array) -> Array:
        raise Unsupported("This distribution is made of samples, so it has no density.")

    def _quantile(self, levels: Array) -> Array:
        ranks = np.ceil(levels * self._draw_count - _ROUNDING_ERROR).astype(int)
        positions = np.clip(ranks - 1, 0, self._draw_count - 1)
        return np.take_along_axis(np.sort(self.draws), positions, axis=1).astype(float)

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        if count <= self._draw_count:  # without replacement, the draws are as independent as the model made them
            return rng.permuted(self.draws, axis=1)[:, :count].astype(float)
        positions = rng.integers(self._draw_count, size=(len(self), count))
        return np.take_along_axis(self.draws, positions, axis=1).astype(float)

    def _atoms(self) -> Iterator[tuple[Array, Array]]:
        for part in blocks(self._draw_count, len(self)):
            yield self.draws[:, part].astype(float), np.array(1 / self._draw_count)

    def _find_moments(self) -> Moments:
        return weighted_moments(self.draws, np.ones(self._draw_count))


def paired(treated: Array, control: Array) -> EmpiricalDistribution:
    """Give the distribution of the effect from joint draws of the two potential outcomes.

    Parameters
    ----------
    treated, control : ndarray of shape (rows, draws)
        Draws of Y1 and Y0. Those in the same position make a pair.

    Returns
    -------
    EmpiricalDistribution
        That of the pairs' differences, with each outcome's own as its attributes ``treated`` and ``control``.

    Examples
    --------
    >>> paired(np.array([[3.0, 5.0]]), np.array([[1.0, 2.0]])).draws
    array([[2., 3.]])
    """
    return EmpiricalDistribution(
        treated - control, treated=EmpiricalDistribution(treated), control=EmpiricalDistribution(control)
    )
