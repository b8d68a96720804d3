"""The R-loss (Nie and Wager, 2021), which scores predicted mean effects on factual rows alone."""

import numpy as np
from sklearn.linear_model import RidgeCV

from noflite.arrays import Array
from noflite.data.features import Features
from noflite.data.ordering import arrange
from noflite.nuisance.crossfitting import cross_fit, default_folds
from noflite.nuisance.overlap import TreatmentAssignment
from noflite.observed import Observed


def r_loss(table: Observed, effects: Array) -> Array:
    """Give each row's (y - m(x) - (t - e(x)) tau(x))², whose mean is least where tau is the true mean effect.

    The outcome's mean m and the propensity e are cross-fitted on these rows. They don't depend on the model that
    predicted tau, so two models' losses on the same rows can be compared.

    Parameters
    ----------
    table : Observed
        Rows that the model never saw.
    effects : ndarray
        Their predicted mean effects, tau.

    Returns
    -------
    ndarray of shape (rows,)
        In the outcome's squared units.
    """
    table, order = arrange(table)
    treatment_residuals = table.t - TreatmentAssignment(table).held_out_propensity
    losses = (_outcome_residuals(table) - treatment_residuals * effects[order]) ** 2
    return losses[np.argsort(order)]


def _outcome_residuals(table: Observed) -> Array:
    """Held-out residuals of a ridge regression or of boosted trees, whichever leaves less."""
    from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import

    features = Features.fit(table.x).winsorised(table.x)
    models = RidgeCV(np.logspace(-1, 4, 11)), HistGradientBoostingRegressor(max_depth=3, random_state=0)

    def fit_and_predict(training: Array, held_out: Array) -> Array:
        rows = table[training]
        fits = [model.fit(features[training], rows.y, sample_weight=rows.weight) for model in models]
        return np.column_stack([fit.predict(features[held_out]) for fit in fits])

    folds = default_folds(table.t, np.random.default_rng(0), table.cluster)
    residuals = table.y[:, np.newaxis] - cross_fit(fit_and_predict, folds, "Scoring")
    return residuals[:, np.average(np.square(residuals), axis=0, weights=table.weight).argmin()]
