"""Turning covariates into numbers, in one way for fitting and predicting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from noflite.arrays import Array, Matrix
from noflite.data.columns.cells import Cells
from noflite.data.columns.conventions import FEW_VALUES, UNKNOWN, Conventions, settle_decimals, sole
from noflite.data.columns.dates import SECONDS_A_DAY, look_like_dates, read_days, shown_day_first
from noflite.data.columns.labels import find_levels, in_order, read_levels
from noflite.data.columns.names import positions, quoted
from noflite.data.columns.quantities import look_like_numbers, read_numbers, read_outcome, shared_suffix
from noflite.data.columns.units import require_unit, unit_of
from noflite.data.frames import as_frame, has_names
from noflite.errors import InputError
from noflite.observed import checked_covariates, dense

MOST_LEVELS = 5000
"""A category with more levels is refused."""

_MOST_DENSE_LEVELS = 200
_MOST_AVERAGED_LEVELS = 100


@dataclass(frozen=True)
class Quantity:
    """A column of numbers, truth values or dates.

    Attributes
    ----------
    name : str
    is_date : bool
        A date counts in days since 1970.
    median : float
        What fills a gap.
    had_gaps : bool
        Whether training had gaps, so that a second feature marks them.
    conventions : Conventions
        How its text was read in training, which settles what a new table leaves in doubt.
    unit : str or None
        What its numbers were in training, as `units.unit_of` tells it.
    """

    name: str
    is_date: bool
    median: float = 0.0
    had_gaps: bool = False
    conventions: Conventions = UNKNOWN
    unit: str | None = None

    @property
    def features(self) -> list[str]:
        """The names of the features that `encode` gives."""
        return [self.name, f"{self.name} (missing)"] if self.had_gaps else [self.name]

    def read(self, cells: Cells) -> Array:
        """Read the column under `conventions`, with NaN for a gap."""
        if self.is_date:
            return read_days(cells, self.conventions.day_first)
        numbers = read_numbers(cells, self.conventions.decimal)
        require_unit(cells, numbers, self.unit)
        return numbers

    def encode(self, cells: Cells) -> tuple[Array, Array]:
        """Give the features, and which rows have a gap though training had none."""
        values = self.read(cells)
        gaps = np.isnan(values)
        filled = np.where(gaps, self.median, values)
        if self.had_gaps:
            return np.column_stack([filled, gaps]), np.zeros_like(gaps)
        return filled[:, np.newaxis], gaps


@dataclass(frozen=True)
class Category:
    """A column of labels, encoded as one feature a level. Missing is a level too.

    Attributes
    ----------
    name : str
    levels : tuple of str
        The levels in training.
    shares : ndarray
        The features of an unseen level, which are the levels' shares of the training rows. Among more than 100 levels,
        a share under 1% counts as 0, so that such a row is sparse too.
    aliases : dict of str to str
        The other spellings that training had for these levels.
    """

    name: str
    levels: tuple[str, ...]
    shares: Array
    aliases: dict[str, str] = field(default_factory=dict)

    @classmethod
    def fit(cls, cells: Cells) -> Category:
        """Find the levels.

        Raises
        ------
        InputError
            If there are over `MOST_LEVELS`, or the column looks like an id and wasn't declared categorical.
        """
        spellings, rows = read_levels(cells), len(cells.values)
        distinct = set(spellings.values())
        if len(distinct) > MOST_LEVELS:
            raise InputError(
                f"Column {cells.name!r} has {len(distinct):,} different texts, such as {quoted(max(distinct))}, and a "
                f"category may have at most {MOST_LEVELS:,} levels. If it is an id or free text, leave it out. If it "
                "holds numbers, remove their units. If it does hold categories, merge them into broader ones."
            )
        levels = in_order(distinct)
        if len(levels) > max(FEW_VALUES, rows / 4) and not cells.is_declared_category:
            raise InputError(
                f"Column {cells.name!r} has {len(levels)} different texts, such as {quoted(levels[-1])}, in {rows} "
                "rows. If it is an id or free text, leave it out. If it holds numbers, remove their units. If it "
                "does hold categories, name it in --categorical."
            )
        shares = np.bincount(find_levels(cells, levels, spellings)) / rows
        if len(levels) > _MOST_AVERAGED_LEVELS:
            shares[shares < 1 / _MOST_AVERAGED_LEVELS] = 0
        aliases = {text: level for text, level in spellings.items() if text != level}
        return cls(cells.name, tuple(levels), shares, aliases)

    @property
    def features(self) -> list[str]:
        """The names of the features that `encode` gives."""
        return [f"{self.name} = {level or '(missing)'}" for level in self.levels]

    def read(self, cells: Cells) -> Array:
        """Give each row's position among `levels`, or -1."""
        return find_levels(cells, self.levels, self.aliases)

    def encode(self, cells: Cells) -> tuple[Matrix, Array]:
        """Give the features, as a sparse array, and which rows have a level that isn't among `levels`."""
        codes = self.read(cells)
        by_code = sparse.vstack([sparse.eye_array(len(self.levels)), sparse.csr_array([self.shares])], format="csr")
        return by_code[codes], codes < 0


Column = Quantity | Category


