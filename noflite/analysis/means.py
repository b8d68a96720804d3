"""The mean of one score a row, with a standard error that allows for weights and clusters."""

import math

import numpy as np

from noflite.analysis.held_out import HeldOut
from noflite.arrays import Array


def mean_and_error(scores: Array, rows: HeldOut) -> tuple[float, float]:
    """Give the weighted mean of the scores, and its cluster-robust standard error (Liang and Zeger, 1986).

    With u the sum of w (score - mean) over a cluster, the variance is G / (G - 1) sum(u²) / sum(w)² for G clusters.
    Without clusters each row is its own, and without weights too this is the usual standard error of a mean.

    Parameters
    ----------
    scores : ndarray of shape (rows,)
    rows : HeldOut

    Returns
    -------
    mean, standard_error : float
    """
    mean = float(np.average(scores, weights=rows.weight))
    totals = _cluster_totals(scores - mean, rows)
    return mean, math.sqrt(len(totals) / (len(totals) - 1) * np.square(totals).sum())


def effective_clusters(influence: Array, rows: HeldOut) -> float:
    """Count the equal clusters whose variance would be as well known, by Satterthwaite's (1946) approximation.

    Parameters
    ----------
    influence : ndarray of shape (rows,)
        How far each row's outcome moves its score. A cluster's rows are taken to vary together.
    rows : HeldOut
    """
    variances = np.square(_cluster_totals(influence, rows))
    return float(variances.sum() ** 2 / np.square(variances).sum())


def _cluster_totals(values: Array, rows: HeldOut) -> Array:
    """Give each cluster's part of the weighted mean."""
    parts = values / len(values) if rows.weight is None else values * rows.weight / rows.weight.sum()
    if rows.cluster is None:
        return parts
    return np.bincount(rows.cluster, parts)[np.bincount(rows.cluster) > 0]
