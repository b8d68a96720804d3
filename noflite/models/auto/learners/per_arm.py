"""A regression for each arm alone, which is the T-learner (Künzel et al., 2019).

The other learners share one surface between the arms. Where an arm has no rows, they lend it the other arm's shape.
That is right if the effect is simple, and wrong if the treated outcome depends on less. These members lend nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from noflite.arrays import Array
from noflite.models.auto.learners.base import Learner, Options
from noflite.models.auto.learners.mars import MARS
from noflite.models.auto.weighting import weights_of
from noflite.observed import Observed

_FITTED_ROWS = 5000  # of each arm
_LARGE_ARM = 1800  # in one fold's training rows
_EFFORT_SHARE = 0.25
_MARS_MEMBERS = 2  # the larger two of its three models
_PENALTIES = np.logspace(-1, 5, 25)


@dataclass(frozen=True)
class PerArm(Learner):
    """A ridge regression and two sizes of MARS, each fitted to one arm at a time.

    Attributes
    ----------
    intercepts : ndarray of shape (2,)
    coefficients : ndarray of shape (features, 2)
        Of each arm's ridge regression.
    splines : list of MARS
        The control arm's and the treated arm's. Each takes all its rows for controls.
    """

    name = "per_arm"
    intercepts: Array
    coefficients: Array
    splines: list[MARS]

    @classmethod
    def fit(cls, table: Observed, options: Options) -> PerArm:
        """Fit to the first 5,000 rows of each arm."""
        arms = [table[np.flatnonzero(table.t == arm)[:_FITTED_ROWS]] for arm in (False, True)]
        intercepts, coefficients = zip(*map(_ridge, arms), strict=True)
        options = replace(options, effort=_EFFORT_SHARE * options.effort)
        splines = [MARS.fit(replace(arm, t=np.zeros(len(arm), bool)), options) for arm in arms]
        return cls(np.array(intercepts), np.column_stack(coefficients), splines)

    @classmethod
    def fit_folds(cls, tables: Sequence[Observed], options: Options) -> list[PerArm]:
        """Fit to each fold, unless both arms are so large that the other learners can tell their shapes apart."""
        return super().fit_folds(tables, options) if min(tables[0].arm_sizes) <= _LARGE_ARM else []

    def predict(self, x: Array) -> Array:
        """Predict each member's mean in both arms, as an array of shape (members, rows, 2)."""
        splines = np.stack([spline.predict_arm(x, 0)[:_MARS_MEMBERS] for spline in self.splines], axis=2)
        return np.concatenate([[self.intercepts + x @ self.coefficients], splines])


def _ridge(arm: Observed) -> tuple[float, Array]:
    """Give the intercept and the coefficients, under the penalty that has the highest marginal likelihood.

    With d the eigenvalues of X'X, and RSS the penalised residual sum of squares, the log of that likelihood is
    -(n log RSS + the sum of log(1 + d / penalty)) / 2.
    """
    weights = weights_of(arm)
    x_mean, y_mean = np.average(arm.x, axis=0, weights=weights), np.average(arm.y, weights=weights)
    x, y = (arm.x - x_mean) * np.sqrt(weights)[:, np.newaxis], (arm.y - y_mean) * np.sqrt(weights)
    eigenvalues, axes = np.linalg.eigh(x.T @ x)
    moments = y @ x @ axes
    penalised = eigenvalues.clip(0) + _PENALTIES[:, np.newaxis]
    residual_squares = np.maximum(y @ y - (moments**2 / penalised).sum(axis=1), 1e-12)
    best = np.argmin(len(y) * np.log(residual_squares) + np.log(penalised / _PENALTIES[:, np.newaxis]).sum(axis=1))
    coefficients = axes @ (moments / penalised[best])
    return float(y_mean - x_mean @ coefficients), coefficients
