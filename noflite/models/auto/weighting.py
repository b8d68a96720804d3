"""Summaries of residuals that allow for the rows' weights and clusters."""

import numpy as np

from noflite.arrays import Array
from noflite.observed import Observed


def weights_of(table: Observed) -> Array:
    """Give each row's weight. They average 1, and are all 1 if the table has none."""
    return np.ones(len(table)) if table.weight is None else table.weight / table.weight.mean()


def own_arm(values: Array, table: Observed) -> Array:
    """Pick from values of shape (rows, 2, ...) those of the arm that each row was in."""
    return values[np.arange(len(table)), table.t.astype(int)]


def arm_variances(table: Observed, residuals: Array) -> Array:
    """Give each arm's weighted mean squared residual, as if it also had two rows of the pooled one."""
    weights = weights_of(table)
    squares = weights * residuals**2
    return (np.bincount(table.t, squares) + 2 * squares.mean()) / (np.bincount(table.t, weights) + 2) + 1e-12


def effective_rows(table: Observed, residuals: Array) -> float:
    """Count the independent, unweighted rows whose mean residual would be as precise as this table's.

    That is the number of rows over the design effect, which is taken to be at least 1. With weights w, residuals r, and
    the rows of one arm and one cluster as a group, the design effect is

        the sum over groups of (the group's sum of w r)²  /  the sum over rows of w r².
    """
    if table.weight is None and table.cluster is None:
        return len(table)
    weighted = weights_of(table) * residuals
    clusters = np.arange(len(table)) if table.cluster is None else np.unique(table.cluster, return_inverse=True)[1]
    design_effect = (np.bincount(2 * clusters + table.t, weighted) ** 2).sum() / (weighted @ residuals + 1e-300)
    return len(table) / max(float(design_effect), 1.0)
