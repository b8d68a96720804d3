"""Finding a table's wild outcomes and covariates, and naming them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from noflite.arrays import Array
from noflite.data.columns.names import counted
from noflite.data.encoding import Encoder, Quantity
from noflite.data.outliers import is_wild
from noflite.observed import Observed

ADVICE = "Check for a typing error or a code for missing, and if it is one, correct it or leave the value out."
_MOST_NAMED = 10


@dataclass(frozen=True)
class WildValues:
    """The values of one column that lie far beyond all its others.

    Attributes
    ----------
    column : str or None
        The covariate's name, or None for the outcome.
    rows : ndarray of int
        Their positions in the table.
    values : ndarray
    is_date : bool
        Whether the values are days since 1970.
    """

    column: str | None
    rows: Array
    values: Array
    is_date: bool = False

    def sentence(self, outcome: str, where: Callable[[int], str]) -> str:
        """Name the first few, given the outcome's name and a function that says where a row is, as in "in line 7"."""
        named = [
            f"{self._written(value)} {where(int(row))}"
            for row, value in zip(self.rows[:_MOST_NAMED], self.values, strict=False)
        ]
        if len(self.rows) > _MOST_NAMED:
            named.append(f"and {len(self.rows) - _MOST_NAMED:,} more")
        subject = f"The outcome {outcome!r}" if self.column is None else f"Column {self.column!r}"
        return f"{subject} has {counted(len(self.rows), 'value')} far beyond all its others: {', '.join(named)}."

    def _written(self, value: float) -> str:
        return str(np.datetime64(int(np.floor(value)), "D")) if self.is_date else f"{value:.10g}"


def find_wild_values(table: Observed, encoder: Encoder) -> list[WildValues]:
    """Find the values beyond `outliers.fences`, in the outcome and in each covariate that is a number or a date.

    Parameters
    ----------
    table : Observed
    encoder : Encoder
        What made its covariates. A sparse column is judged by its stored values.

    Returns
    -------
    list of WildValues
        One for each column that has any, with the outcome first.
    """
    found = []
    for column in _numeric_columns(table, encoder):
        wild = is_wild(column.values)
        if wild.any():
            found.append(WildValues(column.column, column.rows[wild], column.values[wild], column.is_date))
    return found


def _numeric_columns(table: Observed, encoder: Encoder) -> Iterator[WildValues]:
    """Give every value of each column that could hold a wild one."""
    rows = np.arange(len(table))
    yield WildValues(None, rows, table.y)
    if sparse.issparse(table.x):
        x = table.x.tocsc()
        for place in range(x.shape[1]):
            stored = slice(x.indptr[place], x.indptr[place + 1])
            yield WildValues(str(place), x.indices[stored], x.data[stored])
        return
    place = 0
    for column in encoder.columns:
        if isinstance(column, Quantity):
            yield WildValues(column.name, rows, table.x[:, place], column.is_date)
        place += len(column.features)
