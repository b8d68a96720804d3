"""How an outcome follows from its predicted mean and the noise: by addition, or by thresholds if it has point masses.

A link turns outcomes into bounds on the noise, and the noise's distribution back into the outcome's. Means are standardised.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from noflite.arrays import Array
from noflite.distributions import Discrete, Distribution, Normal, SplineDistribution
from noflite.models.auto.epistemic import arm_variances

_MOST_LEVELS, _BINS = 256, 100
_POINT_MASS = 0.05
_FAR = 8.0


@dataclass(frozen=True)
class Additive:
    """y = mean + the arm's scale * widening * noise, the noise centred so that the mean stays what the blend says."""

    shift: float
    scale: float
    arm_scales: Array

    def bounds(self, y: Array, t: Array, mean: Array, widening: Array) -> Array:
        noise = ((y - self.shift) / self.scale - mean) / (self.arm_scales[t.astype(int)] * widening)
        return np.column_stack([noise, noise])

    def distribution(self, noise: Normal | SplineDistribution, arm: int, mean: Array, widening: Array) -> Distribution:
        size = self.scale * self.arm_scales[arm] * widening
        return noise.rescaled(self.shift + self.scale * mean - size * noise.mean(), size)


@dataclass(frozen=True)
class OrderedProbit:
    """y is the value whose `cuts` enclose centre(mean) + spread * widening * noise: an ordered probit with a free noise.

    The cuts are the normal scores of y's marginal distribution. `centre` is the one at which normal noise gives that mean.
    """

    support: Array
    tops: Array
    """The greatest outcome that each value of the support stands for."""
    cuts: Array
    spread: float
    means: Array
    centres: Array

    @classmethod
    def fit(cls, y: Array, mean: Array) -> OrderedProbit:
        tops = _tops(y)
        levels = np.searchsorted(tops, y)
        counts = np.bincount(levels, minlength=len(tops))
        support = tops - np.bincount(levels, tops[levels] - y, len(tops)) / np.maximum(counts, 1)
        shares = np.maximum(counts, 0.5) / np.maximum(counts, 0.5).sum()
        cuts, middles = ndtri(np.cumsum(shares)[:-1]), ndtri(np.cumsum(shares) - shares / 2)
        explained = np.corrcoef(middles[levels], mean)[0, 1] ** 2 if np.ptp(mean) > 1e-9 else 0
        spread = float(np.sqrt(max(1 - explained, 0.02)))
        centres = np.linspace(cuts[0] - 3, cuts[-1] + 3, 400)
        means = (support[0] + ndtr((centres[:, None] - cuts) / spread) @ np.diff(support) - y.mean()) / y.std()
        # A least-squares mean near or past an end of the range would make that end certain.
        ends = (support[[0, -1]] - y.mean()) / y.std()
        trusted = (means > 0.97 * ends[0]) & (means < 0.97 * ends[1])
        return cls(support, tops, cuts, spread, means[trusted], centres[trusted])

    def bounds(self, y: Array, t: Array, mean: Array, widening: Array) -> Array:
        levels = np.searchsorted(self.tops, y)
        return self._noise(np.r_[-_FAR, self.cuts, _FAR][np.column_stack([levels, levels + 1])], mean, widening)

    def distribution(self, noise: Normal | SplineDistribution, arm: int, mean: Array, widening: Array) -> Distribution:
        cumulative = np.column_stack([noise.cdf(self._noise(self.cuts, mean, widening)), np.ones(len(mean))])
        return Discrete(
            self.support, np.maximum.accumulate(cumulative, axis=1), bool((self.support != self.tops).any())
        )

    def _noise(self, scores: Array, mean: Array, widening: Array) -> Array:
        return (scores - np.interp(mean, self.means, self.centres)[:, None]) / (self.spread * widening[:, None])


Likelihood = Additive | OrderedProbit


def outcome_distributions(
    likelihood: Likelihood, noises: Sequence[Normal | SplineDistribution], means: Array, widening: Array
) -> tuple[Distribution, Distribution]:
    """Give each arm's distribution of the outcome, from its noise and its column of `means` and of `widening`."""
    control, treated = (likelihood.distribution(noises[arm], arm, means[:, arm], widening[:, arm]) for arm in (0, 1))
    return control, treated


def fit_likelihood(y: Array, t: Array, mean: Array, widening: Array) -> Likelihood:
    """OrderedProbit for whole numbers that repeat, and for any outcome with one value in a twentieth of the rows."""
    values, counts = np.unique(y, return_counts=True)
    counted = (values == values.round()).all() and len(values) <= min(_MOST_LEVELS, len(y) / 3)
    if counted or counts.max() >= max(5, _POINT_MASS * len(y)):
        return OrderedProbit.fit(y, mean)
    residuals = ((y - y.mean()) / y.std() - mean) / widening
    return Additive(float(y.mean()), float(y.std()), np.sqrt(arm_variances(t, residuals)))


def _tops(y: Array) -> Array:
    """Every value if they are few, with the gaps in a run of whole numbers filled; else point masses and bins."""
    values, counts = np.unique(y, return_counts=True)
    whole = (values == values.round()).all()
    if whole and np.ptp(values) < min(_MOST_LEVELS, 2 * len(values)) and (np.diff(values) == 1).any():
        return np.arange(values[0], values[-1] + 1)
    if len(values) <= _MOST_LEVELS and (whole or len(values) <= _BINS):
        return values
    masses = np.flatnonzero(counts >= max(2, len(y) / _BINS))
    levels = (1 - np.cos(np.linspace(0, np.pi, _BINS))) / 2
    rest = y[~np.isin(y, values[masses])]
    bins = np.quantile(rest, levels, method="higher") if len(rest) else ()
    return np.unique(np.r_[bins, values[masses], values[np.maximum(masses - 1, 0)]])
