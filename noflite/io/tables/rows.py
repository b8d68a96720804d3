"""Telling the data in a sheet or a text file from the rows around it: repeated headers, totals and notes."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from noflite.arrays import Array
from noflite.data.columns.cells import Cells, spell
from noflite.data.columns.conventions import shown_decimal
from noflite.data.columns.numbers import parse_numbers
from noflite.io.tables.table import Table, Wanted, column_names

MOST_FOOTER_ROWS = 50

_NOTE = re.compile(r"(?:sources?|notes?)(?::|$)|[*#©†] ?[^\W\d_]+ ", re.IGNORECASE)
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?|summe:?|gesamt:?|mean:?|average:?", re.IGNORECASE)
_PADDING = " \t\xa0\ufeff"  # the last is the byte-order mark of a file that was joined on
_ROWS_TO_BE_SURE = 10
_ROUNDING = 1e-3


def data_rows(
    grid: pd.DataFrame, header: list[str], wanted: Wanted, layout: str, *, uneven: Collection[int] = ()
) -> Table:
    """Keep the rows of data, and count the others.

    An empty row among the data is kept, so that the rows after it keep their places.

    Parameters
    ----------
    grid : pandas.DataFrame
        Every cell under the header, with the lines of the file as its index.
    header : list of str
        One name for each column.
    wanted : Wanted
    layout : str
        How the file was read, in words.
    uneven : collection of int
        The lines that had too few or too many cells.
    """
    places = wanted.places(header)
    left_out: Counter[str] = Counter()
    repeats = _rows_equal_to(grid, header)
    if repeats.any():
        left_out["repeating the header"] = int(repeats.sum())
        grid = grid[~repeats]

    empty = _rows_equal_to(grid, [""] * len(header))
    filled = np.flatnonzero(~empty)
    for _ in range(min(MOST_FOOTER_ROWS, len(filled) - 1)):
        last = filled[-1]
        row, line = column_names(grid.iloc[last].tolist()), grid.index[last]
        # A gap sets apart everything under it, as a table's notes may run over several lines.
        set_apart = line in uneven or _under_a_gap(grid, filled)
        if _is_note(row, set_apart):
            left_out[f"of notes ({grid.index.name} {line})"] = 1
        elif _is_totals(row, grid.iloc[:last]):
            left_out[f"of totals ({grid.index.name} {line})"] = 1
        else:
            break
        filled = filled[:-1]

    end = filled[-1] + 1 if len(filled) else 0
    if empty[end:].any():
        left_out["empty"] = int(empty[end:].sum())
    frame = grid.iloc[:end, places].set_axis([header[place] for place in places], axis=1)
    return Table(header, frame, layout, empty=frame.index[empty[:end]], left_out=dict(left_out))


def _rows_equal_to(grid: pd.DataFrame, row: list[str]) -> Array:
    """Tell which rows hold just these texts. Each column is read only in the rows that still may."""
    equal = np.ones(len(grid), bool)
    for place, text in enumerate(row):
        if not equal.any():
            break
        column = grid.iloc[:, place]
        cells = Cells("", column if equal.all() else column[equal])
        same = np.asarray(pc.equal(pc.utf8_trim(cells.texts.fill_null(""), _PADDING), text))
        equal[equal] = same & np.isnan(cells.stored_numbers)
    return equal


def _under_a_gap(grid: pd.DataFrame, filled: Array) -> bool:
    return bool((np.diff(grid.index[filled[-MOST_FOOTER_ROWS:]]) > 1).any())


def _is_note(row: list[str], set_apart: bool) -> bool:
    """Tell whether a row fills few cells, and either starts as notes do or is prose set apart from the table."""
    texts = [text for text in row if text]
    if len(row) == 1 or 2 * len(texts) > len(row):
        return False
    if _NOTE.match(texts[0]):
        return True
    has_number = not np.isnan(parse_numbers(pa.array(texts), ".")).all()
    return set_apart and " " in texts[0] and not has_number


def _is_totals(row: list[str], above: pd.DataFrame) -> bool:
    """Tell whether a row says that it holds totals, as no row above does, or each of its numbers is a column's sum."""
    first = next(place for place, text in enumerate(row) if text)
    says_so = bool(_TOTAL.fullmatch(row[first])) and row[first] not in map(spell, above.iloc[:, first].unique())
    if says_so and len(above) >= _ROWS_TO_BE_SURE:
        return True
    if not says_so and len(above) < _ROWS_TO_BE_SURE:
        return False
    sums = 0
    for place, text in enumerate(row):
        if not re.search(r"\d", text) or re.search(r"[^\W\d_eE]", text):
            continue
        cells = Cells("", above.iloc[:, place])
        mark = shown_decimal(cells.texts) or "."
        total = parse_numbers(pa.array([text]), mark)[0]
        if np.isnan(total):
            continue
        numbers = np.where(np.isnan(cells.stored_numbers), parse_numbers(cells.texts, mark), cells.stored_numbers)
        numbers = numbers[np.isfinite(numbers)]
        if not np.isclose(total, numbers.sum(), rtol=_ROUNDING):
            return False
        if numbers.size and abs(total) > np.abs(numbers).max():  # or else it may just be a rare event
            sums += 1
    return sums >= (1 if says_so else 2)
