"""Which rows the training data can't speak for. It is kept as a few summaries, never as the rows themselves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from noflite.arrays import Array, Matrix
from noflite.features import Features
from noflite.observed import Observed

ODDS_RATIO = 20.0
_MARGIN = 0.1
_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Overlap:
    features: Features
    propensity: Array
    """A logistic regression on each feature and its size, the arms weighted alike: intercept, then coefficients."""
    box: Array
    whitening: Array
    farthest: float

    @classmethod
    def fit(cls, table: Observed) -> Overlap:
        features = Features.of(table, 0)
        x = features(table.x)
        some = np.argsort(table.t, kind="stable")[:: -(-len(x) // _MOST_ROWS)]
        some = np.union1d(some, [table.t.argmin(), table.t.argmax()])
        model = LogisticRegression(C=0.1, class_weight="balanced", max_iter=1000).fit(_bent(x[some]), table.t[some])
        variances, axes = np.linalg.eigh(x.T @ x / len(x))
        whitening = axes / np.sqrt(variances.clip(0) + 0.01)
        farthest = float(np.quantile(np.square(x @ whitening).sum(axis=1), 0.999))
        box = np.array([x.min(axis=0), x.max(axis=0)])
        return cls(features, np.r_[model.intercept_, model.coef_[0]], box, whitening, 1.25 * farthest)

    def outside(self, covariates: Matrix) -> Array:
        """Rows 20 times as typical of one arm as of the other, beyond a column's range, or an odd mix of values."""
        x, margin = self.features(covariates), _MARGIN * np.ptp(self.box, axis=0) + 1e-9
        one_sided = np.abs(self.propensity[0] + _bent(x) @ self.propensity[1:]) > np.log(ODDS_RATIO)
        beyond = ((x < self.box[0] - margin) | (x > self.box[1] + margin)).any(axis=1)
        return one_sided | beyond | (np.square(x @ self.whitening).sum(axis=1) > self.farthest)


def _bent(x: Array) -> Array:
    return np.hstack([x, np.abs(x)])
