"""What AutoNoflite's mean stages say about some rows. Every distribution that it gives is built from this."""

from __future__ import annotations

from dataclasses import dataclass

from noflite.arrays import Array


@dataclass(frozen=True)
class Means:
    """The estimated means of some rows and their errors, on the standardised outcome's scale. Indexing selects rows.

    Attributes
    ----------
    arms : ndarray of shape (rows, 2)
        The mean of the control and of the treated outcome. It may lie outside the outcome's support.
    widening : ndarray of shape (rows, 2)
        The factor, at least 1, by which each arm's noise is widened to allow for the error in that arm's mean.
    effect_variance : ndarray of shape (rows,)
        The epistemic variance of the mean effect.
    """

    arms: Array
    widening: Array
    effect_variance: Array

    def __len__(self) -> int:
        return len(self.arms)

    def __getitem__(self, rows: Array | slice) -> Means:
        return Means(self.arms[rows], self.widening[rows], self.effect_variance[rows])
