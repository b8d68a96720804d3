"""Refusing tables from which no effect can be learned, though a model would give an answer."""

import warnings

import numpy as np
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from noflite.arrays import Array
from noflite.data.columns.names import listed
from noflite.data.features import ordinary_columns
from noflite.errors import InputError
from noflite.observed import Observed, dense

_ROWS_AN_ARM = 3000
_MOST_COLUMNS = 500
_ROWS_TO_BE_SURE = 10
_EXACT = 1e-3


def check_identifiable(table: Observed, names: list[str]) -> None:
    """Refuse a table in which the arms don't overlap at all, or the outcome follows exactly from the covariates.

    The checks that combine columns read a sample of the rows, and need far more rows than columns. So of a wide table
    they read only the ordinary columns, and not its word counts or the rare levels of a category.

    Parameters
    ----------
    table : Observed
    names : list of str
        The names of its features, for the message.

    Raises
    ------
    InputError
    """
    if min(table.arm_sizes) >= _ROWS_TO_BE_SURE:
        _check_each_column(table, names)
    rng = np.random.default_rng(0)
    sample = table[np.concatenate([rng.permutation(np.flatnonzero(arm))[:_ROWS_AN_ARM] for arm in (~table.t, table.t)])]
    columns = np.arange(table.x.shape[1])
    most = min(_MOST_COLUMNS, len(sample) // 3)
    if len(columns) > most:
        columns = columns[ordinary_columns(sample.x, most)[0]]
    if not len(columns):
        return
    x = dense(sample.x[:, columns])
    x = (x - x.mean(axis=0)) / np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    _check_outcome(x, sample.y, [names[column] for column in columns])
    if min(sample.arm_sizes) >= max(3 * _ROWS_TO_BE_SURE, x.shape[1]) and _separable(x, sample.t):
        raise InputError(
            "The arms don't overlap at all: the covariates tell exactly who was treated, so nobody has a comparable "
            "row in the other arm. Leave out any covariate that follows from the treatment."
        )


def _check_each_column(table: Observed, names: list[str]) -> None:
    arms = table.x[~table.t], table.x[table.t]
    lows = [_flat(arm.min(axis=0)) for arm in arms]
    highs = [_flat(arm.max(axis=0)) for arm in arms]
    for column in np.flatnonzero((highs[0] < lows[1]) | (highs[1] < lows[0])):
        if all(low[column] == high[column] for low, high in zip(lows, highs, strict=True)):
            raise InputError(f"The covariate {names[column]!r} copies the treatment. Leave it out.")
        raise InputError(
            f"The arms don't overlap at all in {names[column]!r}, so nobody has a comparable row in the other arm. "
            "If it follows from the treatment, leave it out."
        )


def _flat(values: Array) -> Array:
    return dense(values).ravel() if sparse.issparse(values) else values


def _check_outcome(x: Array, y: Array, names: list[str]) -> None:
    if not np.ptp(y):
        return
    # One huge value, such as a code for missing, would make every other residual look small beside the SD.
    y = (y - y.mean()) / stats.median_abs_deviation(np.unique(y), scale="normal")
    coefficients = np.linalg.lstsq(x, y, rcond=1e-9)[0]
    if np.sqrt(np.mean((y - x @ coefficients) ** 2)) < _EXACT:
        culprits = [names[column] for column in np.flatnonzero(np.abs(coefficients) > 10 * _EXACT)]
        raise InputError(
            f"The outcome can be worked out exactly from {listed(culprits)}. Covariates must precede the treatment, "
            "so leave out those that were measured after it."
        )


def _separable(x: Array, t: Array) -> bool:
    """Tell whether a small tree or a hyperplane divides the arms exactly. Neither is a model of the propensity."""
    with warnings.catch_warnings(action="ignore"):  # a separable fit never converges
        models = (
            DecisionTreeClassifier(max_depth=3, random_state=0),
            LogisticRegression(C=1e8, tol=1e-9, max_iter=300),
        )
        return any(model.fit(x, t).score(x, t) == 1 for model in models)
