"""Choosing the likelihood, and so the outcome's support, from the training rows."""

import numpy as np
from scipy import stats

from noflite.arrays import Array
from noflite.models.auto.likelihoods import Additive, Likelihood, Transformed
from noflite.models.auto.means import Means
from noflite.models.auto.ordered_probit import MAX_LEVELS, OrderedProbit, are_whole
from noflite.models.auto.weighting import own_arm, weights_of
from noflite.observed import Observed, sample_rows

_MIN_ROWS_PER_LEVEL = 3
_POINT_MASS_SHARE = 0.05
_POINT_MASS_ROWS = 5
_MOST_DISTINCT_COUNTS = 0.75  # as a share of the rows. With more, whole numbers are amounts that were rounded
_CEILINGS = (1.0, 100.0)  # of proportions and of percentages
_KNEE_LEVELS = (0.5, 1.0)  # the quantiles of the outcome at which the softplus may turn from exponential to linear
_ROWS_TO_CHOOSE = 5000
_TIE = 0.02  # log-likelihoods a row that differ by less are taken as equal
_CROWDING_GAP = 0.5  # outcomes crowd against an end if they come within this many SDs of their residuals
_MOST_LEAKED = 0.01  # the share of the additive likelihood's mass that may lie outside a plausible support
_LEAST_LEAKED_ROWS = 8
_RESIDUAL_LEVELS = (np.arange(200) + 0.5) / 200


def fit_likelihood(table: Observed, means: Means, shift: float, scale: float) -> Likelihood:
    """Choose the likelihood that suits the outcome, and fit it.

    Parameters
    ----------
    table : Observed
        With the outcome in its own units.
    means : Means
        The same rows' out-of-fold means.
    shift, scale : float
        What the outcome was standardised by.

    Returns
    -------
    Likelihood
        `OrderedProbit` if the outcome has point masses. `Transformed` if it comes within one SD of 0, 1 or 100 without
        passing it, and the residuals show that end to be more than chance. Otherwise `Additive`.
    """
    sign = -1 if table.y.max() <= 0 else 1  # a cost is negated to make higher better, and then has the mirrored support
    if _has_point_masses(sign * table.y):
        return OrderedProbit.fit(table, means, shift, scale)
    if links := [(link, sign * unit) for link, unit in _plausible_links(sign * table.y)]:
        rows = sample_rows(len(table), _ROWS_TO_CHOOSE)
        if link := _choose_link(links, table[rows], means[rows], shift, scale):
            fitted = Transformed.fit(table, means, shift, scale, *link)
            # An outcome at an end of the support has no density, so it needs a point mass.
            return OrderedProbit.fit(table, means, shift, scale) if np.isin(fitted.ends, table.y).any() else fitted
    return Additive.fit(table, means, shift, scale)


def _has_point_masses(y: Array) -> bool:
    values, counts = np.unique(y, return_counts=True)
    if counts.max() >= max(_POINT_MASS_ROWS, _POINT_MASS_SHARE * len(y)):
        return True
    if (values[0] == 0 and counts[0] > 1) or (values[0] >= 0 and values[-1] in _CEILINGS and counts[-1] > 1):
        return True
    has_few_values = len(values) <= min(MAX_LEVELS, len(y) / _MIN_ROWS_PER_LEVEL)
    are_counts = _is_near_zero(y) and len(values) <= _MOST_DISTINCT_COUNTS * len(y)
    return are_whole(values) and (has_few_values or are_counts)


def _is_near_zero(y: Array) -> bool:
    return bool(0 <= y.min() < y.std())


def _plausible_links(y: Array) -> list[tuple[str, float]]:
    """List the links, each with its unit, whose support holds the outcomes and has an end near them."""
    links = [("logistic", top) for top in _CEILINGS if y.min() >= 0 and 0 <= top - y.max() < y.std()]
    if _is_near_zero(y):
        links += [("softplus", float(knee)) for knee in np.quantile(y[y > 0], _KNEE_LEVELS)]
    return links


def _choose_link(
    links: list[tuple[str, float]], table: Observed, means: Means, shift: float, scale: float
) -> tuple[str, float] | None:
    """Take the narrowest support that the residuals bear out. None stands for the whole line.

    A link must explain them better than additive noise does, or as well if the outcomes crowd against its end. It is
    also taken if additive noise would often have passed that end.
    """
    fits = [Transformed.fit(table, means, shift, scale, *link) for link in links]
    # The flow starts from normal noise, so among links with one support the best has the most normal residuals.
    fits.sort(key=lambda fit: (fit.ends[1] - fit.ends[0], -_normal_log_likelihood(fit, table, means)))
    additive = Additive.fit(table, means, shift, scale)
    scores = [_log_likelihood(fit, table, means) for fit in fits]
    additive_score = _log_likelihood(additive, table, means)
    mean = additive.project(own_arm(means.arms, table))
    for fit, score in zip(fits, scores, strict=True):
        if score < max(scores) - _TIE:
            continue
        required = additive_score - _TIE if _crowds(table.y, mean, fit.ends) else additive_score + _TIE
        if score >= required or _leaks(table.y, mean, fit.ends):
            return fit.link, fit.unit
    return None


def _normal_log_likelihood(likelihood: Transformed, table: Observed, means: Means) -> float:
    """Give the mean log-likelihood under normal noise, but for a constant, as the noise has a variance of 1."""
    return float(np.average(likelihood.log_slopes(table, means), weights=weights_of(table)))


def _log_likelihood(likelihood: Additive | Transformed, table: Observed, means: Means) -> float:
    """Give the mean log-likelihood if the noise may have any one shape, by a spacing estimate of its entropy."""
    noise = likelihood.bounds(table, means)[:, 0]
    with np.errstate(divide="ignore"):
        entropy = stats.differential_entropy(noise, method="vasicek")
    return float(likelihood.log_slopes(table, means).mean() - entropy)


def _thirds(mean: Array) -> list[Array]:
    """Divide the rows into three groups, from the lowest means to the highest."""
    return np.array_split(np.argsort(mean), 3)


def _crowds(y: Array, mean: Array, ends: tuple[float, float]) -> bool:
    """Tell whether an outcome is close to an end, by the measure of the noise in the rows whose means are nearest."""
    lowest, _, highest = (_CROWDING_GAP * (y - mean)[rows].std() for rows in _thirds(mean))
    return bool(y.min() - ends[0] < lowest or ends[1] - y.max() < highest)


def _leaks(y: Array, mean: Array, ends: tuple[float, float]) -> bool:
    """Tell whether additive noise would have put so many outcomes beyond these ends that their absence is no accident.

    Each row is given the residuals of the third of the rows whose means are most like its own.
    """
    leaked = 0.0
    for rows in _thirds(mean):
        outcomes = mean[rows, None] + np.quantile(y[rows] - mean[rows], _RESIDUAL_LEVELS)
        leaked += ((outcomes < ends[0]) | (outcomes > ends[1])).mean(axis=1).sum()
    return leaked > max(_LEAST_LEAKED_ROWS, _MOST_LEAKED * len(y))
