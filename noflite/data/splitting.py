"""Splitting rows into folds. Every held-out prediction in noflite rests on this one splitter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array


@dataclass(frozen=True)
class Folds:
    """A partition of a table's rows.

    Attributes
    ----------
    held_out : list of ndarray
        The row numbers in each fold.
    """

    held_out: list[Array]

    def __len__(self) -> int:
        return len(self.held_out)

    def training(self, fold: int) -> Array:
        """Give the numbers of the rows outside a fold, in order."""
        return np.delete(np.arange(sum(map(len, self.held_out))), self.held_out[fold])

    def gather(self, parts: Sequence[Array], axis: int = 0) -> Array:
        """Join one array for each fold, which has that fold's rows along `axis`, and restore the table's order."""
        return np.concatenate(parts, axis).take(np.argsort(np.concatenate(self.held_out)), axis)


def split(t: Array, count: int, *, cluster: Array | None = None, rng: np.random.Generator | None = None) -> Folds:
    """Split rows into folds that each have their share of both arms.

    Parameters
    ----------
    t : ndarray of bool
        Each row's arm.
    count : int
        The number of folds.
    cluster : ndarray, optional
        Each row's cluster. A cluster is never divided.
    rng : numpy.random.Generator, optional
        Shuffles the rows first. Without it they must already be in random order.

    Returns
    -------
    Folds
    """
    order = np.arange(len(t)) if rng is None else rng.permutation(len(t))
    if cluster is not None:
        from sklearn.model_selection import StratifiedGroupKFold  # slow to import

        splits = StratifiedGroupKFold(count).split(order, t[order], cluster[order])
        return Folds([order[rows] for _, rows in splits])
    # Rows are dealt in turn. Unlike StratifiedKFold, that allows an arm with fewer rows than there are folds.
    by_arm = order[np.argsort(t[order], kind="stable")]
    return Folds([by_arm[fold::count] for fold in range(count)])
