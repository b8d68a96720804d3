"""Weighting the members by their held-out errors, and how unsure the blend is at each row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from noflite.arrays import Array

_PARAMETERS = 10.0  # a mean is taken to be as unsure as one with this many parameters, fitted to the arm's nearby rows
_TRIMMED = 0.2
_DRIFT = 2.0  # a mean is taken to be off by this many of the outcome's SDs, one whole range beyond the training rows


def simplex_weights(errors: Array) -> Array:
    """Weights, at least 0 and summing to 1, for the least Huber loss of errors @ weights. Errors are (rows, members).

    Both arms share them: different weights for each would turn the members' biases into effects.
    """
    trust = np.ones(len(errors))
    for _ in range(3):
        scaled = errors * np.sqrt(trust)[:, None]
        scaled /= np.linalg.norm(scaled, axis=0).min() + 1e-300
        # The least |scaled @ w|^2 + (sum w - 1)^2 lies on the ray through the constrained minimum.
        weights = optimize.nnls(np.vstack([scaled, np.ones(errors.shape[1])]), np.r_[np.zeros(len(errors)), 1])[0]
        weights /= weights.sum()
        misses = np.abs(errors @ weights)
        trust = 1 / np.maximum(misses / (2.5 * np.sqrt(trust @ misses**2 / trust.sum()) + 1e-300), 1)
    return weights


def member_weights(means: Array, t: Array, y: Array) -> Array:
    """From held-out means, (members, rows, arms)."""
    return simplex_weights((means[:, np.arange(len(t)), t.astype(int)] - y).T)


def trimmed_mean(means: Array, weights: Array) -> Array:
    """Over the axes of members and folds, without the highest and lowest fifth of the weight.

    One fold or member that extrapolates wildly would carry a plain average away.
    """
    values = np.moveaxis(means[weights > 0].reshape(-1, *means.shape[2:]), 0, -1).copy()
    order = values.argsort(axis=-1)
    reached = np.repeat(weights[weights > 0] / means.shape[1], means.shape[1])[order].cumsum(axis=-1)
    shares = np.diff(reached.clip(_TRIMMED, 1 - _TRIMMED), prepend=_TRIMMED) / (1 - 2 * _TRIMMED)
    return np.einsum("...v,...v->...", shares, np.take_along_axis(values, order, -1))


def blended(means: Array, weights: Array) -> Array:
    """The weighted mean and variance of the members' means, which take the place of the members' axis."""
    centre = np.tensordot(weights, means, 1)
    return np.array([centre, np.tensordot(weights, (means - centre) ** 2, 1)])


@dataclass(frozen=True)
class Doubt:
    """The factor by which an arm's noise widens where the members disagree, that arm has few rows, or no row was."""

    variances: Array
    """Of each arm's held-out residuals."""
    propensity: Array
    """A logistic regression's intercept and coefficients."""
    rows: int
    box: Array | None = None
    """Each feature's training range."""

    @classmethod
    def fit(cls, features: Array, t: Array, residuals: Array) -> Doubt:
        model = LogisticRegression(C=0.3, max_iter=1000).fit(features, t)
        box = np.array([features.min(axis=0), features.max(axis=0)])
        return cls(arm_variances(t, residuals), np.r_[model.intercept_, model.coef_[0]], len(t), box)

    def __call__(self, features: Array, disagreement: Array) -> Array:
        """(rows, arms)."""
        logit = self.propensity[0] + features @ self.propensity[1:]
        nearby = self.rows * special.expit(np.column_stack([-logit, logit]))
        if self.box is not None:
            beyond = np.abs(features - features.clip(*self.box)) / np.maximum(np.ptp(self.box, axis=0), 1)
            disagreement = disagreement + (_DRIFT * beyond.max(axis=1, keepdims=True)) ** 2
        return np.sqrt(1 + disagreement / self.variances + _PARAMETERS / (nearby + 1))


def arm_variances(t: Array, residuals: Array) -> Array:
    """Each arm's mean square, as if it also had two rows of the pooled one."""
    squares = residuals**2
    return (np.bincount(t, squares) + 2 * squares.mean()) / (np.bincount(t) + 2) + 1e-12
