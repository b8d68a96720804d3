"""Turning covariates into numbers, in one way for fitting and predicting."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from noflite.arrays import Array, Matrix
from noflite.errors import InputError
from noflite.inputs.cells import Cells
from noflite.inputs.names import positions
from noflite.observed import checked_covariates

DECIMAL = "noflite_decimal"
"""The key in a data frame's `attrs` that gives the decimal mark of its text."""

MOST_LEVELS = 100
_FEW_VALUES = 12


@dataclass(frozen=True)
class Quantity:
    """A number, a truth value or a date. A gap gets the median, and a column that marks gaps if training had any."""

    name: str
    is_date: bool
    median: float
    had_gaps: bool

    @property
    def kind(self) -> str:
        return "date" if self.is_date else "number"

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name} (missing)"][: 1 + self.had_gaps]

    def encode(self, cells: Cells) -> tuple[Array, Array]:
        """The features, and which rows hold something that training never did."""
        values = _quantities(cells, self.is_date)
        gaps = np.isnan(values)
        features = np.column_stack([np.where(gaps, self.median, values), gaps][: 1 + self.had_gaps])
        return features, gaps & (not self.had_gaps)


@dataclass(frozen=True)
class Category:
    """One column a level, missing being one. A rare or unseen level gets the average of the others' columns."""

    name: str
    levels: tuple[str, ...]
    shares: Array
    kind = "category"

    @property
    def features(self) -> list[str]:
        return [f"{self.name} = {level or '(missing)'}" for level in self.levels]

    def encode(self, cells: Cells) -> tuple[Array, Array]:
        places = {level: place for place, level in enumerate(self.levels)}
        codes = np.array([places.get(label, -1) for label in cells.labels()])
        return np.vstack([np.eye(len(self.levels)), self.shares])[codes], codes < 0


@dataclass(frozen=True)
class Encoder:
    """A data frame's columns are found by name, and an array's by position. Plain numbers pass straight through."""

    width: int
    columns: tuple[Quantity | Category, ...]
    named: bool

    @classmethod
    def fit(cls, x: Any) -> Encoder:
        if sparse.issparse(x):
            return cls(x.shape[1], (), False)
        frame = _frame(x)
        names = list(map(str, frame.columns))
        positions(names, names)
        return cls(
            len(names), tuple(_column(_cells(frame, place)) for place in range(len(names))), hasattr(x, "columns")
        )

    @property
    def features(self) -> list[str]:
        return [name for column in self.columns for name in column.features] or list(map(str, range(self.width)))

    def encode(self, x: Any) -> tuple[Matrix, Array]:
        """The numbers, and which rows hold a category or a gap that training never did."""
        by_name = self.named and hasattr(x, "columns")
        table = x if sparse.issparse(x) and not self.columns else _frame(x)
        if not by_name and table.shape[1] != self.width:
            raise InputError(f"X has {table.shape[1]} columns, but the model was fitted to {self.width}.")
        if not self.columns:
            return checked_covariates(table), np.zeros(table.shape[0], bool)
        names = list(map(str, table.columns))
        places = positions((column.name for column in self.columns), names) if by_name else range(self.width)
        parts = [column.encode(_cells(table, place)) for column, place in zip(self.columns, places, strict=True)]
        return np.hstack([part[0] for part in parts]), np.any([part[1] for part in parts], axis=0)


def typed_for(columns: tuple[Quantity | Category, ...], frame: pd.DataFrame) -> pd.DataFrame:
    """These columns with their numbers and dates parsed, so that any part of the table is read as the whole is."""
    typed = {}
    for column, place in zip(columns, positions((c.name for c in columns), list(frame.columns)), strict=True):
        values = frame.iloc[:, place]
        if isinstance(column, Quantity):
            values = _quantities(_cells(frame, place), column.is_date)
            values = pd.to_datetime((values * 86_400).round(), unit="s") if column.is_date else values
        typed[column.name] = values
    return pd.DataFrame(typed, copy=False)


def _frame(x: Any) -> pd.DataFrame:
    if hasattr(x, "columns"):
        frame = x if isinstance(x, pd.DataFrame) else pd.DataFrame({name: np.asarray(x[name]) for name in x.columns})
    else:
        array = x.toarray() if sparse.issparse(x) else np.asarray(x)
        if array.ndim != 2:
            raise InputError(f"X must be a table of rows and columns, not an array of shape {array.shape}.")
        frame = pd.DataFrame(array, copy=False)
    if frame.empty:
        raise InputError(f"X must have at least one row and one column, but its shape is {frame.shape}.")
    return frame


def _cells(frame: pd.DataFrame, place: int) -> Cells:
    return Cells(str(frame.columns[place]), frame.iloc[:, place], frame.attrs.get(DECIMAL))


def _quantities(cells: Cells, is_date: bool) -> Array:
    return cells.days() if is_date else cells.numbers()


def _column(cells: Cells) -> Quantity | Category:
    if not isinstance(cells.values.dtype, pd.CategoricalDtype):
        share = cells.share_of_numbers()
        is_date = share < 1 and cells.look_like_dates()
        # Many numbers among a few words are a column of numbers with mistakes, which `_quantities` points out.
        if is_date or share == 1 or share * len(cells.texts) > _FEW_VALUES:
            values = _quantities(cells, is_date)
            known = values[~np.isnan(values)]
            return Quantity(
                cells.name, is_date, float(np.median(known)) if known.size else 0.0, known.size < values.size
            )
    levels, counts = np.unique(cells.labels(), return_counts=True)
    if len(levels) > max(_FEW_VALUES, counts.sum() / 4):
        raise InputError(
            f"Column {cells.name!r} has {len(levels)} different texts, such as {levels[-1]!r}, in {counts.sum()} rows. "
            "If it is an id or free text, leave it out. If it holds numbers, remove their units."
        )
    kept = np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])
    return Category(cells.name, tuple(levels[kept]), counts[kept] / counts[kept].sum())
