"""Epistemic variance: how unsure the stacked mean is at a row, apart from the noise in its outcome."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from noflite.arrays import Array
from noflite.models.auto.means import Means
from noflite.models.auto.weighting import arm_variances, effective_rows
from noflite.nuisance.propensity import LogisticPropensity
from noflite.observed import Observed


@dataclass(frozen=True)
class EpistemicVariance:
    """The variance of an arm's mean. It grows where members disagree, the arm has few rows, or training never went.

    As a share of that arm's residual variance s², it is

        (disagreement + (drift * distance)²) / s²  +  parameters / (rows * P(arm | x) + 1),

    where the distance is how far the row lies beyond a feature's training range, in units of that range.

    Attributes
    ----------
    residual_variances : ndarray of shape (2,)
        s² for each arm, from out-of-fold residuals.
    propensity : LogisticPropensity
        It only has to count an arm's nearby rows roughly, so it is the quickest of the propensity models.
    rows : float
        The effective number of training rows, given their weights and clusters.
    box : ndarray of shape (2, features)
        Each feature's training range.
    parameters : float
        A mean is taken to be as unsure as one with this many parameters, fitted to the arm's nearby rows.
    drift : float
        A mean is taken to be off by this many of the outcome's SDs, one whole range beyond the training rows.
    """

    residual_variances: Array
    propensity: LogisticPropensity
    rows: float
    box: Array
    parameters: float = 10.0
    drift: float = 2.0

    @classmethod
    def fit(cls, features: Array, table: Observed, residuals: Array) -> EpistemicVariance:
        """Learn it from the training rows' features and out-of-fold residuals. The table's outcome isn't read."""
        box = np.array([features.min(axis=0), features.max(axis=0)])
        propensity = LogisticPropensity.fit(features, table.t)
        return cls(arm_variances(table, residuals), propensity, effective_rows(table, residuals), box)

    def means(self, arms: Array, features: Array, disagreement: Array) -> Means:
        """Attach their errors to both arms' means, of shape (rows, 2). The other parameters are those of `widening`.

        The two errors are taken to be independent, so the effect's variance is the sum of the arms'.
        """
        widening = self.widening(features, disagreement)
        return Means(arms, widening, (widening**2 - 1) @ self.residual_variances)

    def widening(self, features: Array, disagreement: Array) -> Array:
        """Give the factor by which each arm's noise is widened: the root of 1 plus the epistemic share.

        Parameters
        ----------
        features : ndarray of shape (rows, features)
        disagreement : ndarray of shape (rows, 2)
            The variance between the members' means.

        Returns
        -------
        ndarray of shape (rows, 2)
        """
        log_odds = self.propensity.log_odds(features)
        nearby_rows = self.rows * expit(np.column_stack([-log_odds, log_odds]))
        variance = disagreement + self.drift_variance(features)[:, np.newaxis]
        return np.sqrt(1 + variance / self.residual_variances + self.parameters / (nearby_rows + 1))

    def drift_variance(self, features: Array) -> Array:
        """Give (drift * distance)² for each row, which is 0 within the training rows' range."""
        distances = np.abs(features - features.clip(*self.box)) / np.maximum(np.ptp(self.box, axis=0), 1)
        return (self.drift * distances.max(axis=1)) ** 2
