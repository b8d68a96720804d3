"""The likelihood of an outcome with point masses, such as a yes or no, a count, a rating or a cost that is often 0."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit, ndtr, ndtri

from noflite.arrays import Array
from noflite.distributions import Discrete, UncertainDiscreteEffect
from noflite.distributions.base import blocks
from noflite.distributions.continuous import LOWEST_EXPONENT
from noflite.distributions.roots import invert
from noflite.models.auto.likelihoods import WIDEST_LATENT, Likelihood, NoiseDistribution, mean_limits
from noflite.models.auto.means import Means
from noflite.models.auto.weighting import own_arm, weights_of
from noflite.observed import Observed

MAX_LEVELS = 256
"""Whole numbers each get a level if they have at most this many values."""

_BINS = 100  # for an outcome with too many values to give each a level
_EMPTY_LEVEL_COUNT = 0.5  # keeps a level that no row has possible
_MIN_LATENT_VARIANCE = 0.02
_OUTERMOST_CUT = 8.0  # stands for infinity, on the scale of a standard normal
_TABULATED_CENTRES = 400
_CENTRE_MARGIN = 3  # how far beyond the cuts the centres are tabulated
_MEAN_TOLERANCE = 1e-6  # in the log-odds of a mean's place between the ends of the support
_LEAST_SHARE = 1e-15
_LEAST_MASS = 1e-30
_LEAST_LEVEL_SHARE = 1e-12  # keeps the cuts finite however small a weight is
_ERROR_NODES = ((-1, 1 / 6), (0, 2 / 3), (1, 1 / 6))  # the Gauss-Hermite rule, in steps of √3 SDs
_KEPT_ROOM = 0.05  # the error leaves the means at least this share of their distance from an end of the support


@dataclass(frozen=True)
class OrderedProbit(Likelihood):
    """An outcome with ordered *levels*, which tell between which two cuts a latent variable fell.

    The latent variable is

        z = centre(mean) + spread * widening * e,

    and the outcome is ``support[k]`` if ``cuts[k - 1] < z <= cuts[k]``. So, if F is the distribution function of e,

        P(y <= support[k]) = F((cuts[k] - centre(mean)) / (spread * widening)).

    With a standard normal e this is the ordered probit model (McKelvey and Zavoina, 1975), but here F is learned. The
    other parts are set directly, so that over all rows z is about standard normal:

    - ``cuts[k]`` is the standard normal quantile of the share of the outcomes that have level k or less.
    - ``spread²`` is the share of the variance of the outcomes' normal scores that the means don't explain.
    - ``centre(mean)`` is the centre at which standard normal noise gives the outcome that mean.

    The learned noise and the widening would move the mean. So each row's masses are then tilted exponentially, by
    exp(tilt * h(y)) with h(y) = arcsinh((y - median) / scale), and the tilt is solved for so that the expectation of y
    is the projected mean. Moving the centre would do that too, but where the tails decide the mean it would carry the
    bulk of the distribution away from the outcomes.

    Attributes
    ----------
    support : ndarray of shape (levels,)
        The value of each level. If a level is a bin of several values, it is their mean, rounded if they are whole.
    tops : ndarray of shape (levels,)
        The greatest outcome that belongs to each level.
    cuts : ndarray of shape (levels - 1,)
    spread : float
    mean_limits : ndarray of shape (2,)
        What the means are clipped to, in the outcome's units.
    """

    support: Array
    tops: Array
    cuts: Array
    spread: float
    mean_limits: Array

    @classmethod
    def fit(cls, table: Observed, means: Means, shift: float, scale: float) -> OrderedProbit:
        """Set the levels, cuts and spread. The parameters are those of `fit_likelihood`."""
        y, weights, mean = table.y, weights_of(table), own_arm(means.arms, table)
        tops = _level_tops(y)
        levels = np.searchsorted(tops, y)
        counts = np.bincount(levels, weights, len(tops))
        # Averaging the distances below the top keeps a level of one value at exactly that value.
        support = tops - np.bincount(levels, weights * (tops[levels] - y), len(tops)) / np.where(counts, counts, 1)
        if are_whole(y):
            support = support.round()

        padded_counts = np.where(counts, counts, _EMPTY_LEVEL_COUNT)
        shares = np.maximum(padded_counts / padded_counts.sum(), _LEAST_LEVEL_SHARE)
        shares /= shares.sum()
        cumulative_shares = np.cumsum(shares)
        cuts = ndtri(cumulative_shares[:-1])

        covariance = np.cov(ndtri(cumulative_shares - shares / 2)[levels], mean, aweights=weights)
        explained_share = covariance[0, 1] ** 2 / covariance.diagonal().prod() if np.ptp(mean) > 1e-9 else 0
        spread = float(np.sqrt(max(1 - explained_share, _MIN_LATENT_VARIANCE)))
        limits = mean_limits(table, shift + scale * mean, (support[0], support[-1]))
        return cls(shift, scale, support, tops, cuts, spread, limits)

    @property
    def ends(self) -> tuple[float, float]:
        """The values of the lowest and the highest level."""
        return self.support[0], self.support[-1]

    def project(self, means: Array) -> Array:
        """Give standardised means in the outcome's units, clipped to `mean_limits`."""
        return (self.shift + self.scale * means).clip(*self.mean_limits)

    def bounds(self, table: Observed, means: Means) -> Array:
        """Give the interval of noise for each outcome's level, as `Likelihood.bounds` describes."""
        levels = np.searchsorted(self.tops, table.y)
        edges = np.r_[-_OUTERMOST_CUT, self.cuts, _OUTERMOST_CUT]
        centres = self._centres(self.project(own_arm(means.arms, table)))
        scales = self._latent_scales(own_arm(means.widening, table))
        return (np.column_stack([edges[levels], edges[levels + 1]]) - centres[:, None]) / scales[:, None]

    def effect(self, noises: Sequence[NoiseDistribution], means: Means, rho: float) -> UncertainDiscreteEffect:
        """Give the distribution of the effect, as `Likelihood.effect` describes.

        It must stay on its support, so the error in the mean effect moves the two arms' means apart or together, as far
        one way as the other. Where one of them would leave the support, the other takes the rest of the move.
        """
        projected, mean_effect = self.project(means.arms), self.mean_effect(means)
        low = self.support[0] + _KEPT_ROOM * (projected.min(axis=1) - self.support[0])
        high = self.support[-1] - _KEPT_ROOM * (self.support[-1] - projected.max(axis=1))
        step = np.minimum(self.scale * np.sqrt(3 * means.effect_variance), high - low - np.abs(mean_effect))
        unwidened = np.ones(len(means))
        cases = []
        for node, weight in _ERROR_NODES:
            half = (mean_effect + node * step) / 2
            middle = projected.mean(axis=1).clip(low + np.abs(half), high - np.abs(half))
            exact_treated = self._distribution(noises[1], 1, middle + half, unwidened)
            exact_control = self._distribution(noises[0], 0, middle - half, unwidened)
            cases.append((weight, exact_treated, exact_control))
        control, treated = self.outcomes(noises, means)
        return UncertainDiscreteEffect.mix(cases, rho, mean_effect, treated=treated, control=control)

    def _distribution(self, noise: NoiseDistribution, arm: int, mean: Array, widening: Array) -> Discrete:
        centres, scales = self._centres(mean)[:, None], self._latent_scales(widening)[:, None]
        cumulative = np.empty((len(mean), len(self.support)))
        for rows in blocks(len(mean), len(self.support)):
            below_cuts = noise[rows].cdf((self.cuts - centres[rows]) / scales[rows])
            cumulative[rows] = self._tilted(np.diff(below_cuts, prepend=0, append=1), mean[rows]).cumsum(axis=1)
        cumulative /= cumulative[:, -1:].copy()
        return Discrete(self.support, cumulative, binned=bool((self.support != self.tops).any()))

    def _latent_scales(self, widening: Array) -> Array:
        return np.minimum(self.spread * widening, WIDEST_LATENT)

    def _centres(self, mean: Array) -> Array:
        """Give the centres at which unwidened standard normal noise gives these means.

        The outcome rises by one gap of its support at each cut that z exceeds, so

            E[y] = support[0] + the sum over k of P(z > cuts[k]) * (support[k + 1] - support[k]).
        """
        return np.interp(mean, *self._centre_table)

    @cached_property
    def _centre_table(self) -> tuple[Array, Array]:
        centres = np.linspace(self.cuts[0] - _CENTRE_MARGIN, self.cuts[-1] + _CENTRE_MARGIN, _TABULATED_CENTRES)
        return self.support[0] + ndtr((centres[:, None] - self.cuts) / self.spread) @ np.diff(self.support), centres

    def _tilted(self, masses: Array, mean: Array) -> Array:
        """Multiply masses of shape (rows, levels) by exp(tilt * h), at the tilt that gives each row its mean."""
        median = self.support[np.searchsorted(self.cuts, 0)]
        statistic = np.arcsinh((self.support - median) / self.scale)
        places = (self.support - self.support[0]) / np.ptp(self.support)
        log_masses = np.log(np.maximum(masses, _LEAST_MASS))

        def tilted(rows: Array, tilts: Array) -> Array:
            exponents = log_masses[rows] + tilts * statistic
            weights = np.exp(np.maximum(exponents - exponents.max(axis=1, keepdims=True), LOWEST_EXPONENT))
            return weights / weights.sum(axis=1, keepdims=True)

        def log_odds(rows: Array, tilts: Array) -> tuple[Array, Array]:
            # The mean's place between the ends of the support. Its derivative is its covariance with the statistic.
            weights = tilted(rows, tilts)
            place = (weights @ places).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
            covariance = np.maximum(weights @ (places * statistic) - place * (weights @ statistic), _LEAST_MASS)
            return logit(place)[:, None], np.log(covariance / (place * (1 - place)))[:, None]

        targets = logit((mean - self.support[0]) / np.ptp(self.support))[:, None]
        return tilted(np.arange(len(mean)), invert(log_odds, targets, np.zeros((1, 1)), 1.0, _MEAN_TOLERANCE))


