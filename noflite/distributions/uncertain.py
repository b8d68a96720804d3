"""The distribution of an effect whose mean is itself uncertain: coupled noise, plus an independent error."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from noflite.arrays import Array
from noflite.distributions.analytic import Normal
from noflite.distributions.base import Distribution, Moments, blocks
from noflite.distributions.bounds import expected_bounds
from noflite.distributions.continuous import Continuous, normal_weights
from noflite.distributions.copula import MONOTONE_RHO, check_rho, normal_difference_variance
from noflite.distributions.difference import Difference
from noflite.distributions.discrete import Discrete, discrete_bounds, mixed_difference
from noflite.distributions.mixtures import NormalMixture
from noflite.distributions.spline import SplineDistribution

_LEAST_ERROR = 1e-6  # as a share of the outcomes' SD, so that the effect always has a density
_ARM_GRID = np.linspace(-6.4, 6.4, 65)
_MONOTONE_GRID = np.linspace(-6.4, 6.4, 257)
_KNOT_NORMAL_SCORES = 1.9 * np.sinh(np.linspace(-1.75, 1.75, 33))  # out to 5.3, and closer together in the middle
_BLOCK_FACTOR = 4


@dataclass(frozen=True, eq=False, repr=False)
class UncertainEffect(Continuous):
    """The distribution of Y1 - Y0 + E, where E is a normal error in the mean effect, independent of both outcomes.

    So `rho` couples the outcomes' noise alone, and can't cancel the error. `prob_positive_bounds` gives the expectation
    of Makarov's bounds over the error.

    Parameters
    ----------
    exact_treated, exact_control : Continuous
        The distributions of Y1 and Y0 if their means were known exactly.
    rho : float
        The correlation of their normal scores, from -1 to 1.
    mean_effect : ndarray of shape (rows,)
        The difference of their means. It is given, so that the rounding of an integral can't change its sign.
    error_variance : ndarray of shape (rows,)
        The variance of E.
    treated, control : Continuous
        The predictive distributions of the outcomes, which allow for the error in their own means.

    Examples
    --------
    >>> noise = Normal(loc=np.zeros(1), scale=np.ones(1))
    >>> widened = Normal(loc=np.zeros(1), scale=np.array([3.0]))
    >>> effect = UncertainEffect(noise, noise, 1.0, np.zeros(1), np.array([16.0]), treated=widened, control=widened)
    >>> effect.std()
    array([4.])
    """

    exact_treated: Continuous
    exact_control: Continuous
    rho: float
    mean_effect: Array
    error_variance: Array

    def __post_init__(self) -> None:
        check_rho(self.rho)

    def __len__(self) -> int:
        return len(self.mean_effect)

    def mean(self) -> Array:
        """Give each row's mean effect (CATE), of shape (rows,)."""
        return self.mean_effect.copy()

    @cached_property
    def _error_sd(self) -> Array:
        least = _LEAST_ERROR * np.hypot(self.exact_treated.std(), self.exact_control.std())
        return np.maximum(np.sqrt(self.error_variance), least)

    @cached_property
    def _sum(self) -> Continuous:
        """The same distribution, in the form that is quickest for these outcomes and this coupling."""
        treated, control, error_sd = self.exact_treated, self.exact_control, self._error_sd
        if isinstance(treated, Normal) and isinstance(control, Normal):
            variance = normal_difference_variance(treated.scale, control.scale, self.rho) + error_sd**2
            return Normal(self.mean_effect, np.sqrt(variance))
        if abs(self.rho) > MONOTONE_RHO:
            control_grid = np.sign(self.rho) * _MONOTONE_GRID
            effects = treated._at_normal_scores(_MONOTONE_GRID) - control._at_normal_scores(control_grid)
            return _as_normal_mixture(effects, _MONOTONE_GRID, error_sd)
        if not self.rho:
            return Difference(0.0, treated=_plus_error(treated, error_sd), control=control)
        coupled = Difference(self.rho, treated=treated, control=control)._spline
        return Difference(0.0, treated=coupled, control=Normal(np.zeros(len(self)), error_sd))

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        normal_scores, log_density = self._sum._evaluate(values)
        is_finite = np.isfinite(values)
        return np.where(is_finite, normal_scores, values), np.where(is_finite, log_density, -np.inf)

    def _from_normal_scores(self, normal_scores: Array) -> Array:
        return np.where(np.isfinite(normal_scores), self._sum._from_normal_scores(normal_scores), normal_scores)

    def _atoms(self) -> Iterator[tuple[Array, Array]]:
        if not isinstance(self._sum, NormalMixture):
            return self._sum._atoms()
        knots = self._at_normal_scores(_KNOT_NORMAL_SCORES[::4])
        return SplineDistribution.trace(self._sum._normal_scores_and_log_slopes, knots)._atoms()

    def _find_moments(self) -> Moments:
        if self.rho:
            return self._sum._moments._replace(mean=self.mean_effect)
        treated, control = self.exact_treated._moments, self.exact_control._moments
        variance = treated.variance + control.variance + self.error_variance
        return Moments(self.mean_effect, variance, treated.third - control.third)

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        if isinstance(self.exact_treated, Normal) and isinstance(self.exact_control, Normal):
            return self._sum._sample(count, rng)
        coupled = Difference(self.rho, treated=self.exact_treated, control=self.exact_control)
        return coupled._sample(count, rng) + self._error_sd[:, None] * rng.standard_normal((len(self), count))

    def _bounds(self, treated: Distribution, control: Distribution) -> tuple[Array, Array]:
        return expected_bounds(self.exact_treated, self.exact_control, self._error_sd)


