"""Ridge regression (Hoerl and Kennard, 1970) on every column, with an effect that is the same for all rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from noflite.arrays import Array, Matrix
from noflite.data.scaling import LinearInputs
from noflite.models.auto.learners.base import Learner, Options
from noflite.observed import Observed

_PENALTIES = (0.3, 10.0, 200.0)
_ARM_SCALE = 30.0  # the arm's column is this large, so that the penalty hardly shrinks the effect
_FITTED_ROWS = 100_000


@dataclass(frozen=True)
class Ridge(Learner):
    """One member for each of three penalties.

    The other learners are sparse, so they miss many weak confounders, and the levels of a large category.

    Attributes
    ----------
    inputs : LinearInputs
    intercepts : ndarray of shape (members, 2)
        Of each arm.
    coefficients : ndarray of shape (columns, members)
    """

    name = "ridge"
    reads_columns = True
    inputs: LinearInputs
    intercepts: Array
    coefficients: Array

    @classmethod
    def fit(cls, table: Observed, options: Options) -> Ridge:
        """Fit to one fold's training rows, or to the first 100,000 of them."""
        from sklearn import linear_model  # slow to import

        table = table[np.arange(min(len(table), _FITTED_ROWS))]
        inputs = LinearInputs.fit(table.x)
        columns, arm = inputs(table.x), _ARM_SCALE * table.t[:, np.newaxis]
        design = sparse.hstack([columns, arm], format="csr") if sparse.issparse(columns) else np.hstack([columns, arm])
        # Each copy of the outcome gets its own penalty.
        outcomes = np.tile(table.y[:, np.newaxis], len(_PENALTIES))
        model = linear_model.Ridge(np.array(_PENALTIES), tol=1e-6).fit(design, outcomes, table.weight)
        intercepts = model.intercept_[:, np.newaxis] + np.outer(model.coef_[:, -1], [0, _ARM_SCALE])
        return cls(inputs, intercepts, model.coef_[:, :-1].T.copy())

    def predict(self, x: Matrix) -> Array:
        """Predict each member's mean in both arms, as an array of shape (members, rows, 2)."""
        return (self.inputs(x) @ self.coefficients).T[:, :, np.newaxis] + self.intercepts[:, np.newaxis]
