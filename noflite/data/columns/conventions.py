"""How a table writes its numbers and dates: what 1.234 means, and whether 01/02/2024 is in January.

Only the columns in use are evidence. What they leave open is taken from the table that the model was fitted to.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from noflite.data.columns.cells import Cells
from noflite.data.columns.numbers import contains, matches, parse_numbers

FEW_VALUES = 12
"""A column with no more distinct values than this may hold codes."""

_TRIAL_ROWS = 1000
_USUAL_DECIMAL: dict[str | None, str] = {",": ".", ";": ","}

Choice = TypeVar("Choice", str, bool)


@dataclass(frozen=True)
class Conventions:
    """How a column's text is read. None means that nothing shows it.

    Attributes
    ----------
    decimal : {".", ","} or None
        The decimal mark.
    day_first : bool or None
        Whether the day comes before the month in a date such as 01/02/2024.
    separator : str or None
        What separates the cells of the file, which hints at its decimal mark.
    """

    decimal: str | None = None
    day_first: bool | None = None
    separator: str | None = None


UNKNOWN = Conventions()


def shown_decimal(texts: pa.Array) -> str | None:
    """Give the decimal mark that a column's unmistakable numbers use, such as 7,05 and 1,234.5, if it has any."""
    for part in (texts[:_TRIAL_ROWS], texts[_TRIAL_ROWS:]):
        marks = [mark for mark in ".," if contains(part, mark)]
        if len(marks) == 1 and matches(part, rf"^-?\d+\{marks[0]}(?:\d\d?|\d{{4,}})$").any():
            return marks[0]  # the usual case, found without parsing
        if marks:
            marked = pc.unique(part.filter(matches(part, "[.,]")))
            point, comma = (np.sum(~np.isnan(parse_numbers(marked, mark))) for mark in ".,")
            if point != comma:
                return "." if point > comma else ","
    return None


def settle_decimals(columns: Sequence[Cells], fitted: Sequence[Conventions], file: Conventions) -> list[str | None]:
    """Choose the decimal mark under which each column's doubtful numbers, such as 1.234, are read.

    Parameters
    ----------
    columns : sequence of Cells
        The columns in use that hold numbers as text.
    fitted : sequence of Conventions
        Those of the same columns when the model was fitted, or `UNKNOWN`.
    file : Conventions
        The file's separator, and the decimal mark if the user gave one.

    Returns
    -------
    list of {".", ","} or None
        None where the evidence is absent or conflicts, so that a doubtful number must be refused.
    """
    if file.decimal:
        return [file.decimal] * len(columns)
    shown = [shown_decimal(cells.texts) for cells in columns]
    # Only a mark that the model didn't already know for its column is evidence about the other columns.
    unexpected = [
        (cells, mark) for cells, mark, old in zip(columns, shown, fitted, strict=True) if mark and mark != old.decimal
    ]
    new_marks = {mark for _, mark in unexpected}
    new_marks_outside_codes = {mark for cells, mark in unexpected if not _may_be_codes(cells)}

    marks = []
    for cells, own, old in zip(columns, shown, fitted, strict=True):
        if own:
            mark = own if new_marks_outside_codes <= {own} else None
        elif new_marks_outside_codes:
            mark = sole(new_marks_outside_codes)
        elif new_marks:
            mark = sole(new_marks | {_USUAL_DECIMAL.get(file.separator, ".")})
        elif old.decimal:
            mark = old.decimal if _carries_over(old, cells, file.separator) else None
        else:
            mark = _default_decimal(cells, file.separator)
        marks.append(mark)
    return marks


def _carries_over(fitted: Conventions, cells: Cells, separator: str | None) -> bool:
    """Tell whether the training file's mark holds for a new one. Another separator may mean another country."""
    if separator == fitted.separator:
        return True
    if separator in _USUAL_DECIMAL:
        return fitted.decimal == _USUAL_DECIMAL[separator]
    return fitted.decimal == "," or not contains(cells.texts, ",")


def _default_decimal(cells: Cells, separator: str | None) -> str | None:
    """Choose a mark where nothing shows one. Spreadsheets save semicolons and tabs where 1.234 is a thousand."""
    if separator == ",":
        return "."
    if separator in (";", "\t") or contains(cells.texts, ","):
        return None
    return "." if contains(cells.texts, ".") else None


def sole(choices: set[Choice]) -> Choice | None:
    """Give the only choice, or None if there are several or none."""
    return next(iter(choices)) if len(choices) == 1 else None


def _may_be_codes(cells: Cells) -> bool:
    """Tell whether a few values keep recurring. They may be no numbers, as when 2,4 lists ticked boxes."""
    texts = cells.texts[:_TRIAL_ROWS]
    return len(pc.unique(texts)) <= min(FEW_VALUES, len(texts) / 3)
