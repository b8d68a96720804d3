"""What AutoNoflite's cross-fitting says about its own training rows."""

from dataclasses import dataclass, field

import numpy as np

from noflite.arrays import Array
from noflite.data.splitting import Folds
from noflite.distributions import Distribution
from noflite.models.auto.effects.stage import EffectStage
from noflite.models.auto.epistemic import EpistemicVariance
from noflite.models.auto.first_stage import FirstStage
from noflite.models.auto.likelihoods import Likelihood
from noflite.models.auto.means import Means
from noflite.models.auto.noise import Noise
from noflite.models.auto.stacking import Stacking
from noflite.nuisance.crossfitting import HeldOutPredictions
from noflite.observed import Observed
from noflite.training.parallel import spread
from noflite.training.threads import one_thread


def means_of(first: FirstStage, effect: tuple[Array, Array] | None, epistemic: EpistemicVariance | None) -> Means:
    """Join what the stages say about some rows.

    Parameters
    ----------
    first : FirstStage
    effect : tuple of ndarray, or None
        The effect stage's mean effects and their variances, if the model has that stage.
    epistemic : EpistemicVariance or None

    Returns
    -------
    Means
    """
    if epistemic is None:
        means = Means(first.arms, np.ones_like(first.arms), np.zeros(len(first.arms)))
    else:
        means = epistemic.means(first.arms, first.features, first.disagreement)
    if effect is None:
        return means
    mean, variance = effect
    if epistemic is not None:  # both arms may drift beyond the training rows
        variance = variance + 2 * epistemic.drift_variance(first.features)
    return Means(first.arms_with(mean), means.widening, variance)


@dataclass
class OutOfFold(HeldOutPredictions):
    """Each training row's distributions, from learners, weights, an effect stage and noise that weren't fitted to it.

    A row still has a slight, indirect say. The later stages are fitted to other rows' out-of-fold errors, whose
    learners saw it. And some things are shared by all rows: which learners are fitted, the likelihood's scales or
    thresholds, the widening's constants, and the choice among the noise networks.

    The effect stage is fitted to each fold only when these predictions are first asked for.

    Attributes
    ----------
    table : Observed
        The rows that were fitted, in random order, with their outcome standardised.
    first : FirstStage
        Of those rows, and then of any that the fit left out.
    noise_parameters : ndarray of shape (rows, 2, parameters)
        Likewise.
    positions : ndarray of int
        Where each of the table's rows is among those, in the order that the fit was given.
    folds : Folds
    effect_stage : EffectStage or None
        As fitted to all the rows. It predicts those that were left out.
    epistemic : EpistemicVariance or None
    noise : Noise
    likelihood : Likelihood
    seed : int
    """

    table: Observed
    first: FirstStage
    noise_parameters: Array
    positions: Array
    folds: Folds
    effect_stage: EffectStage | None
    epistemic: EpistemicVariance | None
    noise: Noise
    likelihood: Likelihood
    seed: int
    _means: Means | None = field(default=None, init=False)

    def prepare(self, workers: int) -> None:
        """Fit the effect stage to each fold, unless that is done."""
        if self._means is not None:
            return
        effect = None
        with one_thread():
            if self.effect_stage is not None:
                parts = spread(self._fold_effects, range(len(self.folds)), "Holding out the effect", workers=workers)
                left_out = self.effect_stage.predict(self.first[len(self.table) :])
                mean, variance = np.hstack([self.folds.gather(parts, axis=1), left_out])
                effect = mean, variance
            self._means = means_of(self.first, effect, self.epistemic)

    def outcomes(self, rows: Array) -> tuple[Distribution, Distribution]:
        """Give the distributions of the control and the treated outcome of these training rows."""
        self.prepare(workers=1)
        assert self._means is not None
        rows = self.positions[rows]
        noises = self.noise.distributions(self.noise_parameters[rows].astype(float))
        return self.likelihood.outcomes(noises, self._means[rows])

    def _fold_effects(self, fold: int) -> Array:
        training = self.folds.training(fold)
        stage, _ = EffectStage.fit(self.table[training], self.first[training], self.seed)
        return np.array(stage.predict(self.first[self.folds.held_out[fold]]))


def stack_out_of_fold(out_of_fold: Array, table: Observed, folds: Folds) -> list[Array]:
    """Combine out-of-fold predictions as a new row's are combined, under weights fitted to the other folds.

    Parameters
    ----------
    out_of_fold : ndarray of shape (members, rows, 2)
    table : Observed
    folds : Folds

    Returns
    -------
    list of ndarray
        What `Stacking.predict` gives.
    """
    parts = []
    for fold, held_out in enumerate(folds.held_out):
        training = folds.training(fold)
        stacking = Stacking.fit(out_of_fold[:, training], table[training])
        parts.append(stacking.predict(out_of_fold[:, np.newaxis, held_out]))
    return [folds.gather(by_fold) for by_fold in zip(*parts, strict=True)]
