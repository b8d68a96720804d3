"""Telling copies of a row from different people whose rows are equal by chance."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from noflite.arrays import Array

_NEARLY_ALL = 0.9
_TIMES_CHANCE = 5
_ROWS_FOR_A_COMMON_FACTOR = 12


def cluster_copies(rows: Array, covariates: Array, t: Array, y: Array) -> Array | None:
    """Put the copies of each row into one cluster.

    Equal rows are copies where chance can't explain them: the covariates alone, or the outcome alone, tell nearly all
    distinct rows apart, this row among them. And if every distinct row occurs a multiple of k times, the whole table
    was repeated, so equal rows are copies in sets of k.

    Parameters
    ----------
    rows, covariates : ndarray of int
        Codes that are equal where the whole rows are, and where their covariates are.
    t : ndarray of bool
    y : ndarray

    Returns
    -------
    ndarray of int or None
        Each row's cluster, numbered in the order of `rows`. None if there are no copies.
    """
    if np.bincount(rows).max() == 1:
        return None
    _, first, distinct, counts = np.unique(rows, return_index=True, return_inverse=True, return_counts=True)
    factor = np.gcd.reduce(counts) if len(counts) >= _ROWS_FOR_A_COMMON_FACTOR else 1
    covariates, t = covariates[first], t[first]
    outcomes = np.unique(y[first], return_inverse=True)[1]
    repeated = counts > factor
    copied = _beyond_chance(repeated, covariates, 2 * outcomes + t, counts)
    copied |= _beyond_chance(repeated, outcomes, 2 * covariates + t, counts)
    if factor == 1 and not copied.any():
        return None
    sizes = np.where(copied, counts, factor)
    cluster = np.empty(len(rows), int)
    cluster_sizes = np.repeat(sizes, counts // sizes)
    cluster[np.argsort(distinct, kind="stable")] = np.repeat(np.arange(len(cluster_sizes)), cluster_sizes)
    return cluster


def join_clusters(first: Array | None, second: Array | None) -> Array | None:
    """Give the smallest clusters that divide no cluster of either kind. Both are codes from 0, or None for none."""
    if first is None or second is None:
        return second if first is None else first
    count = first.max() + second.max() + 2
    links = sparse.coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), (count, count))
    return connected_components(links, directed=False)[1][first]


def _beyond_chance(repeated: Array, part: Array, rest: Array, counts: Array) -> Array:
    """Tell which distinct rows are repeated though one part of a row, given as codes, is as good as a name for it.

    People who share that part by chance also share the rest with some probability q. So for each coincidence that
    leaves two rows distinct, about q / (1 - q) make them equal. Copies must be far more common than that.
    """
    is_unique = np.bincount(part)[part] == 1
    copied = repeated & is_unique
    coincidences = len(part) - len(np.unique(part))
    agreement = np.square(np.bincount(rest, counts) / counts.sum()).sum()
    is_a_name = coincidences <= (1 - _NEARLY_ALL) * len(part)
    exceeds_chance = copied.sum() * (1 - agreement) > _TIMES_CHANCE * (coincidences + 1) * agreement
    return copied & is_a_name & exceeds_chance
