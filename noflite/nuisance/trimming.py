"""The one rule for a propensity that is too extreme to weight by."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from noflite.arrays import Array


@dataclass(frozen=True)
class Trimming:
    """Bounds on the propensity, beyond which a row is far more typical of one arm than of the other.

    Such a row is flagged, and its weight is capped at the bound. It stays in the population.

    With arms of equal size the bounds are `least` and 1 - `least`. Otherwise they move with the treated share s, so
    that a rare treatment isn't taken for poor overlap: logit(e) must lie within logit(s) ± logit(1 - `least`).

    Attributes
    ----------
    treated_share : float, default=0.5
        The tuning score keeps this default, so that its bounds are fixed.
    least : float, default=0.05
        With this default, the bounds are at 19 times the usual odds.
    """

    treated_share: float = 0.5
    least: float = 0.05

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest propensity that aren't extreme."""
        centre, reach = logit(self.treated_share), logit(1 - self.least)
        return float(expit(centre - reach)), float(expit(centre + reach))

    def is_extreme(self, propensity: Array) -> Array:
        """Tell which propensities lie beyond the bounds."""
        low, high = self.bounds
        return (propensity < low) | (propensity > high)

    def inverse_weights(self, t: Array, propensity: Array, *, drop: bool = False) -> Array:
        """Weight each row by the inverse of the probability of the arm that it was in.

        Parameters
        ----------
        t : ndarray of bool
            Each row's arm.
        propensity : ndarray
            Each row's probability of treatment.
        drop : bool, default=False
            A row whose arm was less likely than the bounds allow gets the weight at the bound, or with `drop`, 0.

        Returns
        -------
        ndarray
        """
        low, high = self.bounds
        chance = np.where(t, propensity, 1 - propensity)
        least = np.where(t, low, 1 - high)
        weights = 1 / np.maximum(chance, least)
        return np.where(chance < least, 0, weights) if drop else weights
