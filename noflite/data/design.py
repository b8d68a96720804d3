"""How a study was carried out: its sampling weights, its clusters, and the propensity where that is known."""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from noflite.arrays import Array
from noflite.data.columns.cells import Cells
from noflite.data.columns.quantities import read_numbers
from noflite.errors import InputError
from noflite.observed import Observed

KEYWORDS = {"sample_weight": "weight", "groups": "cluster", "propensity": "propensity"}
"""For each of these keywords of `fit`, the field of `Observed` that it fills, which is also the command's option."""


@dataclass(frozen=True)
class Design:
    """What is known of each row besides its covariates, arm and outcome.

    Attributes
    ----------
    weight, cluster, propensity : ndarray or None
        As in `Observed`, but the weights may have any scale.
    """

    weight: Array | None = None
    cluster: Array | None = None
    propensity: Array | None = None


def design_of(table: Observed) -> dict[str, Array]:
    """Give whichever of weights, clusters and a propensity a table has, by their keywords in `fit`."""
    parts = {keyword: getattr(table, field) for keyword, field in KEYWORDS.items()}
    return {keyword: values for keyword, values in parts.items() if values is not None}


def require_honoured(table: Observed, honours: Collection[str], model: str) -> None:
    """Raise an `InputError` that names the `model` if a table's design has a part that isn't among `honours`."""
    for keyword in design_of(table):
        if keyword not in honours:
            raise InputError(
                f"{model} can't honour {keyword} (--{KEYWORDS[keyword]}). AutoNoflite (--model noflite_auto) can."
            )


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
