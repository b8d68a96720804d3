"""One order for a table's rows, whatever order they came in, so that sorting a table changes no answer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from noflite.arrays import Array, Matrix
from noflite.data.copies import cluster_copies
from noflite.observed import Observed, relative_weights

_SHUFFLE_SEED = 1729

_Key = Callable[[Array], Array]
"""Gives what the rows with these numbers are sorted by."""


def arrange(table: Observed) -> tuple[Observed, Array]:
    """Give a table as every model sees it. Arranging it a second time changes nothing.

    The rows are sorted by their covariates, arm, outcome, weight, propensity and cluster, and then get one fixed
    shuffle. Weights average 1, and clusters are numbered from 0. Where no clusters are given, exact copies of a row
    become one.

    Parameters
    ----------
    table : Observed

    Returns
    -------
    arranged : Observed
    order : ndarray of int
        The position in `table` of each arranged row.
    """
    weight = relative_weights(table.weight)
    by_covariates = _covariate_ranks(table.x)
    others = [table.t, table.y, weight, table.propensity]
    ranks = _refine(by_covariates, [values.take for values in others if values is not None])
    if table.cluster is None:
        cluster = cluster_copies(ranks, by_covariates, table.t, table.y)
    else:
        cluster = np.unique(table.cluster, return_inverse=True)[1]
    if cluster is not None:
        ranks = _refine(ranks, [cluster.take])
    order = _shuffled(ranks)
    return replace(table, weight=weight, cluster=cluster)[order], order


def arrange_covariates(x: Matrix) -> Matrix:
    """Put covariates alone into the order that `arrange` gives them."""
    return x[_shuffled(_covariate_ranks(x))]


def _shuffled(ranks: Array) -> Array:
    return np.argsort(ranks, kind="stable")[np.random.default_rng(_SHUFFLE_SEED).permutation(len(ranks))]


def _covariate_ranks(x: Matrix) -> Array:
    return _refine(np.zeros(x.shape[0], int), _covariate_keys(x))


def _refine(ranks: Array, keys: Iterable[_Key]) -> Array:
    """Break ties by each key in turn, reading only rows that are still tied. A rank counts the rows strictly before."""
    ranks = ranks.copy()
    tied = np.flatnonzero(np.bincount(ranks)[ranks] > 1)
    tied = tied[np.argsort(ranks[tied], kind="stable")]
    for key in keys:
        if not len(tied):
            break
        values, before = key(tied), ranks[tied]
        began = np.r_[True, before[1:] != before[:-1]]
        if not (values[1:] != values[:-1])[~began[1:]].any():
            continue
        order = np.lexsort((values, before))
        tied, values = tied[order], values[order]
        begins = began | np.r_[True, values[1:] != values[:-1]]
        ranks[tied] = before + _last_marked(begins) - _last_marked(began)
        is_alone = begins & np.r_[begins[1:], True]
        tied = tied[~is_alone]
    return ranks


def _last_marked(marks: Array) -> Array:
    return np.maximum.accumulate(np.where(marks, np.arange(len(marks)), 0))


def _covariate_keys(x: Matrix) -> Iterator[_Key]:
    """Give keys that sort by the first column, then the second, and so on. Sparse rows get the order of dense ones."""
    if not sparse.issparse(x):
        yield from (column.__getitem__ for column in x.T)
        return
    x = sparse.csr_array(x, copy=True)
    x.sum_duplicates()
    x.eliminate_zeros()
    # Of two rows that agree so far, the one whose next entry comes sooner is the greater if that entry is positive.
    places = np.sign(x.data) * (x.shape[1] - x.indices)
    for entry in range(np.diff(x.indptr).max()):
        yield partial(_entries, x.indptr, places, entry)
        yield partial(_entries, x.indptr, x.data, entry)


def _entries(row_starts: Array, values: Array, entry: int, rows: Array) -> Array:
    """Give one stored entry of each sparse row, or 0 where the row has fewer."""
    positions = row_starts[rows] + entry
    return np.where(positions < row_starts[rows + 1], values.take(positions, mode="clip"), 0)
