"""What the ensemble and the propensity model say about some rows, before the effect stage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array


@dataclass(frozen=True)
class FirstStage:
    """The stacked predictions for some rows, on the standardised outcome's scale. Indexing selects rows.

    Attributes
    ----------
    features : ndarray of shape (rows, features)
        Standardised.
    propensity : ndarray of shape (rows,)
    arms : ndarray of shape (rows, 2)
        The outcome's mean under control and under treatment.
    disagreement : ndarray of shape (rows, 2)
        The variance of each of those means between the ensemble's members.
    effect_disagreement : ndarray of shape (rows,)
        The variance of their difference, between members and folds.
    """

    features: Array
    propensity: Array
    arms: Array
    disagreement: Array
    effect_disagreement: Array

    @classmethod
    def joined(cls, parts: Sequence[FirstStage]) -> FirstStage:
        """Give the rows of each part in turn."""
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})

    def __getitem__(self, rows: Array | slice) -> FirstStage:
        return FirstStage(**{name: values[rows] for name, values in vars(self).items()})

    @property
    def effect(self) -> Array:
        """The ensemble's own mean effect."""
        return self.arms[:, 1] - self.arms[:, 0]

    def mean_outcome(self, propensity: Array | float) -> Array:
        """Give the outcome's mean if rows are treated with this probability."""
        return self.arms[:, 0] + propensity * self.effect

    def arms_with(self, effect: Array) -> Array:
        """Give both arms' means under another effect. The mean outcome, which the data pin down best, stays."""
        control = self.mean_outcome(self.propensity) - self.propensity * effect
        return np.column_stack([control, control + effect])
