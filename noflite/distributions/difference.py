"""The distribution of the effect Y1 - Y0, from the distributions of the outcomes and a Gaussian copula between them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from noflite.arrays import Array
from noflite.distributions.analytic import Normal
from noflite.distributions.base import Distribution, blocks
from noflite.distributions.continuous import LAST_SCORE, Continuous, gauss_legendre, normal_log_density
from noflite.distributions.discrete import Discrete, discrete_difference
from noflite.distributions.empirical import EmpiricalDistribution
from noflite.distributions.roots import invert
from noflite.distributions.spline import SplineDistribution
from noflite.distributions.truncated import truncate
from noflite.errors import InputError, Unsupported

_LOCKSTEP = 0.9999
_LOCKSTEP_LEVELS = (np.arange(2000) + 0.5) / 2000


def check_rho(rho: float) -> None:
    if not -1 <= rho <= 1:
        raise InputError(f"rho must lie between -1 and 1, not {rho}.")


def difference(treated: Distribution, control: Distribution, rho: float = 0.0) -> Distribution:
    """`rho` is the correlation of the outcomes' normal scores: 0 makes them independent, 1 keeps everyone's rank."""
    check_rho(rho)
    if isinstance(treated, Discrete) and isinstance(control, Discrete):
        return discrete_difference(treated, control, rho)
    if not (isinstance(treated, Continuous) and isinstance(control, Continuous)):
        raise Unsupported(
            "Only two continuous or two discrete distributions can be coupled. Pair samples with `paired`."
        )
    if isinstance(treated, Normal) and isinstance(control, Normal):
        scale = np.sqrt((treated.scale - control.scale) ** 2 + 2 * (1 - rho) * treated.scale * control.scale)
        if scale.all():
            return Normal(treated.loc - control.loc, scale, treated=treated, control=control)
    if abs(rho) > _LOCKSTEP:  # one outcome fixes the other, and the effect may have no density
        gaps = treated.quantile(_LOCKSTEP_LEVELS) - control.quantile(_LOCKSTEP_LEVELS[:: int(np.sign(rho))])
        gaps += (treated.mean() - control.mean() - gaps.mean(axis=1))[:, None]
        return EmpiricalDistribution(gaps, treated=treated, control=control)
    return Difference(rho, treated=treated, control=control)


def with_truncation(effect: Distribution, tail: float) -> Distribution:
    """The effect of independent outcomes that each lose this much of each tail, in place of any earlier cut."""
    treated, control = effect.treated, effect.control
    if not (isinstance(treated, Continuous) and isinstance(control, Continuous)):
        raise Unsupported("Only outcomes with a density can be truncated.")
    cut = truncate(treated, tail), truncate(control, tail)
    return effect if cut[0] is treated and cut[1] is control else difference(*cut)


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Continuous):
    """P(Y1 - Y0 <= d) = integral of p0(y) Phi((z1(y + d) - rho z0(y)) / sqrt(1 - rho^2)) dy, with z the normal scores.

    The integral is Gauss-Legendre between the knots of both arms, so either may be narrow, skewed or cut.
    """

    rho: float
    control: Continuous = field(kw_only=True)
    treated: Continuous = field(kw_only=True)

    def __len__(self) -> int:
        return len(self.control)

    def mean(self) -> Array:
        return self.treated.mean() - self.control.mean()

    def _find_moments(self) -> tuple[Array, Array, Array]:
        if self.rho:
            return self.mean(), *self._table._moments[1:]
        (_, second1, third1), (_, second0, third0) = self.treated._moments, self.control._moments
        return self.mean(), second1 + second0, third1 - third0

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        draws = np.empty((len(self), count))
        for rows in blocks(len(self), count):
            first, second = rng.standard_normal((2, *draws[rows].shape))
            coupled = self.rho * first + np.sqrt(1 - self.rho**2) * second
            draws[rows] = self.treated[rows]._value(coupled) - self.control[rows]._value(first)
        return draws

    def _atoms(self) -> Iterator[tuple[Array, Array]]:
        return self._table._atoms()

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        finite = np.isfinite(values)
        scores, log_density = values.copy(), np.full(values.shape, -np.inf)
        scores[finite], log_density[finite] = self._integrate(np.nonzero(finite)[0], values[finite])
        return scores, log_density

    def _value(self, scores: Array) -> Array:
        finite = np.isfinite(scores)
        targets = np.where(finite, scores, 0)
        spread1, spread0 = self.treated.std()[:, None], self.control.std()[:, None]
        spread = np.sqrt(spread1**2 + spread0**2 - 2 * self.rho * spread1 * spread0)
        values = invert(self._score, targets, self.mean()[:, None] + spread * targets, spread, tolerance=1e-3)
        if finite.all():
            return values
        ends = np.where(finite, np.inf, scores)
        return np.where(finite, values, self.treated._value(ends) - self.control._value(-ends))

    @cached_property
    def _table(self) -> SplineDistribution:
        scores = np.array([[-5.5, -4.0, -3.0, -1.5, 0.0, 1.5, 3.0, 4.0, 5.5]])
        return SplineDistribution.trace(self._score, self._value(self._for_each_row(scores)))

    @cached_property
    def _arm_knots(self) -> tuple[Array, Array]:
        return self.treated._knots(), self.control._knots()

    def _score(self, rows: Array, points: Array) -> tuple[Array, Array]:
        scores, log_density = self._integrate(np.repeat(rows, points.shape[1]), points.ravel())
        log_slope = log_density - normal_log_density(np.clip(scores, -LAST_SCORE, LAST_SCORE))
        return scores.reshape(points.shape), log_slope.reshape(points.shape)

    def _integrate(self, rows: Array, effects: Array) -> tuple[Array, Array]:
        """The score and the log-density of each listed row at its effect."""
        knots1, knots0 = self._arm_knots
        slack = np.sqrt(1 - self.rho**2)
        pieces = int(np.ceil(0.7 / slack))  # a tighter copula makes a sharper integrand
        sides = np.where(effects > self.mean()[rows], -1.0, 1.0)  # sum the nearer tail, for precision
        scores, log_density = np.empty((2, len(rows)))
        for part in blocks(len(rows), 3 * pieces * (knots1.shape[1] + knots0.shape[1])):
            index, effect, side = rows[part], effects[part, None], sides[part, None]
            nodes, weights = gauss_legendre(np.sort(np.hstack([knots0[index], knots1[index] - effect])), pieces)
            score0, log_density0 = self.control[index]._evaluate(nodes)
            given, log_given = self.treated[index]._evaluate(nodes + effect)
            if self.rho:
                score1, score0 = np.clip(given, -1e6, 1e6), np.clip(score0, -LAST_SCORE, LAST_SCORE)
                given = (score1 - self.rho * score0) / slack
                log_given = log_given + (score1 * score1 - given * given) / 2 - np.log(slack)
            mass = weights * np.exp(log_density0)
            total = mass.sum(axis=1)
            scores[part] = side[:, 0] * ndtri(np.minimum((mass * ndtr(side * given)).sum(axis=1) / total, 1))
            joint = np.where(weights > 0, log_density0 + log_given, -np.inf)
            peak = np.maximum(joint.max(axis=1), -1e300)
            with np.errstate(divide="ignore"):
                log_density[part] = peak + np.log((weights * np.exp(joint - peak[:, None])).sum(axis=1) / total)
        return scores, log_density
