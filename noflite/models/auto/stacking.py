"""Stacking (Wolpert, 1992; Breiman, 1996): weighting the ensemble's members by their out-of-fold errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from noflite.arrays import Array
from noflite.models.auto.weighting import weights_of
from noflite.nuisance.trimming import Trimming
from noflite.observed import Observed

_LEAST_CHANCE = 0.1  # of a row's arm, where the arms are of equal size
_HUBER_STEPS = 3
_HUBER_THRESHOLD = 2.5  # in root mean squared errors


@dataclass(frozen=True)
class Stacking:
    """A convex combination of members.

    Both arms share the weights, because different ones would turn the members' biases into effects.

    Attributes
    ----------
    weights : ndarray of shape (members,)
        At least 0, and summing to 1.
    groups : ndarray of int, of shape (members,)
        `predict` trims the members of one group together, as their weighted mean. `fit` gives each its own group.
    trimmed : float
        The share of the weight that `predict` drops at each end.
    """

    weights: Array
    groups: Array
    trimmed: float = 0.2

    @classmethod
    def fit(cls, out_of_fold: Array, table: Observed) -> Stacking:
        """Find the weights that best predict the factual outcomes.

        Parameters
        ----------
        out_of_fold : ndarray of shape (members, rows, 2)
            Each member's means in both arms, from fits that never saw the row.
        table : Observed
            The same rows.

        Returns
        -------
        Stacking
        """
        factual = out_of_fold[:, np.arange(len(table)), table.t.astype(int)]
        return cls(simplex_weights((factual - table.y).T, table.weight), groups=np.arange(len(factual)))

    def weights_by_name(self, member_names: Sequence[str]) -> dict[str, float]:
        """Sum the weights of the members that share a name."""
        totals = dict.fromkeys(member_names, 0.0)
        for name, weight in zip(member_names, self.weights.tolist(), strict=True):
            totals[name] += weight
        return totals

    def mean_and_variance(self, means: Array) -> tuple[Array, Array]:
        """Give the weighted mean and variance over the first axis, that of the members. Nothing is trimmed."""
        centre = np.tensordot(self.weights, means, 1)
        return centre, np.tensordot(self.weights, (means - centre) ** 2, 1)

    def predict(self, means: Array) -> tuple[Array, Array, Array]:
        """Combine the predictions of all members and folds.

        Parameters
        ----------
        means : ndarray of shape (members, folds, rows, 2)

        Returns
        -------
        mean : ndarray of shape (rows, 2)
            The weighted, trimmed mean. One fit that extrapolates wildly would carry a plain mean away.
        disagreement : ndarray of shape (rows, 2)
            The weighted variance between members, averaged over the folds.
        effect_disagreement : ndarray of shape (rows,)
            That of the difference between the arms, plus its variance between the folds.
        """
        folds = means.shape[1]
        in_group = self.weights * (self.groups == np.unique(self.groups[self.weights > 0])[:, np.newaxis])
        group_weights = in_group.sum(axis=1)
        group_means = np.tensordot(in_group / group_weights[:, np.newaxis], means, 1)
        values = np.moveaxis(group_means.reshape(-1, *means.shape[2:]), 0, -1).copy()  # (rows, 2, fits)
        weights = np.repeat(group_weights / folds, folds)
        # Sorted by value, the fits' weights divide [0, 1]. Each keeps the part of its own that isn't trimmed.
        order = values.argsort(axis=-1)
        ends = weights[order].cumsum(axis=-1).clip(self.trimmed, 1 - self.trimmed)
        shares = np.diff(ends, prepend=self.trimmed) / (1 - 2 * self.trimmed)
        mean = np.einsum("...v,...v->...", shares, np.take_along_axis(values, order, -1))
        effects, between_members = self.mean_and_variance(means[..., 1] - means[..., 0])
        return mean, self.mean_and_variance(means)[1].mean(axis=0), between_members.mean(axis=0) + effects.var(axis=0)


def balance_arms(table: Observed, propensity: Array) -> Observed:
    """Weight each row by the inverse of its arm's probability, so that each arm stands for all the rows.

    An effect needs both arms' means at every row. Unweighted, stacking would choose by the commoner arm alone.
    """
    trimming = Trimming(float(np.average(table.t, weights=table.weight)), _LEAST_CHANCE)
    weight = weights_of(table) * trimming.inverse_weights(table.t, propensity)
    return replace(table, weight=weight / weight.mean())


def simplex_weights(errors: Array, sample_weight: Array | None = None) -> Array:
    """Minimise the Huber loss of ``errors @ w`` over weights w that are at least 0 and sum to 1.

    Each step is a weighted least squares, in which a row that the last step missed by far counts for less.

    Parameters
    ----------
    errors : ndarray of shape (rows, members)
    sample_weight : ndarray of shape (rows,), optional

    Returns
    -------
    ndarray of shape (members,)
    """
    rows, members = errors.shape
    given = np.ones(rows) if sample_weight is None else sample_weight
    row_weights = given
    for _ in range(_HUBER_STEPS):
        scaled = errors * np.sqrt(row_weights)[:, None]
        scaled /= np.linalg.norm(scaled, axis=0).min() + 1e-300
        # Over w >= 0, the minimum of |scaled @ w|² + (sum(w) - 1)² is a multiple of the one with sum(w) = 1.
        weights = optimize.nnls(np.vstack([scaled, np.ones(members)]), np.append(np.zeros(rows), 1))[0]
        weights /= weights.sum()
        misses = np.abs(errors @ weights)
        threshold = _HUBER_THRESHOLD * np.sqrt(row_weights @ misses**2 / row_weights.sum()) + 1e-300
        row_weights = given / np.maximum(misses / threshold, 1)
    return weights
