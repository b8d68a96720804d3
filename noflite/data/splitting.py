"""Splitting rows into folds. Every held-out prediction in noflite rests on this one splitter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.observed import require_clusters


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

    def among(self, is_kept: Array) -> "Folds":
        """Give the same folds for the table that has only the rows of this mask. A fold that is left empty goes."""
        new_numbers = np.cumsum(is_kept) - 1
        return Folds([new_numbers[rows[is_kept[rows]]] for rows in self.held_out if is_kept[rows].any()])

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
        The number of folds. There are fewer if there are fewer clusters.
    cluster : ndarray, optional
        Each row's cluster. A cluster is never divided.
    rng : numpy.random.Generator, optional
        Shuffles the rows first. Without it they must already be in random order.

    Returns
    -------
    Folds

    Raises
    ------
    InputError
        If an arm lies in a single cluster, so that the rows outside some fold would lack that arm.
    """
    order = np.arange(len(t)) if rng is None else rng.permutation(len(t))
    if cluster is not None:
        require_clusters(t, cluster, 2, "holding rows out")
        turns = _turns(t[order], cluster[order])
        count = min(count, turns.max() + 1)
        return Folds([order[turns % count == fold] for fold in range(count)])
    # Rows are dealt in turn. Unlike StratifiedKFold, that allows an arm with fewer rows than there are folds.
    by_arm = order[np.argsort(t[order], kind="stable")]
    return Folds([by_arm[fold::count] for fold in range(count)])


def _turns(t: Array, cluster: Array) -> Array:
    """Give the turn at which each row's cluster is dealt to a fold.

    Clusters of controls come first, then mixed ones, then treated ones, so that each arm reaches as many folds as it
    can. Among those, clusters of about one size are dealt together, in the order of their first rows.
    """
    _, first, codes, sizes = np.unique(cluster, return_index=True, return_inverse=True, return_counts=True)
    treated = np.bincount(codes, t)
    kind = (treated > 0).astype(int) + (treated == sizes)
    order = np.lexsort((first, -np.round(np.log2(1 + treated)), -np.round(np.log2(sizes)), kind))
    return np.argsort(order)[codes]
