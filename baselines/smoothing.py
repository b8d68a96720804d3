"""What the series and kernel methods share: a density that may be negative in places, made into a distribution."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from scipy import integrate, special, stats

from noflite.arrays import Array
from noflite.distributions import SplineDistribution
from noflite.distributions.base import blocks
from noflite.distributions.continuous import normal_log_density
from noflite.models.infs.correction import Histogram, one_step
from noflite.models.neural import recording_error
from noflite.observed import Observed

from .comparator import Comparator

_GRID_POINTS = 500
_GRID_MARGIN = 2.5  # in SDs of the outcome
_LEAST_GRID_GAP = 1e-9  # as a share of that margin
_FARTHEST_KERNEL_GAP = 30  # in bandwidths; a little farther out, the kernel would underflow


class TwoStage(Comparator):
    """A first stage with a propensity, and then a smoothing of its one-step estimate.

    A subclass writes ``_head``, as any `FirstStage` does, and ``_smooth``.
    """

    for_individuals = False

    @abstractmethod
    def _smooth(self, histogram: Histogram, arm: int, table: Observed) -> SplineDistribution:
        """Turn one arm's one-step estimate into its population's distribution. The table holds the training rows."""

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
                    control, treated = one_step(estimator, table)
                    estimator.populations_ = estimator._smooth(control, 0, table), estimator._smooth(treated, 1, table)
        return errors


def proper(density: Callable[[Array], Array], support: Array, y: Array) -> SplineDistribution:
    """Make a distribution from a density that may be negative in places.

    The result is proportional to max(density, 0) + g / rows, where g is a broad Laplace density. So it has one more
    row's worth of mass, under which no outcome is impossible.

    Parameters
    ----------
    density : callable
        It gives the density at an array of points.
    support : ndarray
        Values that show where the mass is. The density is tabulated evenly around them, and at their quantiles.
    y : ndarray of shape (rows,)
        The training outcomes.

    Returns
    -------
    SplineDistribution
        With a single row.
    """
    grid = _grid(support, margin=_GRID_MARGIN * y.std())
    broad = stats.laplace(y.mean(), np.ptp(y) / 2)
    heights = np.maximum(density(grid), 0) + broad.pdf(grid) / len(y)
    mass_below = broad.cdf(grid[0]) / len(y) + integrate.cumulative_trapezoid(heights, grid, initial=0)
    total = mass_below[-1] + broad.sf(grid[-1]) / len(y)
    scores = special.ndtri(mass_below / total)
    slopes = heights / total / np.exp(normal_log_density(scores))
    return SplineDistribution(grid[None], scores[None], slopes[None])


def kernel_estimate(points: Array, masses: Array, arm_outcomes: Array, y: Array) -> SplineDistribution:
    """Smooth signed point masses by a Gaussian kernel, and make the result `proper`.

    The density at v is Σ_i mass_i φ((v - point_i) / h) / h. The bandwidth follows Silverman's rule:
    h = 0.9 min(SD, IQR / 1.35) n^(-1/5).

    Parameters
    ----------
    points, masses : ndarray of shape (points,)
    arm_outcomes : ndarray of shape (n,)
        The outcomes that were observed in this arm, which set the bandwidth.
    y : ndarray of shape (rows,)
        All the training outcomes.

    Returns
    -------
    SplineDistribution
        With a single row.
    """
    spread = min(arm_outcomes.std(), stats.iqr(arm_outcomes, scale="normal"))
    if spread == 0:
        spread = y.std()
    bandwidth = 0.9 * spread * len(arm_outcomes) ** -0.2

    def density(grid: Array) -> Array:
        sums = []
        for part in blocks(len(grid), len(points)):
            gaps = ((grid[part, None] - points) / bandwidth).clip(-_FARTHEST_KERNEL_GAP, _FARTHEST_KERNEL_GAP)
            sums.append(np.exp(normal_log_density(gaps)) @ masses)
        return np.concatenate(sums) / bandwidth

    return proper(density, points, y)


def _grid(support: Array, margin: float) -> Array:
    """Join the values' quantiles with an even grid that reaches beyond them, without points that nearly coincide."""
    quantiles = np.quantile(support, np.linspace(0, 1, _GRID_POINTS))
    even = np.linspace(quantiles[0] - margin, quantiles[-1] + margin, _GRID_POINTS)
    grid = np.unique(np.concatenate([even, quantiles]))
    return grid[np.diff(grid, prepend=-np.inf) > _LEAST_GRID_GAP * margin]
