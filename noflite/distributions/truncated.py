"""A distribution with both tails cut off."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from noflite.arrays import Array
from noflite.distributions.continuous import Continuous
from noflite.errors import InputError


def truncate(distribution: Continuous, tail: float) -> Continuous:
    """Cut off both tails of each row's distribution, in place of any earlier cut.

    Parameters
    ----------
    distribution : Continuous
    tail : float
        The probability cut from each tail: at least 0, which undoes a cut, and below 0.5.

    Returns
    -------
    Continuous

    Examples
    --------
    >>> from noflite.distributions import Normal
    >>> truncate(Normal(loc=np.zeros(1), scale=np.ones(1)), 0.025).quantile([0, 1]).round(2)
    array([[-1.96,  1.96]])
    """
    if not 0 <= tail < 0.5:
        raise InputError(f"The truncation probability must be at least 0 and below 0.5, not {tail}.")
    whole = distribution.whole if isinstance(distribution, Truncated) else distribution
    return Truncated(whole, tail) if tail else whole


@dataclass(frozen=True, eq=False, repr=False)
class Truncated(Continuous):
    """A distribution given that it lies between two quantiles. `truncate` makes it.

    If F is the CDF of the whole distribution, this one's is (F - tail) / (1 - 2 tail), clipped to [0, 1].

    Parameters
    ----------
    whole : Continuous
        The distribution before the cut.
    tail : float
        The probability cut from each tail.
    """

    whole: Continuous
    tail: float

    def __len__(self) -> int:
        return len(self.whole)

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        normal_scores, log_density = self.whole._evaluate(values)
        # The probability between each value and the nearer cut, which is negative outside the cuts.
        beyond = (ndtr(-np.abs(normal_scores)) - self.tail) / (1 - 2 * self.tail)
        log_density = np.where(beyond >= 0, log_density - np.log1p(-2 * self.tail), -np.inf)
        return np.copysign(ndtri(np.maximum(beyond, 0)), normal_scores), log_density

    def _from_normal_scores(self, normal_scores: Array) -> Array:
        beyond_in_whole = self.tail + (1 - 2 * self.tail) * ndtr(-np.abs(normal_scores))
        return self.whole._from_normal_scores(np.copysign(ndtri(beyond_in_whole), normal_scores))

    def _knots(self) -> Array:
        ends = self._at_normal_scores(np.array([-np.inf, np.inf]))
        low, high = ends[:, :1], ends[:, 1:]
        knots = self.whole._knots()
        inside_some_row = ((knots > low) & (knots < high)).any(axis=0)
        return np.hstack([low, np.clip(knots[:, inside_some_row], low, high), high])
