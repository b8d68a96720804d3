"""Likelihoods: how an outcome follows from its predicted mean and from noise.

AutoNoflite first predicts each row's `Means`. It then learns the distribution of a *noise* e. A likelihood joins the
two, in such a way that the outcome stays on its support and has the predicted mean, whatever distribution e has.

Each works in both directions. For fitting the noise, ``bounds`` gives the interval that e must have been in to produce
an observed outcome. For predicting, ``outcomes`` and ``effect`` turn the distribution of e into theirs.

This module has the interface and the likelihoods with a density. `OrderedProbit` is for outcomes with point masses.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from noflite.arrays import Array
from noflite.distributions import Continuous, Distribution, Linked, Normal, SplineDistribution, UncertainEffect
from noflite.distributions.linked import LINKS, centres_for_means
from noflite.models.auto.means import Means
from noflite.models.auto.weighting import arm_variances, own_arm, weights_of
from noflite.observed import Observed

NoiseDistribution = Normal | SplineDistribution

WIDEST_LATENT = 1.5
"""The widening stops at this many SDs of all rows' latent variable. With its mean fixed, a distribution that is
stretched further only piles up at the ends of its support, and its intervals shrink."""

_LEAST_MARGIN = 0.03  # of the way from an end of the support to the outcome's average
_MOST_MARGIN = 0.25
_MARGIN_PRIOR_ROWS = 5
_SCALE_ROUNDS = 3
_NEAREST_TO_AN_END = 1e-9  # an outcome is taken to be this far inside the support, in the link's units


@dataclass(frozen=True)
class Likelihood(ABC):
    """The interface of the likelihoods.

    Attributes
    ----------
    shift, scale : float
        They undo the standardisation: the outcome is shift + scale * the standardised outcome.
    """

    shift: float
    scale: float

    @property
    @abstractmethod
    def ends(self) -> tuple[float, float]:
        """The least and the greatest possible outcome, which may be infinite."""

    @abstractmethod
    def project(self, means: Array) -> Array:
        """Give standardised means, of any shape, in the outcome's units and strictly inside its support."""

    @abstractmethod
    def bounds(self, table: Observed, means: Means) -> Array:
        """Give the interval of noise that produces each observed outcome.

        Parameters
        ----------
        table : Observed
            With the outcome in its own units.
        means : Means
            Of the same rows.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper bound. They are equal if the outcome has a density.
        """

    @abstractmethod
    def _distribution(self, noise: NoiseDistribution, arm: int, mean: Array, widening: Array) -> Distribution:
        """Give the outcome's distribution in one arm, with this projected mean."""

    @abstractmethod
    def effect(self, noises: Sequence[NoiseDistribution], means: Means, rho: float) -> Distribution:
        """Give the distribution of the effect, in which `rho` couples the unwidened noises alone.

        Parameters
        ----------
        noises : sequence of Normal or SplineDistribution
            The distribution of e in each arm, the control arm first.
        means : Means
        rho : float
            From -1 to 1.

        Returns
        -------
        Distribution
            Its mean is `mean_effect`, and its ``control`` and ``treated`` are the `outcomes`.
        """

    def outcomes(self, noises: Sequence[NoiseDistribution], means: Means) -> tuple[Distribution, Distribution]:
        """Give the predictive distributions of the control and the treated outcome. The parameters are `effect`'s."""
        projected = self.project(means.arms)
        control, treated = (
            self._distribution(noises[arm], arm, projected[:, arm], means.widening[:, arm]) for arm in (0, 1)
        )
        return control, treated

    def mean_effect(self, means: Means) -> Array:
        """Give each row's mean effect in the outcome's units, of shape (rows,), without building a distribution."""
        control, treated = self.project(means.arms).T
        return treated - control

    def effect_interval(self, means: Means, level: float) -> tuple[Array, Array]:
        """Give the ends of each mean effect's normal interval at this level, within what the support allows."""
        effect = self.mean_effect(means)
        margin = ndtri((1 + level) / 2) * self.scale * np.sqrt(means.effect_variance)
        low, high = self.ends
        return np.maximum(effect - margin, low - high), np.minimum(effect + margin, high - low)


