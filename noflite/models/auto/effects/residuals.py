"""The R-learner's regression (Robinson, 1988; Nie and Wager, 2021), weighted by the precision of each row.

With m(x) the mean outcome and e(x) the propensity, the mean effect tau satisfies

    y - m(x) = (t - e(x)) tau(x) + noise.

An error in m or in e alone doesn't bias tau, only their product does. Both sides are divided by the scale of the row's
noise, so that quiet rows count for more.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from noflite.arrays import Array
from noflite.models.auto.weighting import weights_of
from noflite.observed import Observed

_TINY = 1e-12

_THRESHOLDS = (2.0, 1.0, 0.5, 0.25)  # of the robust loss, in mean absolute residuals
_ROBUST_STEPS = 4
_ROBUST_PENALTY = 30.0
_PLAIN_PENALTY = 1e4
_LEAST_VARIANCE_SHARE = 1e-6
_MOST_LEVERAGE = 0.9


@dataclass(frozen=True)
class Residuals:
    """The two sides of the regression, each divided by the row's noise scale. Indexing selects rows.

    Attributes
    ----------
    outcome, treatment : ndarray of shape (rows,)
        y - m(x) and t - e(x), out of fold.
    weight : ndarray of shape (rows,)
        The sampling weights.
    cluster : ndarray of int or None
    adjusters : ndarray of shape (rows, adjusters)
        Functions of x, which `plain_noise` and `robust_noise` remove from the noise. The first is the intercept.
    """

    outcome: Array
    treatment: Array
    weight: Array
    cluster: Array | None
    adjusters: Array

    @classmethod
    def of(
        cls, table: Observed, mean: Array, propensity: Array, scale: Array, inputs: Array, ranks: Array
    ) -> Residuals:
        """Set up the regression.

        Parameters
        ----------
        table : Observed
        mean, propensity : ndarray of shape (rows,)
            m and e, out of fold.
        scale : ndarray of shape (rows,)
            The relative size of each row's noise.
        inputs, ranks : ndarray of shape (rows, columns)
            Standardised features and their ranks from 0 to 1. The last is the prognosis.

        Returns
        -------
        Residuals
        """
        propensity_ranks = stats.rankdata(propensity) / len(table)
        # A column's size sets its prior: the two nuisance estimates are ten times as free as a feature.
        adjusters = np.column_stack(
            [
                np.ones(len(table)),
                10 * (mean - mean.mean()) / (mean.std() + _TINY),
                10 * propensity,
                3 * _tents(propensity_ranks, 8),
                3 * _tents(ranks[:, -1], 6),
                inputs[:, :-1],
            ]
        )
        outcome, treatment = (table.y - mean) / scale, (table.t - propensity) / scale
        return cls(outcome, treatment, weights_of(table), table.cluster, adjusters / scale[:, np.newaxis])

    def __len__(self) -> int:
        return len(self.outcome)

    def __getitem__(self, rows: Array | slice) -> Residuals:
        parts = {name: values[rows] for name, values in vars(self).items() if values is not None}
        return replace(self, **parts)

    @property
    def information(self) -> Array:
        """How much each row says about its effect, up to the noise's variance."""
        return self.weight * self.treatment**2

    def average(self, values: Array) -> Array:
        """Average over the first axis, weighting each row by its `information`."""
        return self.information @ values / self.information.sum()

    def noise(self, effect: Array) -> Array:
        """Give what these mean effects leave of each row's outcome."""
        return self.outcome - self.treatment * effect

    def scores(self, values: Array) -> Array:
        """Give each row's part in the weighted regression of these values on the treatment's residual."""
        return self.weight * self.treatment * values

    def dispersion(self, noise: Array, direction: Array | float = 1.0) -> float:
        """Give the noise's variance, as it bears on the coefficient of one term of the effect.

        This is the sandwich estimate. Divided by the term's information, it is that coefficient's variance, under
        uneven noise, sampling weights and clusters.

        Parameters
        ----------
        noise : ndarray of shape (rows,)
        direction : ndarray of shape (rows,), optional
            The term. By default it is the constant.

        Returns
        -------
        float
        """
        scores = self.weight * self.treatment * direction * noise
        total = float(scores @ scores)
        if self.cluster is not None:
            # With few clusters the estimate is itself unsure. This factor stands in for Student's t.
            count = len(np.unique(self.cluster))
            total = max(total, float(np.square(np.bincount(self.cluster, scores)).sum()) * count / max(count - 4, 1))
        return total / float((self.information * direction**2).sum() + _TINY) + _TINY

    def slope(self, values: Array) -> tuple[float, float]:
        """Give the slope of values on the treatment's residual, and its variance."""
        slope = float((self.weight * self.treatment) @ values / self.information.sum())
        return slope, self.dispersion(values - self.treatment * slope) / float(self.information.sum())

    def plain_noise(self, effect: Array) -> Array:
        """Give the `noise`, less what the adjusters predict of it by least squares."""
        return self._adjusted(self.noise(effect), np.zeros(len(self)), np.inf)[0]

    def robust_noise(self, effect: Array) -> Array:
        """Give the `noise` with its tails pulled in, as far as makes the regression most precise.

        Least squares on ``treatment * effect`` plus this is one Newton step of an M-estimator with the pseudo-Huber
        loss (Huber, 1964). Under skewed or heavy-tailed noise it is far more precise than least squares. But it
        measures how the treatment moves the bulk of the outcomes, which is the mean effect only if the tails move too.
        """
        noise = self.noise(effect)
        best, fitted = self._adjusted(noise, np.zeros(len(self)), np.inf)
        floor = _LEAST_VARIANCE_SHARE * self.dispersion(best)
        for threshold in _THRESHOLDS:
            pulled_in, fitted = self._adjusted(noise, fitted, threshold * np.abs(noise - fitted).mean() + _TINY)
            if floor < self.dispersion(pulled_in) < self.dispersion(best):
                best = pulled_in
        return best

    def _adjusted(self, noise: Array, start: Array, threshold: float) -> tuple[Array, Array]:
        """Fit a ridge regression of the noise on the adjusters, by iteratively reweighted least squares.

        Returns
        -------
        influence : ndarray
            psi(u) / mean(psi'), where u is the leave-one-out residual and psi(u) = u / sqrt(1 + (u / threshold)²).
        fitted : ndarray
        """
        is_robust = np.isfinite(threshold)
        # The bulk's average effect differs from the mean's, so a robust fit gets its own.
        design = np.column_stack([self.adjusters, self.treatment]) if is_robust else self.adjusters
        # Leaving one row out doesn't leave its cluster out, so large clusters get little but the intercept.
        cluster_size = 1 if self.cluster is None else len(self) / len(np.unique(self.cluster))
        penalties = np.full(design.shape[1], (_ROBUST_PENALTY if is_robust else _PLAIN_PENALTY) * cluster_size**2)
        penalties[[0, -1] if is_robust else 0] = _TINY

        fitted = start
        for _ in range(_ROBUST_STEPS if is_robust else 1):
            weights = self.weight / np.hypot(1, (noise - fitted) / threshold)
            inverse = np.linalg.inv((design.T * weights) @ design + np.diag(penalties * weights.mean()))
            fitted = design @ (inverse @ ((weights * noise) @ design))
        leverage = weights * np.einsum("rc,rc->r", design @ inverse, design)
        left_out = (noise - fitted) / (1 - np.minimum(leverage, _MOST_LEVERAGE))
        damping = 1 / np.hypot(1, left_out / threshold)
        return left_out * damping / self.average(damping**3), fitted


def _tents(ranks: Array, count: int) -> Array:
    """Give a linear spline's basis on [0, 1], of shape (rows, count)."""
    return np.maximum(1 - np.abs(ranks[:, np.newaxis] * (count - 1) - np.arange(count)), 0)
