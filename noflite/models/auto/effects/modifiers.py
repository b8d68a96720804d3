"""The effect modifiers: the columns that the effect stage reads."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.models.auto.effects.basis import Ranks
from noflite.models.auto.first_stage import FirstStage


@dataclass(frozen=True)
class Modifiers:
    """What the effect may vary with: each feature, and last the prognosis, which is the outcome expected of a row.

    Attributes
    ----------
    treated_share : float
        The prognosis takes every row to be treated with this probability.
    shift, scale : float
        They standardise the prognosis.
    ranks : Ranks
    """

    treated_share: float
    shift: float
    scale: float
    ranks: Ranks

    @classmethod
    def fit(cls, first: FirstStage, treated_share: float) -> Modifiers:
        """Learn their scales from the training rows."""
        prognosis = first.mean_outcome(treated_share)
        unranked = cls(treated_share, float(prognosis.mean()), float(prognosis.std()) + 1e-9, Ranks([], []))
        return cls(treated_share, unranked.shift, unranked.scale, Ranks.fit(unranked._inputs(first)))

    def __call__(self, first: FirstStage) -> tuple[Array, Array]:
        """Give their clipped values and their ranks, each of shape (rows, features + 1)."""
        inputs = self._inputs(first)
        return self.ranks.clipped(inputs), self.ranks(inputs)

    def _inputs(self, first: FirstStage) -> Array:
        prognosis = (first.mean_outcome(self.treated_share) - self.shift) / self.scale
        # Rounded, so that a column's units can't show in the last digits.
        return np.column_stack([first.features, prognosis]).astype(np.float32).astype(float)
