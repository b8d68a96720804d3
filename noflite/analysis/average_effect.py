"""The average effect: what the treatment does to the population as a whole."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from noflite.analysis.held_out import HeldOut
from noflite.nuisance.trimming import Trimming
from noflite.rules import PROBABILITY, require


@dataclass(frozen=True)
class AverageEffect:
    """An estimate of the mean of Y(1) - Y(0) over a population, such as the average treatment effect (ATE).

    Its uncertainty is that of the average. One person's effect varies far more widely.

    Attributes
    ----------
    estimate : float
    standard_error : float
    """

    estimate: float
    standard_error: float

    def confidence_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Give the low and the high end of the normal confidence interval at this level."""
        require(PROBABILITY, "level", level)
        half = float(special.ndtri((1 + level) / 2)) * self.standard_error
        return self.estimate - half, self.estimate + half


def average_effect(rows: HeldOut) -> AverageEffect:
    """Estimate the ATE by augmented inverse propensity weighting (Robins, Rotnitzky and Zhao, 1994).

    Each arm's mean is the average of mu(x) + w (y - mu(x)), where mu is that arm's predicted mean. The weight w is 0
    in the other arm, and else the inverse of the arm's trimmed probability, scaled to average 1. The estimate is
    doubly robust: it is consistent if either the means or the propensities are. That holds only where the
    propensity is within its bounds. Beyond them, the estimate rests mostly on the means.

    Parameters
    ----------
    rows : HeldOut

    Returns
    -------
    AverageEffect
    """
    inverse = Trimming(float(rows.treated.mean())).inverse_weights(rows.treated, rows.propensity)
    weights = np.column_stack([~rows.treated, rows.treated]) * inverse[:, np.newaxis]
    corrected = rows.means + weights / weights.mean(axis=0) * (rows.outcome[:, np.newaxis] - rows.means)
    effects = corrected[:, 1] - corrected[:, 0]
    return AverageEffect(float(effects.mean()), float(stats.sem(effects)))
