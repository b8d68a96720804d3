"""One column of a user's table, whatever its type, with errors that point at a cell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from noflite.arrays import Array
from noflite.data.columns.names import quoted
from noflite.data.columns.numbers import MISSING, is_among
from noflite.errors import InputError

_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class Cells:
    """A named column. A cell holds a stored value, which needs no parsing, or text, or nothing.

    Attributes
    ----------
    name : str
    values : pandas.Series
        Its index locates the rows in messages: an index named ``line`` gives "line 32".
    """

    name: str
    values: pd.Series

    @property
    def is_declared_category(self) -> bool:
        """Whether the user said that the column is categorical."""
        return isinstance(self.values.dtype, pd.CategoricalDtype)

    @property
    def holds_numbers(self) -> bool:
        """Whether the column's type is real numbers, truth values or durations."""
        return self.values.dtype.kind in "biufm"

    @property
    def holds_dates(self) -> bool:
        """Whether the column's type is dates or timestamps."""
        return self.values.dtype.kind == "M"

    @cached_property
    def distinct(self) -> tuple[Array, list[object]]:
        """Each row's position among the distinct values, and those values. An empty cell's value is None."""
        try:
            codes, values = pd.factorize(self.values)
        except (TypeError, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"Column {self.name!r} holds lists or records. Split it into columns, or leave it out."
            ) from error
        if (codes < 0).any():
            return np.where(codes < 0, len(values), codes), [*values.tolist(), None]
        return codes, values.tolist()

    @cached_property
    def spellings(self) -> list[str]:
        """The distinct values as text, in the order of `distinct`."""
        return [spell(value) for value in self.distinct[1]]

    @cached_property
    def texts(self) -> pa.Array:
        """Each row's text, which is null for a stored number and for an empty cell."""
        if self._holds_only_text:
            texts = pa.array(self.values)
            return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
        codes, values = self.distinct
        texts = [None if value is None or _is_number(value) else spell(value) for value in values]
        return pa.array(texts, pa.large_string()).take(codes)

    @cached_property
    def stored_numbers(self) -> Array:
        """Each row's stored number, or NaN. A duration counts in days."""
        if self.values.dtype.kind == "m":
            return (self.values / _DAY).to_numpy(float, na_value=np.nan)
        if self.holds_numbers:
            return self.values.to_numpy(float, na_value=np.nan)
        if self._holds_only_text:
            return np.full(len(self.values), np.nan)
        codes, values = self.distinct
        return np.array([value if _is_number(value) else np.nan for value in values], float)[codes]

    def as_category(self, labels: Sequence[str]) -> Cells:
        """Give the column as a category, with one label for each of the `distinct` values. An empty label is a gap."""
        levels = pd.Categorical([label or None for label in labels])
        return Cells(self.name, pd.Series(levels[self.distinct[0]], self.values.index))

    def missing(self) -> Array:
        """Tell which cells are empty, or hold a word such as NA that stands for no number."""
        if self.holds_numbers or self.holds_dates:
            return self.values.isna().to_numpy()
        return np.isnan(self.stored_numbers) & is_among(self.texts.fill_null(""), MISSING)

    def error_at(self, row: int, problem: str) -> InputError:
        """Make an error about the cell at this position. `problem` continues a sentence that names the cell."""
        return InputError(f"In column {self.name!r}, {self.where(row)}, {quoted(self.values.iloc[row])} {problem}.")

    def where(self, row: int) -> str:
        """Say how the user can find the row at this position."""
        index = self.values.index
        if index.name is not None:
            return f"{index.name} {index[row]}"
        return f"data row {index[row] + 1}" if types.is_integer_dtype(index.dtype) else f"row {index[row]!r}"

    @property
    def _holds_only_text(self) -> bool:
        dtype = self.values.dtype
        if isinstance(dtype, pd.ArrowDtype):
            return dtype.pyarrow_dtype in (pa.string(), pa.large_string())
        return isinstance(dtype, pd.StringDtype)


def spell(value: object) -> str:
    """Write a value as text, with no digit lost. A whole number has no decimal point, and None is empty."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal | np.bool_)
