"""The effect stage: an average effect, plus as much of each estimate of its variation as the data bear out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.models.auto.effects.modifiers import Modifiers
from noflite.models.auto.effects.noise_scale import NoiseScale
from noflite.models.auto.effects.residuals import Residuals
from noflite.models.auto.effects.sparse import Search, SparseEffect
from noflite.models.auto.effects.weighing import (
    average_effect,
    chance_of_multiplying,
    factor_on_proportional,
    trust_in_ensemble,
    weigh,
)
from noflite.models.auto.ensemble import ROWS_AT_ONCE
from noflite.models.auto.first_stage import FirstStage
from noflite.models.auto.weighting import effective_rows, weights_of
from noflite.observed import Observed

_SEARCHED_ROWS = 20_000
_SEARCHED_CELLS = 2_000_000
_LEAST_NOISE = 1e-3  # in SDs of the outcome, which keeps the priors from vanishing where there is no noise
_POINT_MASS = 0.15  # the share of each arm that makes a value a point mass
_ROBUST_GAIN = 0.95  # the robust estimate is made only if its noise has under this share of the plain one's variance
_CHANCE_PARAMETERS = 20.0  # by chance alone, the ensemble's effect varies as one with this many parameters would


@dataclass(frozen=True)
class EffectStage:
    """Each row's mean effect, and its epistemic variance.

    The effect is ``level + weights @ (candidates(x) - centres)``. The candidates are one or two sparse estimates, an
    effect in proportion to the noise's scale, and last the ensemble's own. Where the residuals can't speak, for want of
    overlap, it moves towards the ensemble's as far as that is trusted a priori.

    Attributes
    ----------
    modifiers : Modifiers
    level, level_variance : float
        The average effect, with rows weighted by how much they say about it.
    sparse : list of SparseEffect
    proportion : float
        The proportional candidate is this times the row's noise scale.
    centres, weights : ndarray of shape (candidates,)
    weight_covariance : ndarray of shape (candidates, candidates)
    trust : float
        The prior probability that the ensemble's effect is right as it is.
    trust_outside : float
        The share of the ensemble's effect in that of a row far outside the overlap.
    noise_scale : NoiseScale
    noise_variance : float
        That of a row whose scale is 1.
    rows : float
        The effective number of training rows.
    few_rows : float
        A row counts as half outside the overlap if rows * e (1 - e) is this.
    disagreement_factor, parameters : float
        The ensemble's effect is taken to be off by that multiple of its fits' variance. Any effect is also taken to be
        as unsure as one with this many more parameters, fitted to each arm's nearby rows.
    """

    modifiers: Modifiers
    level: float
    level_variance: float
    sparse: list[SparseEffect]
    proportion: float
    centres: Array
    weights: Array
    weight_covariance: Array
    trust: float
    trust_outside: float
    noise_scale: NoiseScale
    noise_variance: float
    rows: float
    few_rows: float = 20.0
    disagreement_factor: float = 0.8
    parameters: float = 0.3

    @classmethod
    def fit(cls, table: Observed, first: FirstStage, seed: int) -> tuple[EffectStage, tuple[Array, Array]]:
        """Estimate the effect from out-of-fold predictions.

        Parameters
        ----------
        table : Observed
            Its rows must be in random order, and its outcome standardised. A propensity that it gives is used.
        first : FirstStage
            Of the same rows, from fits that never saw them.
        seed : int

        Returns
        -------
        stage : EffectStage
        effects : tuple of ndarray
            As `predict` gives them, for the training rows. Each row's own say in the sparse estimates is taken out, to
            first order. The variances leave out those of the candidates themselves.
        """
        weights = weights_of(table)
        modifiers = Modifiers.fit(first, float(np.average(table.t, weights=weights)))
        inputs, ranks = modifiers(first)
        propensity = first.propensity if table.propensity is None else table.propensity
        mean = first.mean_outcome(propensity)
        start = _first_estimate(table.y - mean, table.t - propensity, first.effect, weights)
        noise = table.y - mean - (table.t - propensity) * start
        unit = max(float(np.sqrt(np.average(noise**2, weights=weights))), _LEAST_NOISE)
        noise_scale, scale = NoiseScale.fit(noise, inputs, ranks)
        residuals = Residuals.of(table, mean, propensity, scale, inputs, ranks)

        rows = effective_rows(table, noise)
        sparse, variations = _fit_sparse(residuals, inputs, ranks, start, unit, _may_shift(table), seed)
        proportion = residuals.average(start) / residuals.average(scale)
        candidates = np.column_stack([*variations, proportion * scale, first.effect])
        centres = residuals.average(candidates)
        centred = candidates - centres

        relative_sd = _relative_sd(first.effect / unit, rows * np.average((table.t - propensity) ** 2, weights=weights))
        trust = trust_in_ensemble(relative_sd * _agreement(first) ** 2)
        multiplies = chance_of_multiplying(residuals, residuals.average(start) + variations[-1])
        mix, mix_covariance = weigh(residuals, centred, start, trust, multiplies)
        effect = residuals.average(start) + centred @ mix
        effect += residuals.slope(residuals.plain_noise(effect))[0]
        mix[-2] *= factor_on_proportional(residuals, effect, mix[-2] * centred[:, -2], scale)
        level, level_variance = average_effect(residuals, residuals.average(start) + centred @ mix, unit)
        stage = cls(
            modifiers=modifiers,
            level=level,
            level_variance=level_variance,
            sparse=sparse,
            proportion=float(proportion),
            centres=centres,
            weights=mix,
            weight_covariance=mix_covariance,
            trust=trust,
            # Outside the overlap the members are bound to disagree, and their mean is then the best guess.
            trust_outside=trust_in_ensemble(relative_sd / 2),
            noise_scale=noise_scale,
            noise_variance=float(np.average((noise / scale) ** 2, weights=weights)),
            rows=rows,
        )
        return stage, stage._combine(first, candidates, np.zeros_like(candidates), scale)

    def predict(self, first: FirstStage) -> tuple[Array, Array]:
        """Give each row's mean effect and its variance, on the scale of the standardised outcome."""
        inputs, ranks = self.modifiers(first)
        parts = [_predict_sparse(estimate, inputs, ranks) for estimate in self.sparse]
        scale = self.noise_scale(inputs, ranks)
        parts.append((self.proportion * scale, self.level_variance * (scale - 1) ** 2))
        parts.append((first.effect, self.disagreement_factor * first.effect_disagreement))
        candidates, variances = np.transpose(parts, (1, 2, 0))
        return self._combine(first, candidates, variances, scale)

    def _combine(self, first: FirstStage, candidates: Array, variances: Array, scale: Array) -> tuple[Array, Array]:
        """Mix the candidates' effects and their variances, both of shape (rows, candidates), for this noise `scale`."""
        centred = candidates - self.centres
        chances = np.column_stack([1 - first.propensity, first.propensity])
        outside = self.trust_outside / (1 + (self.rows * chances.prod(axis=1) / self.few_rows) ** 2)
        weights = np.outer(1 - outside, self.weights)
        weights[:, -1] += outside

        variance = self.level_variance + (weights * variances).sum(axis=1)
        variance += np.einsum("rc,rc->r", centred @ self.weight_covariance, centred)
        variance += self.parameters * self.noise_variance * scale**2 * (1 / (self.rows * chances + 1)).sum(axis=1)
        variation = (weights * centred).sum(axis=1)
        # The terms may miss a shape that the ensemble found, though the data couldn't tell which is right.
        variance += self.trust * (variation - centred[:, -1]) ** 2 / 2
        return self.level + variation, variance


