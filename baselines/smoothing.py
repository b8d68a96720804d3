"""What the series and kernel methods share: a density that may be negative in places, made into a distribution."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from scipy import integrate, special, stats

from noflite.arrays import Array
from noflite.data.observed import Observed
from noflite.distributions import SplineDistribution
from noflite.distributions.base import blocks
from noflite.distributions.continuous import normal_log_density
from noflite.models.infs.correction import Histogram, one_step
from noflite.models.neural import recording_error

from .comparator import Comparator

_POINTS = 500


class TwoStage(Comparator):
    """A first stage with a propensity, and then a smoothing of its one-step estimate."""

    for_individuals = False

    @abstractmethod
    def _smooth(self, arms: list[Histogram], table: Observed) -> None:
        """Set `populations_`."""

    def _needs_propensity(self) -> bool:
        return True

    @classmethod
    def _fit_many(
        cls, estimators: Sequence[Self], tables: Sequence[Observed], cache: Path | None
    ) -> list[Exception | None]:
        errors = super()._fit_many(estimators, tables, cache)
        for index, (estimator, table) in enumerate(zip(estimators, tables, strict=True)):
            if errors[index] is None:
                with recording_error(errors, index):
                    estimator._smooth(one_step(estimator, table), table)
        return errors


def proper(density: Callable[[Array], Array], support: Array, y: Array) -> SplineDistribution:
    """Its positive part, plus one row's worth of a broad Laplace distribution so that no outcome is impossible, normalised.

    It is tabulated evenly and at the quantiles of `support`. `y` holds the training outcomes.
    """
    reach, inner = 2.5 * y.std(), np.quantile(support, np.linspace(0, 1, _POINTS))
    grid = np.unique(np.r_[np.linspace(inner[0] - reach, inner[-1] + reach, _POINTS), inner])
    grid = grid[np.diff(grid, prepend=-np.inf) > 1e-9 * reach]
    broad = stats.laplace(y.mean(), np.ptp(y) / 2)
    heights = np.maximum(density(grid), 0) + broad.pdf(grid) / len(y)
    below = broad.cdf(grid[0]) / len(y) + integrate.cumulative_trapezoid(heights, grid, initial=0)
    total = below[-1] + broad.sf(grid[-1]) / len(y)
    scores = special.ndtri(below / total)
    return SplineDistribution(grid[None], scores[None], (heights / total / np.exp(normal_log_density(scores)))[None])


def kernel_estimate(points: Array, masses: Array, arm: Array, y: Array) -> SplineDistribution:
    """A Gaussian kernel on each signed mass. Its SD is Silverman's, from the outcomes of the `arm`."""
    spread = min(arm.std(), stats.iqr(arm, scale="normal")) or y.std()
    bandwidth = 0.9 * spread * len(arm) ** -0.2

    def density(grid: Array) -> Array:
        gaps = ((grid[part, None] - points) / bandwidth for part in blocks(len(grid), len(points)))
        return np.concatenate([np.exp(normal_log_density(gap.clip(-30, 30))) @ masses for gap in gaps]) / bandwidth

    return proper(density, points, y)