def are_whole(values: Array) -> bool:
    """Tell whether all the values are whole numbers."""
    return bool((values == values.round()).all())


def _level_tops(y: Array) -> Array:
    """Divide the outcomes into levels, and give the greatest value of each."""
    values, counts = np.unique(y, return_counts=True)
    is_whole = are_whole(values)
    # Whole numbers that fill most of their range look like counts, so those missing in between get levels too.
    fills_its_range = np.ptp(values) < min(MAX_LEVELS, 2 * len(values)) and (np.diff(values) == 1).any()
    if is_whole and fills_its_range:
        return np.arange(values[0], values[-1] + 1)
    if len(values) <= (MAX_LEVELS if is_whole else _BINS):
        return values
    return _binned_tops(y, values, counts)


def _binned_tops(y: Array, values: Array, counts: Array) -> Array:
    """Give a level to each value that would fill a bin alone and to each end, and cut the others at their quantiles."""
    frequent = np.flatnonzero(counts >= max(2, len(y) / _BINS))
    # A level also ends just below each frequent value, so that this value shares its own with no other.
    just_below = np.maximum(frequent - 1, 0)
    others = y[~np.isin(y, values[frequent])]
    probabilities = (1 - np.cos(np.linspace(0, np.pi, _BINS))) / 2  # closer together in the tails
    quantiles = np.quantile(others, probabilities, method="higher") if len(others) else ()
    return np.unique(np.r_[quantiles, values[frequent], values[just_below], values[[0, -2, -1]]])