def _first_estimate(outcome: Array, treatment: Array, effect: Array, weights: Array) -> Array:
    """Fit a constant plus a share of the ensemble's effect to the two residuals, by least squares."""
    information = weights * treatment**2
    centred = effect - information @ effect / information.sum()
    scores = weights * treatment * outcome
    share = np.clip(scores @ centred / (information @ centred**2 + 1e-12), 0, 1)
    return scores.sum() / information.sum() + share * centred


def _may_shift(table: Observed) -> bool:
    """Tell whether the treatment might shift all outcomes. It doesn't if both arms often have one value, such as 0."""
    values, codes = np.unique(table.y, return_inverse=True)
    shares = [np.bincount(codes[arm], minlength=len(values)) / arm.sum() for arm in (~table.t, table.t)]
    return bool(np.minimum(*shares).max() < _POINT_MASS)


def _fit_sparse(
    residuals: Residuals, inputs: Array, ranks: Array, start: Array, unit: float, may_shift: bool, seed: int
) -> tuple[list[SparseEffect], list[Array]]:
    """Fit the plain sparse estimate, and the robust one if the noise's tails warrant it.

    Each comes with its prediction for every row, from which that row is left out. A long table's first rows are fitted.
    """
    count = min(_SEARCHED_ROWS, _SEARCHED_CELLS // inputs.shape[1])
    searched, start = residuals[:count], start[:count]
    rng = np.random.default_rng(seed)
    search = Search(searched, inputs[:count], ranks[:count], unit)
    fits = [search.fit(searched.plain_noise, start, rng)]
    # The robust fit hardly leaves its start in the noisiest rows, so it starts from the cautious plain one.
    start = searched.average(start) + fits[0].effect.predict(inputs[:count], ranks[:count])[0]
    if may_shift:
        plain, robust = (searched.dispersion(noise(start)) for noise in (searched.plain_noise, searched.robust_noise))
        if robust < _ROBUST_GAIN * plain:
            fits.append(search.fit(searched.robust_noise, start, rng))
    variations = [np.r_[fit.left_out, _predict_sparse(fit.effect, inputs[count:], ranks[count:])[0]] for fit in fits]
    return [fit.effect for fit in fits], variations


def _predict_sparse(estimate: SparseEffect, inputs: Array, ranks: Array) -> tuple[Array, Array]:
    mean, variance = np.empty((2, len(inputs)))
    for start in range(0, len(inputs), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        mean[rows], variance[rows] = estimate.predict(inputs[rows], ranks[rows])
    return mean, variance


def _relative_sd(effect: Array, information: float) -> float:
    """Give the SD of an effect in units of the noise's, shrunk as far as chance could explain it in such a study."""
    variance = float(effect.var())
    return variance / float(np.sqrt(variance + _CHANCE_PARAMETERS / information))


def _agreement(first: FirstStage) -> float:
    """Give the share of the variance of the members' effects, over rows and members, that they agree on."""
    variance = first.effect.var()
    return float(variance / (variance + first.effect_disagreement.mean() + 1e-12))
