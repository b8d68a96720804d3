"""Likelihoods: how an outcome follows from its predicted mean and from noise.

AutoNoflite first predicts each row's *mean*, on the scale of the standardised outcome, and its *widening*, a factor of
at least 1 that allows for the error in that mean. It then learns the distribution of a *noise* e. A likelihood joins
the three. `Additive` suits a continuous outcome, and `OrderedProbit` one with point masses, such as a count, a rating
or a cost that is often 0.

Each works in both directions. For fitting the noise, ``bounds`` gives the interval that e must have been in to produce
an observed outcome. For predicting, ``distribution`` turns the distribution of e into that of the outcome.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from noflite.arrays import Array
from noflite.distributions import Discrete, Distribution, Normal, SplineDistribution
from noflite.models.auto.epistemic import arm_variances

# Whole numbers are taken as discrete if they have at most this many values, with this many rows for each on average.
_MAX_LEVELS = 256
_MIN_ROWS_PER_LEVEL = 3
# Any outcome is taken as discrete if one value has this share of the rows, and this many.
_POINT_MASS_SHARE = 0.05
_POINT_MASS_ROWS = 5

_BINS = 100  # for an outcome with too many values to give each a level
_EMPTY_LEVEL_COUNT = 0.5  # keeps a level that no row has possible
_MIN_LATENT_VARIANCE = 0.02
_OUTERMOST_CUT = 8.0  # stands for infinity, on the scale of a standard normal
_TABULATED_CENTRES = 400
_CENTRE_MARGIN = 3  # how far beyond the cuts the centres are tabulated
_TRUSTED_SHARE = 0.97  # of the way from the outcome's average to either end of its support


@dataclass(frozen=True)
class Additive:
    """A continuous outcome, which is its mean plus scaled noise.

    For a row in arm t,

        y = shift + scale * (mean + arm_scales[t] * widening * (e - E[e])).

    The noise is centred, so that the outcome's expectation is the predicted mean whatever distribution e has.

    Attributes
    ----------
    shift, scale : float
        The training outcomes' mean and standard deviation, which undo the standardisation.
    arm_scales : ndarray of shape (2,)
        The root mean square of each arm's standardised residuals, after division by the widening.
    """

    shift: float
    scale: float
    arm_scales: Array

    @classmethod
    def fit(cls, y: Array, t: Array, mean: Array, widening: Array) -> Additive:
        """Estimate the scales. The parameters are those of `fit_likelihood`."""
        residuals = ((y - y.mean()) / y.std() - mean) / widening
        return cls(float(y.mean()), float(y.std()), np.sqrt(arm_variances(t, residuals)))

    def bounds(self, y: Array, t: Array, mean: Array, widening: Array) -> Array:
        """Give the noise of each observed outcome, which is its scaled residual.

        Parameters
        ----------
        y, t, mean, widening : ndarray of shape (rows,)
            Each row's outcome and arm, and its mean and widening in that arm.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper bound, which are equal.
        """
        noise = ((y - self.shift) / self.scale - mean) / (self.arm_scales[t.astype(int)] * widening)
        return np.column_stack([noise, noise])

    def distribution(self, noise: Normal | SplineDistribution, arm: int, mean: Array, widening: Array) -> Distribution:
        """Give the outcome's distribution in one arm, by shifting and scaling that of the noise.

        Parameters
        ----------
        noise : Normal or SplineDistribution
            The distribution of e in that arm.
        arm : {0, 1}
        mean, widening : ndarray of shape (rows,)

        Returns
        -------
        Distribution
        """
        noise_scale = self.scale * self.arm_scales[arm] * widening
        return noise.rescaled(self.shift + self.scale * mean - noise_scale * noise.mean(), noise_scale)


@dataclass(frozen=True)
class OrderedProbit:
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

    Attributes
    ----------
    support : ndarray of shape (levels,)
        The value of each level. If a level is a bin of several values, it is their mean.
    tops : ndarray of shape (levels,)
        The greatest outcome that belongs to each level.
    cuts : ndarray of shape (levels - 1,)
    spread : float
    means, centres : ndarray of shape (points,)
        A table of the function centre(mean), which is interpolated, and constant beyond its ends.
    """

    support: Array
    tops: Array
    cuts: Array
    spread: float
    means: Array
    centres: Array

    @classmethod
    def fit(cls, y: Array, mean: Array) -> OrderedProbit:
        """Set the levels, cuts, spread and centres. The parameters are those of `fit_likelihood`."""
        tops = _level_tops(y)
        levels = np.searchsorted(tops, y)
        counts = np.bincount(levels, minlength=len(tops))
        # Averaging the distances below the top keeps a level of one value at exactly that value.
        support = tops - np.bincount(levels, tops[levels] - y, len(tops)) / np.maximum(counts, 1)

        padded_counts = np.maximum(counts, _EMPTY_LEVEL_COUNT)
        shares = padded_counts / padded_counts.sum()
        cumulative_shares = np.cumsum(shares)
        cuts = ndtri(cumulative_shares[:-1])

        normal_scores = ndtri(cumulative_shares - shares / 2)[levels]
        explained_share = np.corrcoef(normal_scores, mean)[0, 1] ** 2 if np.ptp(mean) > 1e-9 else 0
        spread = float(np.sqrt(max(1 - explained_share, _MIN_LATENT_VARIANCE)))

        means, centres = _tabulate_centres(y, support, cuts, spread)
        return cls(support, tops, cuts, spread, means, centres)

    def bounds(self, y: Array, t: Array, mean: Array, widening: Array) -> Array:
        """Give the interval of noise that produces each observed outcome's level.

        Parameters
        ----------
        y, t, mean, widening : ndarray of shape (rows,)
            Each row's outcome and arm, and its mean and widening in that arm. Both arms share the cuts and the spread,
            so `t` isn't used.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper bound.
        """
        levels = np.searchsorted(self.tops, y)
        edges = np.r_[-_OUTERMOST_CUT, self.cuts, _OUTERMOST_CUT]
        return self._noise_at(np.column_stack([edges[levels], edges[levels + 1]]), mean, widening)

    def distribution(self, noise: Normal | SplineDistribution, arm: int, mean: Array, widening: Array) -> Distribution:
        """Give the outcome's distribution in one arm, from the probability that the noise stays below each cut.

        Parameters
        ----------
        noise : Normal or SplineDistribution
            The distribution of e in that arm.
        arm : {0, 1}
            It isn't used.
        mean, widening : ndarray of shape (rows,)

        Returns
        -------
        Discrete
        """
        below_cuts = noise.cdf(self._noise_at(self.cuts, mean, widening))
        cumulative = np.column_stack([below_cuts, np.ones(len(mean))])
        cumulative = np.maximum.accumulate(cumulative, axis=1)  # so that rounding can't give a negative probability
        is_binned = bool((self.support != self.tops).any())
        return Discrete(self.support, cumulative, is_binned)

    def _noise_at(self, latent: Array, mean: Array, widening: Array) -> Array:
        """Solve for e, given values of z with shape (values,) or (rows, values)."""
        centre = np.interp(mean, self.means, self.centres)
        return (latent - centre[:, None]) / (self.spread * widening[:, None])


