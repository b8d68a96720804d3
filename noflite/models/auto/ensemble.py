"""AutoNoflite's ensemble: every base learner, fitted to every fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.data.features import Screen
from noflite.data.splitting import Folds
from noflite.errors import Diverged, InputError
from noflite.models.auto.learners.base import Learner, Options
from noflite.models.auto.stacking import Stacking
from noflite.observed import Observed

ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Ensemble:
    """Fitted base learners, each of which predicts the standardised outcome's mean in both arms.

    Attributes
    ----------
    screens : list of Screen
        For each fold, the columns of a wide table that are added to the features.
    learners : list of list of Learner
        By learner, and then by fold.
    member_names : list of str
        The ingredient that each member belongs to, in the order of the predictions.
    limits : tuple of float
        What predictions are clipped to: the training outcomes' range, widened on each side by twice itself.
    """

    screens: list[Screen]
    learners: list[list[Learner]]
    member_names: list[str]
    limits: tuple[float, float]

    def predict(self, features: Array, x: Matrix) -> Array:
        """Predict with every member as fitted to every fold.

        Parameters
        ----------
        features : ndarray of shape (rows, features)
        x : ndarray or sparse array of shape (rows, columns)
            The same rows' covariates, from which the screened columns are taken.

        Returns
        -------
        ndarray of shape (members, folds, rows, 2)
        """
        return np.stack([self._predict_with(fold, features, x) for fold in range(len(self.screens))], axis=1)

    def predict_out_of_fold(self, features: Array, x: Matrix, folds: Folds) -> Array:
        """Predict each training row with the fits that never saw it, as an array of shape (members, rows, 2)."""
        parts = []
        for fold, rows in enumerate(folds.held_out):
            blocks = (rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE))
            parts.append(np.concatenate([self._predict_with(fold, features[own], x[own]) for own in blocks], axis=1))
        return folds.gather(parts, axis=1)

    def _predict_with(self, fold: int, features: Array, x: Matrix) -> Array:
        inputs = self.screens[fold].joined(features, x)
        parts = [_checked_prediction(fits[fold], x if fits[fold].reads_columns else inputs) for fits in self.learners]
        return np.concatenate(parts).clip(*self.limits)


def _checked_prediction(learner: Learner, inputs: Matrix) -> Array:
    means = learner.predict(inputs)
    if means.shape[1:] != (inputs.shape[0], 2):
        raise InputError(f"The learner {learner.name!r} must predict (members, rows, 2), not {means.shape}.")
    return means


def fit_ensemble(
    learners: Sequence[type[Learner]], table: Observed, features: Array, folds: Folds, options: Options
) -> tuple[Ensemble, Array]:
    """Cross-fit base learners.

    Parameters
    ----------
    learners : sequence of Learner classes
        They are fitted in this order.
    table : Observed
        Its rows must be in random order, and its outcome standardised.
    features : ndarray of shape (rows, features)
    folds : Folds
    options : Options

    Returns
    -------
    ensemble : Ensemble
    out_of_fold : ndarray of shape (members, rows, 2)
        Each member's prediction for each row, from the fit that never saw it.

    Raises
    ------
    InputError
        If ``options.without`` leaves no learner.
    Diverged
        If every member diverged.
    """
    if len({learner.name for learner in learners}) < len(learners):
        raise InputError("Each base learner needs a name of its own.")
    learners = [learner for learner in learners if not set(learner.ingredients()) <= set(options.without)]
    if not learners:
        raise InputError("without leaves out every base learner.")

    screens, on_columns, on_features = [], [], []
    for fold in range(len(folds)):
        rows = folds.training(fold)
        training = table[rows]
        screens.append(Screen.fit(training))
        on_columns.append(training)
        on_features.append(replace(training, x=screens[-1].joined(features[rows], training.x)))
    low, high = table.y.min(), table.y.max()
    limits = (3 * low - 2 * high, 3 * high - 2 * low)  # low - 2 (high - low), and likewise above

    fitted: list[list[Learner]] = []
    names: list[str] = []
    out_of_fold = np.empty((0, len(table), 2))
    for learner in learners:
        weights = Stacking.fit(out_of_fold, table).weights_by_name(names) if names else {}
        training_sets = on_columns if learner.reads_columns else on_features
        if learner.is_worth_fitting(weights) and (fits := learner.fit_folds(training_sets, options)):
            predictions = Ensemble(screens, [fits], [], limits).predict_out_of_fold(features, table.x, folds)
            if np.isnan(predictions).any():
                raise Diverged(f"The learner {learner.name!r} predicted NaN.")
            fitted.append(fits)
            names += fits[0].member_names(len(predictions))
            out_of_fold = np.concatenate([out_of_fold, predictions])
    if not fitted:
        raise Diverged("Every member of the ensemble diverged, or was skipped for this table.")
    return Ensemble(screens, fitted, names, limits), out_of_fold
