"""How far to believe each estimate of the effect: Bayesian weights under the R-loss, and the average effect."""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from noflite.arrays import Array
from noflite.models.auto.effects.residuals import Residuals

# The prior odds of the ensemble's effect are its SD, in units of the noise's, over this, to this power.
_LARGE_VARIATION = 0.2
_STEEPNESS = 3.0
_ENSEMBLE_SHARES = np.linspace(0, 1, 21)
_BETWEEN = 0.3  # the prior weight of all the shares between 0 and 1, relative to the geometric mean of those two
# How the rest is divided between the plain and the robust estimate, with the prior probability. A treatment that
# multiplies the outcome moves the mean further than the bulk, so the robust estimate may also be scaled up.
_DIVISIONS = {(1.0, 0.0): 0.3, (0.5, 0.5): 0.2, (0.0, 1.0): 0.35, (0.0, 1.5): 0.15}

_MULTIPLIES = 0.15  # the prior probability that the treatment multiplies the outcome
_PROPORTIONALITIES = {0.5: 0.2, 1.0: 0.4, 1.5: 0.25, 2.5: 0.15}  # and then, the weight of the proportional estimate
_SPREAD_CHANGES = np.array([0.5, 1.0, 2.0, 4.0])  # and the log of its factor on the spread, over the effect in SDs
_CAPPED_LEVEL = 0.99
_FACTOR_SD = 0.5

_LEVEL_SCALES = {0.25: 0.5, 1.0: 0.3, 100.0: 0.2}  # the average effect's prior SD, in units of the noise's


def trust_in_ensemble(relative_sd: float) -> float:
    """Give the prior probability of the ensemble's effect, from how much it varies beside the noise."""
    return float(expit(_STEEPNESS * np.log(relative_sd / _LARGE_VARIATION + 1e-9)))


def chance_of_multiplying(residuals: Residuals, effect: Array) -> float:
    """Give the probability that the treatment multiplies the outcome, and doesn't add to it.

    The means of the noisiest rows can hardly tell the two apart, though those rows would then gain most. But a
    treatment that multiplies also changes the noise's spread, and that is far easier to see.

    Parameters
    ----------
    residuals : Residuals
    effect : ndarray of shape (rows,)
        The mean effects so far.

    Returns
    -------
    float
    """
    noise = residuals.plain_noise(effect)
    sizes = np.minimum(np.abs(noise), np.quantile(np.abs(noise), _CAPPED_LEVEL)) + 1e-12
    # Multiplied by the intercept's column, a size is on the scale on which `treatment` is.
    intercept = residuals.adjusters[:, 0]
    change, variance = residuals.slope((sizes / np.average(sizes, weights=residuals.weight) - 1) * intercept)
    effect_in_sds = residuals.average(effect * intercept) / np.sqrt(residuals.average(noise**2) + 1e-12)
    expected = _SPREAD_CHANGES * effect_in_sds
    variances = variance + (expected / 3) ** 2
    log_likelihoods = -((change - expected) ** 2 / variances + np.log(variances)) / 2
    log_bayes_factor = logsumexp(log_likelihoods, b=1 / len(expected)) + (change**2 / variance + np.log(variance)) / 2
    return float(expit(logit(_MULTIPLIES) + log_bayes_factor))


def weigh(
    residuals: Residuals, candidates: Array, start: Array, trust: float, multiplies: float
) -> tuple[Array, Array]:
    """Give the posterior of the candidates' weights under the R-loss, on a grid.

    Parameters
    ----------
    residuals : Residuals
    candidates : ndarray of shape (rows, candidates)
        Centred and held out: the plain sparse estimate, perhaps the robust one, the proportional one, the ensemble's.
    start : ndarray of shape (rows,)
        A first estimate of the mean effects.
    trust, multiplies : float
        The prior probabilities of the ensemble's estimate and of the proportional one.

    Returns
    -------
    mean : ndarray of shape (candidates,)
    covariance : ndarray of shape (candidates, candidates)
    """
    share_priors = np.full(len(_ENSEMBLE_SHARES), _BETWEEN * np.sqrt(trust * (1 - trust)) / len(_ENSEMBLE_SHARES))
    share_priors[[0, -1]] += [1 - trust, trust]
    divisions = _DIVISIONS if candidates.shape[1] > 3 else {(1.0,): 1.0}
    proportionalities = {0.0: 1 - multiplies} | {key: multiplies * chance for key, chance in _PROPORTIONALITIES.items()}
    points, priors = [], []
    for (parts, chance), (proportionality, other_chance) in product(divisions.items(), proportionalities.items()):
        points.append(np.column_stack([np.outer(1 - _ENSEMBLE_SHARES, [*parts, proportionality]), _ENSEMBLE_SHARES]))
        priors.append(chance * other_chance * share_priors)
    grid = np.vstack(points)

    noise = residuals.plain_noise(start)
    response = noise + residuals.treatment * start
    moments = residuals.scores(response) @ candidates
    gram = (candidates.T * residuals.information) @ candidates
    # The noise may be louder just where the candidates differ.
    dispersion = (residuals.dispersion(noise) + residuals.dispersion(noise, candidates[:, -1] - candidates[:, 0])) / 2
    log_likelihoods = (grid @ moments - np.einsum("gc,gc->g", grid @ gram, grid) / 2) / dispersion
    posterior = softmax(log_likelihoods + np.log(np.concatenate(priors) + 1e-300))
    mean = posterior @ grid
    return mean, ((grid - mean).T * posterior) @ (grid - mean)


def factor_on_proportional(residuals: Residuals, effect: Array, proportional: Array, scale: Array) -> float:
    """Give the factor on the effect's proportional part that reconciles the effect with the plain average.

    The weighted R-loss hardly sees the noisiest rows, where that part is largest, so a wrong shape would go unchecked.
    The unweighted regression does see them. The factor has a normal prior about 1, which that regression updates.

    Parameters
    ----------
    residuals : Residuals
    effect, proportional : ndarray of shape (rows,)
        The mean effects, and the centred part of them that is in proportion to the noise.
    scale : ndarray of shape (rows,)
        The noise's relative size.

    Returns
    -------
    float
    """
    noise, unweighting = residuals.plain_noise(effect), scale**2
    score = residuals.scores(unweighting) @ noise
    variance = residuals.dispersion(noise, unweighting) * (residuals.information @ unweighting**2)
    sensitivity = (residuals.information * unweighting) @ proportional
    return max(float(1 + score * sensitivity / (sensitivity**2 + variance / _FACTOR_SD**2)), 0.0)


def average_effect(residuals: Residuals, effect: Array, unit: float) -> tuple[float, float]:
    """Give the posterior mean and variance of the average effect, from these effects and the noise's size, `unit`.

    Its prior is a heavy-tailed mixture about 0, which matters only in a study too small to tell.
    """
    step, variance = residuals.slope(residuals.plain_noise(effect))
    estimate = residuals.average(effect) + step
    totals = (unit * np.array(list(_LEVEL_SCALES))) ** 2 + variance
    posterior = softmax(np.log(list(_LEVEL_SCALES.values())) - (estimate**2 / totals + np.log(totals)) / 2)
    kept = 1 - variance / totals
    mean = posterior @ kept * estimate
    return float(mean), float(posterior @ (kept * variance + (kept * estimate - mean) ** 2))
