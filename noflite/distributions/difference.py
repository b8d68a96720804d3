"""The distribution of the effect Y1 - Y0, from those of the potential outcomes and a Gaussian copula between them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from noflite.arrays import Array
from noflite.distributions.analytic import Normal
from noflite.distributions.base import Distribution, Moments, blocks
from noflite.distributions.continuous import (
    LARGEST_NORMAL_SCORE,
    LOWEST_LOG,
    QUADRATURE_ORDER,
    Continuous,
    gauss_legendre,
    normal_log_density,
)
from noflite.distributions.copula import MONOTONE_RHO, check_rho, normal_difference_variance
from noflite.distributions.discrete import Discrete, mixed_difference
from noflite.distributions.empirical import EmpiricalDistribution
from noflite.distributions.roots import invert
from noflite.distributions.spline import SplineDistribution
from noflite.errors import Unsupported

_MONOTONE_LEVELS = (np.arange(2000) + 0.5) / 2000
_SPLINE_NORMAL_SCORES = np.array([-5.5, -4.0, -3.0, -1.5, 0.0, 1.5, 3.0, 4.0, 5.5])
_QUANTILE_TOLERANCE = 1e-3  # in normal scores
_KNOT_SPACING = 0.7  # about the normal scores between an arm's central knots
_NEARLY_INFINITE = 1e6  # a normal score whose square can be subtracted from another's


def difference(treated: Distribution, control: Distribution, rho: float = 0.0) -> Distribution:
    """Give the distribution of the individual treatment effect (ITE), Y1 - Y0.

    No row shows both potential outcomes, so their dependence must be assumed. Here it is a Gaussian copula.

    Parameters
    ----------
    treated, control : Distribution
        The distributions of Y1 and Y0 in the same rows. Both must be `Continuous`, or both `Discrete`.
    rho : float, default 0.0
        The correlation of the outcomes' normal scores, from -1 to 1. At 0 the outcomes are independent, and at 1
        everyone has the same rank in both arms. It doesn't change the mean effect.

    Returns
    -------
    Distribution
        It keeps the two outcomes' distributions as its attributes ``treated`` and ``control``.

    Examples
    --------
    >>> treated = Normal(loc=np.ones(1), scale=np.array([4.0]))
    >>> control = Normal(loc=np.zeros(1), scale=np.array([3.0]))
    >>> difference(treated, control).std(), difference(treated, control, rho=1.0).std()
    (array([5.]), array([1.]))
    """
    check_rho(rho)
    if isinstance(treated, Discrete) and isinstance(control, Discrete):
        return replace(mixed_difference([(1.0, treated, control)], rho), treated=treated, control=control)
    if not (isinstance(treated, Continuous) and isinstance(control, Continuous)):
        raise Unsupported(
            "Only two continuous or two discrete distributions can be coupled. Pair samples with `paired`."
        )
    if isinstance(treated, Normal) and isinstance(control, Normal):
        scale = np.sqrt(normal_difference_variance(treated.scale, control.scale, rho))
        if scale.all():
            return Normal(treated.loc - control.loc, scale, treated=treated, control=control)
    if abs(rho) > MONOTONE_RHO:
        return _monotone_difference(treated, control, rho)
    return Difference(rho, treated=treated, control=control)


def _monotone_difference(treated: Continuous, control: Continuous, rho: float) -> EmpiricalDistribution:
    """Pair the outcomes' quantiles, in the same order or in reverse. Such an effect may have no density."""
    control_levels = _MONOTONE_LEVELS if rho > 0 else _MONOTONE_LEVELS[::-1]
    effects = treated.quantile(_MONOTONE_LEVELS) - control.quantile(control_levels)
    # The levels miss the far tails, so a shift restores the exact mean.
    effects += (treated.mean() - control.mean() - effects.mean(axis=1))[:, None]
    return EmpiricalDistribution(effects, treated=treated, control=control)


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Continuous):
    """The distribution of Y1 - Y0 for any two continuous outcomes, by quadrature. `difference` makes it.

    Parameters
    ----------
    rho : float
        The correlation of the outcomes' normal scores, strictly between -1 and 1.
    control, treated : Continuous
        The distributions of Y0 and Y1.

    Notes
    -----
    Let p0 and p1 be the outcomes' densities, z0 and z1 their normal scores, and s = sqrt(1 - rho²). Given Y0 = y, the
    normal score of Y1 = y + d is u, and the effect's CDF and density at d are integrals over y::

        u    = (z1(y + d) - rho z0(y)) / s
        F(d) = ∫ p0(y) Φ(u) dy
        p(d) = ∫ p0(y) p1(y + d) φ(u) / (s φ(z1(y + d))) dy

    The rule is Gauss-Legendre between the knots of both arms, so either arm may be narrow, skewed or truncated.
    """

    rho: float
    control: Continuous = field(kw_only=True)
    treated: Continuous = field(kw_only=True)

    def __len__(self) -> int:
        return len(self.control)

    def mean(self) -> Array:
        """Give each row's mean effect (CATE), of shape (rows,). It is the difference of the outcomes' means."""
        return self.treated.mean() - self.control.mean()

    @property
    def _conditional_sd(self) -> float:
        """The standard deviation of one outcome's normal score given the other's: s in the class's notes."""
        return np.sqrt(1 - self.rho**2)

    def _find_moments(self) -> Moments:
        if self.rho:
            return self._spline._moments._replace(mean=self.mean())
        treated, control = self.treated._moments, self.control._moments
        return Moments(self.mean(), treated.variance + control.variance, treated.third - control.third)

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        draws = np.empty((len(self), count))
        for rows in blocks(len(self), count):
            z0, independent = rng.standard_normal((2, *draws[rows].shape))
            z1 = self.rho * z0 + self._conditional_sd * independent
            draws[rows] = self.treated[rows]._from_normal_scores(z1) - self.control[rows]._from_normal_scores(z0)
        return draws

    def _atoms(self) -> Iterator[tuple[Array, Array]]:
        return self._spline._atoms()

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        # An infinite value is its own normal score, and has no density.
        normal_scores = values.copy()
        log_density = np.full(values.shape, -np.inf)
        finite = np.isfinite(values)
        rows, _ = np.nonzero(finite)
        normal_scores[finite], log_density[finite] = self._integrate(rows, values[finite])
        return normal_scores, log_density

    def _from_normal_scores(self, normal_scores: Array) -> Array:
        finite = np.isfinite(normal_scores)
        targets = np.where(finite, normal_scores, 0)
        # The search starts from the answer for normal outcomes.
        sd1, sd0 = self.treated.std()[:, None], self.control.std()[:, None]
        sd = np.sqrt(normal_difference_variance(sd1, sd0, self.rho))
        start = self.mean()[:, None] + sd * targets
        values = invert(self._normal_scores_and_log_slopes, targets, start, sd, _QUANTILE_TOLERANCE)
        if finite.all():
            return values
        # Each end of the support is that end of the treated outcome's, less the other end of the control's.
        infinite = np.where(finite, np.inf, normal_scores)
        ends = self.treated._from_normal_scores(infinite) - self.control._from_normal_scores(-infinite)
        return np.where(finite, values, ends)

    @cached_property
    def _spline(self) -> SplineDistribution:
        """The same distribution as a table, for the answers that need very many points."""
        knots = self._at_normal_scores(_SPLINE_NORMAL_SCORES)
        return SplineDistribution.trace(self._normal_scores_and_log_slopes, knots)

    @cached_property
    def _arm_knots(self) -> tuple[Array, Array]:
        return self.treated._knots(), self.control._knots()

    def _normal_scores_and_log_slopes(self, rows: Array, points: Array) -> tuple[Array, Array]:
        """Give the normal score as an `Increasing` function. Its slope is p(d) / φ(z(d))."""
        normal_scores, log_density = self._integrate(np.repeat(rows, points.shape[1]), points.ravel())
        clipped = np.clip(normal_scores, -LARGEST_NORMAL_SCORE, LARGEST_NORMAL_SCORE)
        log_slopes = log_density - normal_log_density(clipped)
        return normal_scores.reshape(points.shape), log_slopes.reshape(points.shape)

    def _integrate(self, rows: Array, effects: Array) -> tuple[Array, Array]:
        """Give the normal score and the log-density of row ``rows[i]`` at ``effects[i]``. All have the shape (n,)."""
        treated_knots, control_knots = self._arm_knots
        pieces = math.ceil(_KNOT_SPACING / self._conditional_sd)  # a tighter copula makes a sharper integrand
        node_count = QUADRATURE_ORDER * pieces * (treated_knots.shape[1] + control_knots.shape[1])
        signs = np.where(effects > self.mean()[rows], -1.0, 1.0)  # the smaller tail is summed, for precision
        normal_scores = np.empty(len(rows))
        log_density = np.empty(len(rows))
        for part in blocks(len(rows), node_count):
            index = rows[part]
            effect = effects[part, None]
            knots = np.sort(np.hstack([control_knots[index], treated_knots[index] - effect]))
            nodes, weights = gauss_legendre(knots, pieces)
            z0, log_p0 = self.control[index]._evaluate(nodes)
            z1, log_p1 = self.treated[index]._evaluate(nodes + effect)
            u, log_p1_given_y0 = self._given_control(z1, log_p1, z0)

            masses = weights * np.exp(log_p0)
            total = masses.sum(axis=1)  # it would be 1, but for the rule's error, which dividing by it cancels
            tail = (masses * ndtr(signs[part, None] * u)).sum(axis=1) / total
            normal_scores[part] = signs[part] * ndtri(np.minimum(tail, 1))
            log_density[part] = _log_integral(log_p0 + log_p1_given_y0, weights, total)
        return normal_scores, log_density

    def _given_control(self, z1: Array, log_p1: Array, z0: Array) -> tuple[Array, Array]:
        """Condition the treated outcome's normal score and log-density on the control outcome's normal score."""
        if not self.rho:
            return z1, log_p1
        z1 = np.clip(z1, -_NEARLY_INFINITE, _NEARLY_INFINITE)
        z0 = np.clip(z0, -LARGEST_NORMAL_SCORE, LARGEST_NORMAL_SCORE)
        u = (z1 - self.rho * z0) / self._conditional_sd
        return u, log_p1 + (z1 * z1 - u * u) / 2 - np.log(self._conditional_sd)


def _log_integral(log_integrand: Array, weights: Array, total: Array) -> Array:
    """Give log(sum(weights * exp(log_integrand)) / total) for each row, without underflow."""
    log_integrand = np.where(weights > 0, log_integrand, -np.inf)
    peak = np.maximum(log_integrand.max(axis=1), LOWEST_LOG)
    with np.errstate(divide="ignore"):
        return peak + np.log((weights * np.exp(log_integrand - peak[:, None])).sum(axis=1) / total)
