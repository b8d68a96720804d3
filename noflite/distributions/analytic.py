"""Distributions in closed form."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from noflite.arrays import Array
from noflite.distributions.base import Moments
from noflite.distributions.continuous import Continuous, normal_log_density


@dataclass(frozen=True, eq=False, repr=False)
class _LocationScale(Continuous):
    """The distribution of loc + scale * noise, for noise of a fixed distribution."""

    loc: Array
    scale: Array

    def __len__(self) -> int:
        return len(self.loc)

    def _standardised(self, values: Array) -> Array:
        return (values - self.loc[:, None]) / self.scale[:, None]


@dataclass(frozen=True, eq=False, repr=False)
class Normal(_LocationScale):
    """A normal distribution for each row.

    Parameters
    ----------
    loc : ndarray of shape (rows,)
        The means.
    scale : ndarray of shape (rows,)
        The standard deviations, above 0.

    Examples
    --------
    >>> Normal(loc=np.array([0.0, 2.0]), scale=np.ones(2)).cdf(0.0).round(2)
    array([0.5 , 0.02])
    """

    def rescaled(self, shift: Array | float, scale: Array | float) -> Normal:
        """Give the distribution of shift + scale * X. Each is a number or of shape (rows,), and `scale` is above 0."""
        return Normal(shift + scale * self.loc, scale * self.scale)

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        normal_scores = self._standardised(values)
        return normal_scores, normal_log_density(normal_scores) - np.log(self.scale)[:, None]

    def _from_normal_scores(self, normal_scores: Array) -> Array:
        return self.loc[:, None] + self.scale[:, None] * normal_scores

    def _find_moments(self) -> Moments:
        return Moments(self.loc, self.scale**2, np.zeros(len(self)))


@dataclass(frozen=True, eq=False, repr=False)
class Exponential(_LocationScale):
    """A shifted exponential distribution for each row: P(X > x) = exp(-(x - loc) / scale) for x >= loc.

    Parameters
    ----------
    loc : ndarray of shape (rows,)
        The least values.
    scale : ndarray of shape (rows,)
        The means of X - loc, above 0.

    Examples
    --------
    >>> Exponential(loc=np.array([1.0]), scale=np.array([2.0])).mean()
    array([3.])
    """

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        excess = self._standardised(values)
        log_survival = -np.maximum(excess, 0)
        log_density = np.where(excess >= 0, -excess - np.log(self.scale)[:, None], -np.inf)
        return -ndtri_exp(log_survival), log_density

    def _from_normal_scores(self, normal_scores: Array) -> Array:
        return self.loc[:, None] - self.scale[:, None] * log_ndtr(-normal_scores)

    def _find_moments(self) -> Moments:
        return Moments(self.loc + self.scale, self.scale**2, 2 * self.scale**3)
