"""A distribution with both tails cut off."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from noflite.arrays import Array
from noflite.distributions.continuous import Continuous
from noflite.errors import InputError


def truncate(distribution: Continuous, tail: float) -> Continuous:
    """The distribution with this much probability cut from each tail, in place of any earlier cut."""
    if not 0 <= tail < 0.5:
        raise InputError(f"The truncation probability must be at least 0 and below 0.5, not {tail}.")
    whole = distribution.whole if isinstance(distribution, Truncated) else distribution
    return Truncated(whole, tail) if tail else whole


@dataclass(frozen=True, eq=False, repr=False)
class Truncated(Continuous):
    whole: Continuous
    tail: float

    def __len__(self) -> int:
        return len(self.whole)

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        scores, log_density = self.whole._evaluate(values)
        beyond = (ndtr(-np.abs(scores)) - self.tail) / (1 - 2 * self.tail)
        log_density = np.where(beyond >= 0, log_density - np.log1p(-2 * self.tail), -np.inf)
        return np.copysign(ndtri(np.maximum(beyond, 0)), scores), log_density

    def _value(self, scores: Array) -> Array:
        beyond = self.tail + (1 - 2 * self.tail) * ndtr(-np.abs(scores))
        return self.whole._value(np.copysign(ndtri(beyond), scores))

    def _knots(self) -> Array:
        ends = self._value(self._for_each_row(np.array([[-np.inf, np.inf]])))
        low, high = ends[:, :1], ends[:, 1:]
        knots = self.whole._knots()
        used = ((knots > low) & (knots < high)).any(axis=0)
        return np.hstack([low, np.clip(knots[:, used], low, high), high])
