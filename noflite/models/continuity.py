"""The check that an outcome is continuous enough for a model of its density."""

import numpy as np

from noflite.arrays import Array
from noflite.errors import InputError
from noflite.observed import Observed

_LEAST_VALUES = 11
_ROWS_A_LEVEL = 2  # in a table with fewer rows for each value, the values are few only because the rows are
_POINT_MASS_ROWS = 8
_POINT_MASS_SHARE = 0.15
_HEAP_RATIO = 3  # rounding alone gives a value about as many rows as its neighbours
_REMEDY = "Use AutoNoflite (--model noflite_auto), which models such outcomes."


def require_continuous(table: Observed, model: object) -> None:
    """Refuse an outcome that no density describes. One that is merely rounded, to many values, passes.

    Parameters
    ----------
    table : Observed
    model : object
        The message names its class.

    Raises
    ------
    InputError
        If the outcome takes at most 10 values, or has a point mass in either arm. A point mass is a value that half of
        the arm's rows have, or 15% if it is the arm's least or greatest, or three times as common as its neighbours.
    """
    claim = f"{type(model).__name__} estimates densities"
    count = len(np.unique(table.y))
    if count < _LEAST_VALUES and len(table) >= _ROWS_A_LEVEL * count:
        raise InputError(f"{claim}, but the outcome has only {count} values. {_REMEDY}")
    for arm, name in enumerate(("control", "treated")):
        y = table.y[table.t == arm]
        value = _point_mass(y)
        if value is not None:
            share = np.mean(y == value)
            raise InputError(f"{claim}, but the outcome is {value:g} in {share:.0%} of the {name} rows. {_REMEDY}")


def _point_mass(y: Array) -> float | None:
    """Give the commonest value that is a point mass, if any is."""
    values, counts = np.unique(y, return_counts=True)
    shares = counts / len(y)
    padded = np.pad(counts, 1)
    stands_out = counts >= _HEAP_RATIO * np.maximum(padded[:-2], padded[2:])
    stands_out[[0, -1]] = True  # a density would spill half of a floor's or a ceiling's mass beyond it
    is_mass = (counts >= _POINT_MASS_ROWS) & (shares >= np.where(stands_out, _POINT_MASS_SHARE, 0.5))
    if not is_mass.any():
        return None
    return float(values[np.argmax(counts * is_mass)]) + 0.0  # the sum turns -0 into 0
