"""What AutoNoflite's cross-fitting says about its own training rows."""

from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.data.splitting import Folds
from noflite.distributions import Distribution
from noflite.models.auto.likelihoods import Likelihood
from noflite.models.auto.means import Means
from noflite.models.auto.noise import Noise
from noflite.models.auto.stacking import Stacking
from noflite.nuisance.crossfitting import HeldOutPredictions
from noflite.observed import Observed


@dataclass(frozen=True)
class OutOfFold(HeldOutPredictions):
    """Each training row's distributions, from base learners, stacking weights and noise networks not fitted to it.

    A row still has a slight, indirect say. The weights and the noise are fitted to other rows' out-of-fold errors,
    whose learners saw it. And some things are shared by all rows: which learners are fitted, the likelihood's scales or
    thresholds, the widening's constants, and the choice among the noise networks.

    Attributes
    ----------
    means : Means
    noise_parameters : ndarray of shape (rows, 2, parameters)
    noise : Noise
        It turns those parameters into distributions.
    likelihood : Likelihood
    """

    means: Means
    noise_parameters: Array
    noise: Noise
    likelihood: Likelihood

    def outcomes(self, rows: Array) -> tuple[Distribution, Distribution]:
        """Give the distributions of the control and the treated outcome of these training rows."""
        noises = self.noise.distributions(self.noise_parameters[rows].astype(float))
        return self.likelihood.outcomes(noises, self.means[rows])


def stack_out_of_fold(out_of_fold: Array, table: Observed, folds: Folds) -> tuple[Array, Array]:
    """Combine out-of-fold predictions as a new row's are combined, under weights fitted to the other folds.

    Parameters
    ----------
    out_of_fold : ndarray of shape (members, rows, 2)
    table : Observed
    folds : Folds

    Returns
    -------
    mean, disagreement : ndarray of shape (rows, 2)
        As `Stacking.predict` gives them.
    """
    parts = []
    for fold, held_out in enumerate(folds.held_out):
        training = folds.training(fold)
        stacking = Stacking.fit(out_of_fold[:, training], table[training])
        parts.append(np.array(stacking.predict(out_of_fold[:, np.newaxis, held_out])))
    mean, disagreement = folds.gather(parts, axis=1)
    return mean, disagreement