@dataclass(frozen=True)
class ContinuousLikelihood(Likelihood):
    """A likelihood with a density, under which the error in the mean effect is added to the effect."""

    @abstractmethod
    def _distribution(self, noise: NoiseDistribution, arm: int, mean: Array, widening: Array) -> Continuous: ...

    def effect(self, noises: Sequence[NoiseDistribution], means: Means, rho: float) -> UncertainEffect:
        """Give the distribution of the effect, as `Likelihood.effect` describes."""
        control, treated = self.outcomes(noises, means)
        projected, unwidened = self.project(means.arms), np.ones(len(means))
        exact = [self._distribution(noises[arm], arm, projected[:, arm], unwidened) for arm in (0, 1)]
        mean, variance = self.mean_effect(means), self.scale**2 * means.effect_variance
        return UncertainEffect(exact[1], exact[0], rho, mean, variance, treated=treated, control=control)


@dataclass(frozen=True)
class Additive(ContinuousLikelihood):
    """An outcome on the whole line, which is its mean plus scaled noise.

    For a row in arm t,

        y = shift + scale * (mean + arm_scales[t] * widening * (e - E[e])).

    Attributes
    ----------
    arm_scales : ndarray of shape (2,)
        The root mean square of each arm's standardised residuals, after division by the widening.
    """

    arm_scales: Array

    @classmethod
    def fit(cls, table: Observed, means: Means, shift: float, scale: float) -> Additive:
        """Estimate the scales. The parameters are those of `fit_likelihood`."""
        residuals = cls(shift, scale, np.ones(2)).bounds(table, means)[:, 0]
        return cls(shift, scale, np.sqrt(arm_variances(table, residuals)))

    @property
    def ends(self) -> tuple[float, float]:
        """Minus and plus infinity."""
        return -np.inf, np.inf

    def project(self, means: Array) -> Array:
        """Give standardised means in the outcome's units."""
        return self.shift + self.scale * means

    def bounds(self, table: Observed, means: Means) -> Array:
        """Give each outcome's scaled residual twice, as `Likelihood.bounds` describes."""
        residuals = (table.y - self.shift) / self.scale - own_arm(means.arms, table)
        noise = residuals / own_arm(self.arm_scales * means.widening, table)
        return np.column_stack([noise, noise])

    def log_slopes(self, table: Observed, means: Means) -> Array:
        """Give log(de / dy) at each outcome, which turns the noise's log-density into the outcome's."""
        return -np.log(self.scale * own_arm(self.arm_scales * means.widening, table))

    def _distribution(self, noise: NoiseDistribution, arm: int, mean: Array, widening: Array) -> Continuous:
        noise_scale = self.scale * self.arm_scales[arm] * widening
        return noise.rescaled(mean - noise_scale * noise.mean(), noise_scale)