@dataclass(frozen=True)
class Encoder:
    """The preprocessing of a model's covariates.

    Attributes
    ----------
    width : int
        The number of columns.
    columns : tuple of Quantity or Category
        Empty if the covariates are plain numbers that pass straight through.
    named : bool
        Whether columns are found by name, or else by position.
    """

    width: int
    columns: tuple[Column, ...]
    named: bool

    @property
    def features(self) -> list[str]:
        """The names of the features that `encode` gives."""
        return [name for column in self.columns for name in column.features] or list(map(str, range(self.width)))

    def encode(self, x: Any) -> tuple[Matrix, Array]:
        """Give the features of a table, and which rows hold a level or a gap that training never did.

        The features are sparse if the categories have over 200 levels in all, and over four for each of the columns.
        """
        table = x if sparse.issparse(x) and not self.columns else as_frame(x)
        by_name = self.named and has_names(x)
        if not by_name and table.shape[1] != self.width:
            raise InputError(f"X has {table.shape[1]} columns, but the model was fitted to {self.width}.")
        if not self.columns:
            return checked_covariates(table), np.zeros(table.shape[0], bool)
        cells = self._cells(table, by_name)
        parts = [column.encode(own) for column, own in zip(_settled(self.columns, cells, UNKNOWN), cells, strict=True)]
        unfamiliar = np.any([part[1] for part in parts], axis=0)
        levels = sum(len(column.levels) for column in self.columns if isinstance(column, Category))
        if levels > max(_MOST_DENSE_LEVELS, 4 * self.width):
            return sparse.hstack([sparse.csr_array(part[0]) for part in parts], format="csr"), unfamiliar
        return np.hstack([dense(part[0]) for part in parts]), unfamiliar

    def parse(self, frame: pd.DataFrame, file: Conventions) -> pd.DataFrame:
        """Give the model's columns with their numbers and dates parsed, so that any part is read as the whole is.

        Parameters
        ----------
        frame : pandas.DataFrame
            A table that has the model's columns, by name.
        file : Conventions
            The separator of the file that it came from, and its decimal mark if the user gave one.
        """
        cells, parsed = self._cells(frame, by_name=True), {}
        for column, own in zip(_settled(self.columns, cells, file), cells, strict=True):
            if isinstance(column, Category):
                parsed[column.name] = own.values
            elif column.is_date:
                parsed[column.name] = pd.to_datetime((column.read(own) * SECONDS_A_DAY).round(), unit="s")
            else:
                parsed[column.name] = column.read(own)
        return pd.DataFrame(parsed, index=frame.index, copy=False)

    def _cells(self, frame: pd.DataFrame, by_name: bool) -> list[Cells]:
        names = list(map(str, frame.columns))
        places = positions((column.name for column in self.columns), names) if by_name else range(self.width)
        return [Cells(names[place], frame.iloc[:, place]) for place in places]


def fit_encoder(x: Any, outcome: Cells, file: Conventions = UNKNOWN) -> tuple[Encoder, Array]:
    """Learn each covariate's kind, levels and conventions, and read the outcome under the same conventions.

    Parameters
    ----------
    x : table
        The covariates.
    outcome : Cells
    file : Conventions
        The separator of the file that they came from, and its decimal mark if the user gave one.

    Returns
    -------
    encoder : Encoder
    y : ndarray
        The outcome, with NaN where it is missing.
    """
    cells = []
    if not sparse.issparse(x):
        frame = as_frame(x)
        names = list(map(str, frame.columns))
        cells = [Cells(names[place], frame.iloc[:, place]) for place in positions(names, names)]
    *columns, last = _settled([*map(_unfitted, cells), Quantity(outcome.name, False)], [*cells, outcome], file)
    assert isinstance(last, Quantity)
    y = read_outcome(outcome, last.conventions.decimal)
    return Encoder(len(cells) or x.shape[1], tuple(map(_fitted, columns, cells)), has_names(x)), y


def _settled(columns: Sequence[Column], cells: Sequence[Cells], file: Conventions) -> list[Column]:
    """Give the columns with the conventions under which these cells are read.

    A column's own unmistakable values decide first, then those of the other columns, then its `conventions`.
    """
    numbers: dict[int, Quantity] = {}
    dates: dict[int, Quantity] = {}
    for place, (column, own) in enumerate(zip(columns, cells, strict=True)):
        if isinstance(column, Category) or own.holds_numbers or own.holds_dates:
            continue
        if column.is_date:
            dates[place] = column
        else:
            numbers[place] = column

    result = list(columns)
    marks = settle_decimals([cells[place] for place in numbers], [own.conventions for own in numbers.values()], file)
    for (place, column), mark in zip(numbers.items(), marks, strict=True):
        result[place] = replace(column, conventions=Conventions(decimal=mark, separator=file.separator))

    shown = {place: shown_day_first(cells[place]) for place in dates}
    # Only an order that the model didn't already know for its column is evidence about the other columns.
    new_orders = {
        order for place, order in shown.items() if order is not None and order != dates[place].conventions.day_first
    }
    for place, column in dates.items():
        order = shown[place]
        if order is None:
            order = sole(new_orders) if new_orders else column.conventions.day_first
        result[place] = replace(column, conventions=Conventions(day_first=order))
    return result


def _unfitted(cells: Cells) -> Column:
    """Choose a column's kind. A `Quantity` can't be read until the table's conventions are settled."""
    if not cells.is_declared_category:
        if not cells.holds_dates and look_like_numbers(cells):
            return Quantity(cells.name, is_date=False)
        if look_like_dates(cells):
            return Quantity(cells.name, is_date=True)
        if not cells.holds_numbers and (word := shared_suffix(cells)):
            raise InputError(
                f"Column {cells.name!r} has many numbers followed by {word!r}. If they are quantities, remove their "
                "units. If they are categories, name the column in --categorical."
            )
    return Category.fit(cells)


def _fitted(column: Column, cells: Cells) -> Column:
    if isinstance(column, Category):
        return column
    values = column.read(cells)
    known = values[~np.isnan(values)]
    if not known.size:
        return replace(column, had_gaps=True)
    unit = None if column.is_date else unit_of(cells, values)
    return replace(column, median=float(np.median(known)), had_gaps=known.size < values.size, unit=unit)
