"""Distributions in closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from noflite.arrays import Array
from noflite.distributions.continuous import Continuous, normal_log_density


@dataclass(frozen=True, eq=False, repr=False)
class _LocationScale(Continuous):
    loc: Array
    scale: Array

    def __len__(self) -> int:
        return len(self.loc)

    def _standardised(self, values: Array) -> Array:
        return (values - self.loc[:, None]) / self.scale[:, None]


@dataclass(frozen=True, eq=False, repr=False)
class Normal(_LocationScale):
    def rescaled(self, shift: Array | float, scale: Array | float) -> "Normal":
        """The distribution of shift + scale * X, for numbers or for one of each a row."""
        return Normal(shift + scale * self.loc, scale * self.scale)

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        scores = self._standardised(values)
        return scores, normal_log_density(scores) - np.log(self.scale)[:, None]

    def _value(self, scores: Array) -> Array:
        return self.loc[:, None] + self.scale[:, None] * scores

    def _find_moments(self) -> tuple[Array, Array, Array]:
        return self.loc, self.scale**2, np.zeros(len(self))


@dataclass(frozen=True, eq=False, repr=False)
class Exponential(_LocationScale):
    """`loc` plus exponential noise of mean `scale`."""

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        excess = self._standardised(values)
        log_density = np.where(excess >= 0, -excess - np.log(self.scale)[:, None], -np.inf)
        return -ndtri_exp(-np.maximum(excess, 0)), log_density

    def _value(self, scores: Array) -> Array:
        return self.loc[:, None] - self.scale[:, None] * log_ndtr(-scores)

    def _find_moments(self) -> tuple[Array, Array, Array]:
        return self.loc + self.scale, self.scale**2, 2 * self.scale**3