@dataclass(frozen=True)
class Transformed(ContinuousLikelihood):
    """A positive or a bounded outcome, whose noise is additive on the scale of a link.

    For a row in arm t, with g the inverse link,

        y = unit * g(centre + arm_scales[t] * widening * e).

    Each row's centre is solved for, so that the expectation of y is the projected mean.

    Attributes
    ----------
    link : {"softplus", "logistic"}
    unit : float
        As in `Linked`.
    mean_limits : ndarray of shape (2,)
        What the means are clipped to, in the outcome's units.
    arm_scales : ndarray of shape (2,)
        The root mean square of each arm's latent residuals, after division by the widening.
    widest : float
        The widening takes no latent scale beyond this.
    """

    link: str
    unit: float
    mean_limits: Array
    arm_scales: Array
    widest: float

    @classmethod
    def fit(cls, table: Observed, means: Means, shift: float, scale: float, link: str, unit: float) -> Transformed:
        """Estimate the scales under this `link` and `unit`. The other parameters are those of `fit_likelihood`."""
        limits = mean_limits(table, shift + scale * own_arm(means.arms, table), _ends(link, unit))
        latent_sd = _latent(table.y, link, unit).std()
        fitted = cls(shift, scale, link, unit, limits, np.full(2, latent_sd / 2), WIDEST_LATENT * latent_sd)
        for _ in range(_SCALE_ROUNDS):  # the centres depend on the scales, and the scales on the centres
            noise = fitted.bounds(table, means)[:, 0]
            noise -= np.average(noise, weights=weights_of(table))
            fitted = replace(fitted, arm_scales=fitted.arm_scales * np.sqrt(arm_variances(table, noise)))
        return fitted

    @property
    def ends(self) -> tuple[float, float]:
        """0, and `unit` or infinity. They are reflected if `unit` is negative."""
        return _ends(self.link, self.unit)

    def project(self, means: Array) -> Array:
        """Give standardised means in the outcome's units, clipped to `mean_limits`."""
        return (self.shift + self.scale * means).clip(*self.mean_limits)

    def bounds(self, table: Observed, means: Means) -> Array:
        """Give each outcome's scaled latent residual twice, about the centre that normal noise would have."""
        scales = own_arm(self._latent_scales(self.arm_scales, means.widening), table)
        mean = self.project(own_arm(means.arms, table))
        centres = centres_for_means(Normal(np.zeros(len(table)), scales), self.link, mean / self.unit)
        noise = (_latent(table.y, self.link, self.unit) - centres) / scales
        return np.column_stack([noise, noise])

    def log_slopes(self, table: Observed, means: Means) -> Array:
        """Give log(de / dy) at each outcome, which turns the noise's log-density into the outcome's."""
        link = LINKS[self.link]
        scales = own_arm(self._latent_scales(self.arm_scales, means.widening), table)
        slopes = link.slope(link.from_latent(_latent(table.y, self.link, self.unit)))
        return -np.log(abs(self.unit) * scales * slopes)

    def _latent_scales(self, arm_scales: Array, widening: Array) -> Array:
        return np.minimum(arm_scales * widening, np.maximum(arm_scales, self.widest))

    def _distribution(self, noise: NoiseDistribution, arm: int, mean: Array, widening: Array) -> Linked:
        scales = self._latent_scales(self.arm_scales[arm], widening)
        centres = centres_for_means(noise.rescaled(0.0, scales), self.link, mean / self.unit)
        return Linked(noise.rescaled(centres, scales), self.link, self.unit)


def mean_limits(table: Observed, means: Array, ends: tuple[float, float]) -> Array:
    """Choose how near to each end of the support a mean may be.

    A least-squares mean can lie near or past an end, which would make that end certain. The rows whose means do so are
    given their own average outcome, kept between 3% and 25% of the way from that end to the average of all rows.

    Parameters
    ----------
    table : Observed
    means : ndarray of shape (rows,)
        Each row's out-of-fold mean in its own arm, in the outcome's units.
    ends : tuple of float
        The least and the greatest possible outcome.

    Returns
    -------
    ndarray of shape (2,)
    """
    weights = weights_of(table)
    average = np.average(table.y, weights=weights)
    limits = np.array(ends, dtype=float)
    for side in np.flatnonzero(np.isfinite(limits)):
        end = ends[side]
        is_near = (means - end) / (average - end) < _LEAST_MARGIN
        total = weights[is_near] @ (table.y[is_near] - end) / (average - end) + _MARGIN_PRIOR_ROWS * _LEAST_MARGIN
        margin = total / (weights[is_near].sum() + _MARGIN_PRIOR_ROWS)
        limits[side] = end + np.clip(margin, _LEAST_MARGIN, _MOST_MARGIN) * (average - end)
    return limits


def _ends(link: str, unit: float) -> tuple[float, float]:
    far_end = unit * LINKS[link].top
    return min(0.0, far_end), max(0.0, far_end)


def _latent(y: Array, link: str, unit: float) -> Array:
    """Apply a link. An outcome at an end of the support counts as the nearest one inside it."""
    top = LINKS[link].top
    scaled = y / unit
    inside = scaled[(scaled > 0) & (scaled < top)]
    low, high = max(inside.min(), _NEAREST_TO_AN_END), min(inside.max(), top - _NEAREST_TO_AN_END)
    return LINKS[link].to_latent(scaled.clip(low, high))