Likelihood = Additive | OrderedProbit


def fit_likelihood(y: Array, t: Array, mean: Array, widening: Array) -> Likelihood:
    """Choose the likelihood that suits the outcome, and fit it.

    Parameters
    ----------
    y : ndarray of shape (rows,)
        The outcomes, in their own units.
    t : ndarray of shape (rows,)
        The arms.
    mean, widening : ndarray of shape (rows,)
        Each row's out-of-fold mean, standardised, and its widening, both in its own arm.

    Returns
    -------
    Additive or OrderedProbit
        The ordered probit is for whole numbers that repeat, and for any outcome of which one value has a twentieth of
        the rows.
    """
    values, counts = np.unique(y, return_counts=True)
    has_few_whole_values = _are_whole(values) and len(values) <= min(_MAX_LEVELS, len(y) / _MIN_ROWS_PER_LEVEL)
    has_point_mass = counts.max() >= max(_POINT_MASS_ROWS, _POINT_MASS_SHARE * len(y))
    if has_few_whole_values or has_point_mass:
        return OrderedProbit.fit(y, mean)
    return Additive.fit(y, t, mean, widening)


def outcome_distributions(
    likelihood: Likelihood, noises: Sequence[Normal | SplineDistribution], means: Array, widening: Array
) -> tuple[Distribution, Distribution]:
    """Give the outcome's distribution in each arm.

    Parameters
    ----------
    likelihood : Additive or OrderedProbit
    noises : sequence of Normal or SplineDistribution
        The distribution of the noise in each arm, the control arm first.
    means, widening : ndarray of shape (rows, 2)

    Returns
    -------
    control, treated : Distribution
    """
    control, treated = (likelihood.distribution(noises[arm], arm, means[:, arm], widening[:, arm]) for arm in (0, 1))
    return control, treated


def _are_whole(values: Array) -> bool:
    return bool((values == values.round()).all())


def _level_tops(y: Array) -> Array:
    """Divide the outcomes into levels, and give the greatest value of each."""
    values, counts = np.unique(y, return_counts=True)
    are_whole = _are_whole(values)
    # Whole numbers that fill most of their range look like counts, so those missing in between get levels too.
    fills_its_range = np.ptp(values) < min(_MAX_LEVELS, 2 * len(values)) and (np.diff(values) == 1).any()
    if are_whole and fills_its_range:
        return np.arange(values[0], values[-1] + 1)
    if len(values) <= (_MAX_LEVELS if are_whole else _BINS):
        return values
    return _binned_tops(y, values, counts)


def _binned_tops(y: Array, values: Array, counts: Array) -> Array:
    """Give a level to each value that would fill a bin alone, and cut the other outcomes at their quantiles."""
    frequent = np.flatnonzero(counts >= max(2, len(y) / _BINS))
    # A level also ends just below each frequent value, so that this value shares its own with no other.
    just_below = np.maximum(frequent - 1, 0)
    others = y[~np.isin(y, values[frequent])]
    probabilities = (1 - np.cos(np.linspace(0, np.pi, _BINS))) / 2  # closer together in the tails
    quantiles = np.quantile(others, probabilities, method="higher") if len(others) else ()
    return np.unique(np.r_[quantiles, values[frequent], values[just_below]])


def _tabulate_centres(y: Array, support: Array, cuts: Array, spread: float) -> tuple[Array, Array]:
    """Give the standardised means that a range of centres produce under standard normal noise, and those centres.

    The outcome rises by one gap of its support at each cut that z exceeds, so

        E[y] = support[0] + the sum over k of P(z > cuts[k]) * (support[k + 1] - support[k]).
    """
    centres = np.linspace(cuts[0] - _CENTRE_MARGIN, cuts[-1] + _CENTRE_MARGIN, _TABULATED_CENTRES)
    exceeds_cut = ndtr((centres[:, None] - cuts) / spread)
    means = (support[0] + exceeds_cut @ np.diff(support) - y.mean()) / y.std()
    # A least-squares mean can lie near or past an end of the support, which would make that end certain.
    lowest, highest = (support[[0, -1]] - y.mean()) / y.std()
    is_trusted = (means > _TRUSTED_SHARE * lowest) & (means < _TRUSTED_SHARE * highest)
    return means[is_trusted], centres[is_trusted]
