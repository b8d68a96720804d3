"""The average effect: what the treatment does to the population as a whole."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from noflite.analysis.held_out import HeldOut
from noflite.analysis.means import effective_clusters, mean_and_error
from noflite.arrays import Array
from noflite.rules import PROBABILITY, require


@dataclass(frozen=True)
class AverageEffect:
    """An estimate of the mean of Y(1) - Y(0) over a population, such as the average treatment effect (ATE).

    Its uncertainty is that of the average. One person's effect varies far more widely.

    Attributes
    ----------
    estimate : float
    standard_error : float
    degrees_of_freedom : float
        Of Student's t, which the interval uses where rows are clustered. Otherwise infinite, for the normal.
    """

    estimate: float
    standard_error: float
    degrees_of_freedom: float = math.inf

    def confidence_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Give the low and the high end of the confidence interval at this level."""
        require(PROBABILITY, "level", level)
        half = float(stats.t.ppf((1 + level) / 2, self.degrees_of_freedom)) * self.standard_error
        return self.estimate - half, self.estimate + half


def average_effect(rows: HeldOut) -> AverageEffect:
    """Estimate the ATE by augmented inverse propensity weighting (Robins, Rotnitzky and Zhao, 1994).

    Each arm's mean is the average of mu(x) + w (y - mu(x)), where mu is that arm's predicted mean. The weight w is 0
    in the other arm, and else the inverse of the arm's trimmed probability, scaled to average 1. The estimate is
    doubly robust: it is consistent if either the means or the propensities are. That holds only where the
    propensity is within its bounds. Beyond them, the estimate rests mostly on the means. A propensity that the design
    fixes isn't trimmed. Every average is under the rows' sampling weights, and the error allows for clusters.

    Parameters
    ----------
    rows : HeldOut

    Returns
    -------
    AverageEffect
    """
    weights = np.column_stack([~rows.treated, rows.treated]) * _inverse_weights(rows)[:, np.newaxis]
    weights /= np.average(weights, axis=0, weights=rows.weight)
    corrected = rows.means + weights * (rows.outcome[:, np.newaxis] - rows.means)
    estimate, standard_error = mean_and_error(corrected[:, 1] - corrected[:, 0], rows)
    if rows.cluster is None:
        return AverageEffect(estimate, standard_error)
    return AverageEffect(estimate, standard_error, max(effective_clusters(weights.sum(axis=1), rows) - 1, 1))


def _inverse_weights(rows: HeldOut) -> Array:
    if rows.propensity_is_known:
        return 1 / np.where(rows.treated, rows.propensity, 1 - rows.propensity)
    return rows.trimming.inverse_weights(rows.treated, rows.propensity)