def _as_normal_mixture(values: Array, grid: Array, error_sd: Array) -> NormalMixture:
    """Give the distribution of g(Z) + E, from the values of g on an even grid of a standard normal Z.

    Z is a mixture of narrow normals, one at each inner point of the grid, whose SD is the grid's step over √3. Under
    each of them g(Z) is nearly normal, and the point with its two neighbours is the Gauss-Hermite rule for its moments.
    """
    below, above = values[:, :-2] - values[:, 1:-1], values[:, 2:] - values[:, 1:-1]
    offsets = (below + above) / 6
    variances = (below**2 + above**2) / 6 - offsets**2 + error_sd[:, None] ** 2
    weights = normal_weights(grid[1:-1] / np.sqrt(1 - (grid[1] - grid[0]) ** 2 / 3))
    return NormalMixture(values[:, 1:-1] + offsets, np.sqrt(variances), np.tile(np.log(weights), (len(values), 1)))


def _plus_error(outcome: Continuous, error_sd: Array) -> SplineDistribution:
    """Tabulate the distribution of the outcome plus the error, at knots that would be its quantiles were it normal."""
    tables = []
    for rows in blocks(len(outcome), len(_ARM_GRID) * len(_KNOT_NORMAL_SCORES) // _BLOCK_FACTOR):
        some, sd = outcome[rows], error_sd[rows]
        mixture = _as_normal_mixture(some._at_normal_scores(_ARM_GRID), _ARM_GRID, sd)
        quantiles = some._at_normal_scores(_KNOT_NORMAL_SCORES)
        median = quantiles[:, [len(_KNOT_NORMAL_SCORES) // 2]]
        knots = median + np.sign(_KNOT_NORMAL_SCORES) * np.hypot(quantiles - median, sd[:, None] * _KNOT_NORMAL_SCORES)
        normal_scores, log_slopes = mixture._normal_scores_and_log_slopes(np.arange(len(some)), knots)
        tables.append([knots, normal_scores, np.exp(log_slopes)])
    return SplineDistribution(*np.concatenate(tables, axis=1))


@dataclass(frozen=True, eq=False, repr=False)
class UncertainDiscreteEffect(Discrete):
    """The distribution of a discrete effect, mixed over a few values of the error in its mean. `mix` makes it.

    Parameters
    ----------
    support, cumulative, binned
        As for `Discrete`.
    mean_effect : ndarray of shape (rows,)
        Its mean. It is given, so that the rounding of a sum can't change its sign.
    bounds : ndarray of shape (rows, 2)
        The expectation of Makarov's bounds over the error.
    """

    mean_effect: Array = field(kw_only=True)
    bounds: Array = field(kw_only=True)

    @classmethod
    def mix(
        cls,
        cases: Sequence[tuple[float, Discrete, Discrete]],
        rho: float,
        mean_effect: Array,
        *,
        treated: Distribution,
        control: Distribution,
    ) -> UncertainDiscreteEffect:
        """Couple the outcomes at each value of the error, and mix the results.

        Parameters
        ----------
        cases : sequence of (float, Discrete, Discrete)
            For each value of the error: its probability, and the treated and the control outcome's distributions.
        rho : float
            The correlation of the Gaussian copula between those, from -1 to 1.
        mean_effect : ndarray of shape (rows,)
            The mean of the mixture.
        treated, control : Distribution
            The predictive distributions of the outcomes.

        Returns
        -------
        UncertainDiscreteEffect
        """
        check_rho(rho)
        effect = mixed_difference(cases, rho)
        bounds = np.sum([weight * discrete_bounds(*outcomes) for weight, *outcomes in cases], axis=0)
        parts = effect.support, effect.cumulative, effect.binned
        return cls(*parts, mean_effect=mean_effect, bounds=bounds, treated=treated, control=control)

    def mean(self) -> Array:
        """Give each row's mean effect (CATE), of shape (rows,)."""
        return self.mean_effect.copy()

    def _bounds(self, treated: Distribution, control: Distribution) -> tuple[Array, Array]:
        return self.bounds[:, 0], self.bounds[:, 1]
