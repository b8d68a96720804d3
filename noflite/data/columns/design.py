"""Reading the columns that describe a study's design: sampling weights, clusters and a known propensity."""

from numbers import Real

import numpy as np
import pandas as pd

from noflite.arrays import Array
from noflite.data.columns.cells import Cells
from noflite.data.columns.quantities import read_numbers
from noflite.errors import InputError


def read_weights(cells: Cells, decimal: str | None = ".") -> Array:
    """Read sampling weights, or raise an `InputError` if one is missing or negative, or all are 0."""
    weights = _read_complete(cells, decimal, "weight")
    if (weights < 0).any():
        raise cells.error_at(int(np.argmax(weights < 0)), "is negative. A weight must be at least 0")
    if not weights.any():
        raise InputError(f"{cells.name} is 0 in every row. A weight must be above 0 somewhere.")
    return weights


def read_propensity(given: Cells | float, rows: int, decimal: str | None = ".") -> Array:
    """Read a known propensity, from a column or from one number for all the rows.

    Raises
    ------
    InputError
        If one is missing, or isn't strictly between 0 and 1.
    """
    rule = "A propensity is the probability of being treated, and must be above 0 and below 1"
    if not isinstance(given, Cells):
        if not (isinstance(given, Real) and 0 < given < 1):
            raise InputError(f"{rule}, unlike {given!r}.")
        return np.full(rows, float(given))
    propensity = _read_complete(given, decimal, "propensity")
    if (impossible := (propensity <= 0) | (propensity >= 1)).any():
        raise given.error_at(int(impossible.argmax()), f"is out of range. {rule}")
    return propensity


def read_clusters(cells: Cells) -> Array:
    """Give each row's cluster as a code that follows its label's order, or raise an `InputError` at a gap."""
    codes = _label_codes(cells)
    _require_complete(cells, codes < 0, "cluster")
    return codes


def repeated_ids(cells: Cells) -> Array | None:
    """Give codes that are equal where ids are, or None if no id is repeated. A row without an id gets its own."""
    if len(cells.distinct[1]) == len(cells.values):
        return None
    codes = _label_codes(cells)
    if np.bincount(codes[codes >= 0]).max(initial=0) < 2:
        return None
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _label_codes(cells: Cells) -> Array:
    """Give codes in the order of the labels, with -1 for a gap. Labels are taken exactly, but for stray spaces."""
    labels = pd.array([text.strip() for text in cells.spellings], "string")
    codes = pd.factorize(labels, sort=True)[0][cells.distinct[0]]
    gaps = cells.values.isna().to_numpy() if cells.is_declared_category else cells.missing()
    return np.where(gaps, -1, codes)


def _read_complete(cells: Cells, decimal: str | None, what: str) -> Array:
    if cells.holds_dates:
        raise InputError(f"{cells.name} holds dates, but a {what} is a number.")
    numbers = read_numbers(cells, decimal)
    _require_complete(cells, np.isnan(numbers), what)
    return numbers


def _require_complete(cells: Cells, gaps: Array, what: str) -> None:
    if gaps.any():
        raise InputError(
            f"Every row needs a {what}, but {cells.name} is missing in {gaps.sum():,} of them, first in "
            f"{cells.where(int(gaps.argmax()))}."
        )
