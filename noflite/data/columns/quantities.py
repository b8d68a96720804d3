"""Reading a column as numbers. What could be read in two ways is refused, never guessed."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from noflite.arrays import Array
from noflite.data.columns.cells import Cells
from noflite.data.columns.conventions import FEW_VALUES, shown_decimal
from noflite.data.columns.numbers import (
    CURRENCY,
    DASHES,
    MISSING,
    is_among,
    matches,
    normalise,
    parse_numbers,
    parse_plain,
)
from noflite.data.columns.units import unit_of
from noflite.errors import InputError

INITIALS_OF_TRUTH = (("y", "n"), ("t", "f"))
_AMOUNT = rf"{CURRENCY}|\d\)|\d,\d{{3}}\.|\d\.\d{{3}},"


def read_numbers(cells: Cells, decimal: str | None) -> Array:
    """Read a column as numbers.

    Parameters
    ----------
    cells : Cells
    decimal : {".", ","} or None
        The mark under which a doubtful number such as 1.234 is read. With None, such a number is refused.

    Returns
    -------
    ndarray
        NaN where a cell is missing.

    Raises
    ------
    InputError
        Naming the first cell that is no number, is infinite, or is in doubt.
    """
    numbers = cells.stored_numbers
    if not cells.holds_numbers:
        numbers = np.where(np.isnan(numbers), _from_text(cells, decimal), numbers)
        _check_dashes(cells, numbers, only_among_amounts=True)
    if np.isinf(numbers).any():
        raise cells.error_at(int(np.isinf(numbers).argmax()), "is infinite, or too large to compute with")
    return numbers


def read_outcome(cells: Cells, decimal: str | None) -> Array:
    """Read an outcome as `read_numbers` does.

    A row without an outcome is left out, so a dash that may mean zero is refused even where the numbers don't look
    like amounts of money. So is a duration, since the effect would have no stated unit.
    """
    if cells.values.dtype.kind == "m":
        raise InputError(f"The outcome {cells.name!r} holds durations. Give it as numbers, in a unit such as days.")
    if not cells.holds_numbers:
        for yes, no in INITIALS_OF_TRUTH:
            says_yes, says_no = (is_among(cells.texts, frozenset({letter})) for letter in (yes, no))
            if (says_yes | says_no).any() and (says_yes | says_no | cells.missing()).all():
                return np.where(says_yes | says_no, says_yes, np.nan)
    numbers = read_numbers(cells, decimal)
    if not cells.holds_numbers:
        unit_of(cells, numbers)  # refuses a mix of units
        _check_dashes(cells, numbers, only_among_amounts=False)
    return numbers


def look_like_numbers(cells: Cells) -> bool:
    """Tell a column of numbers, perhaps with mistakes in it, from a column of labels."""
    if cells.holds_numbers:
        return True
    if parse_plain(cells.texts, ".") is not None:
        return not _has_padded_twins(cells.texts)
    texts = pc.unique(cells.texts).drop_null()
    texts = texts.filter(~is_among(texts, MISSING))
    is_number = ~np.isnan(parse_numbers(texts, "."))
    is_number[~is_number] = ~np.isnan(parse_numbers(texts.filter(~is_number), ","))
    if is_number.all():
        return not _has_padded_twins(texts)
    stored = cells.stored_numbers[~np.isnan(cells.stored_numbers)]
    return is_number.sum() + len(np.unique(stored)) > FEW_VALUES


def shared_suffix(cells: Cells) -> str | None:
    """Give the word, such as kg, that follows a number in many of a column's distinct cells, if there is one."""
    suffixes = pc.extract_regex(normalise(pc.unique(cells.texts)), r"^-?\d[\d.,]* ?(?P<word>[\pL°/]+)$")
    counts = Counter(pc.struct_field(suffixes, "word").drop_null().to_pylist())
    if not counts:
        return None
    word, count = counts.most_common(1)[0]
    is_shared = count > max(FEW_VALUES, len(suffixes) / 2)
    return word if is_shared and word != "th" else None  # 4th is a rank


def _has_padded_twins(texts: pa.Array) -> bool:
    """Whether 01 and 1 both occur, and not as a slip among many numbers. Such a column holds codes."""
    padded = r"^\s*0\d+\s*$"
    if not matches(texts, padded).any():
        return False
    texts = pc.unique(pc.utf8_trim_whitespace(texts))
    whole = texts.filter(matches(texts, r"^\d+$"))
    twins = len(whole) - len(pc.unique(pc.utf8_ltrim(whole, "0")))
    return twins > 0 and (len(texts) <= FEW_VALUES or twins >= len(texts) / 4)


def _from_text(cells: Cells, decimal: str | None) -> Array:
    texts = cells.texts
    mark = shown_decimal(texts) or decimal or "."
    numbers = parse_numbers(texts, mark)
    unread = np.flatnonzero(np.isnan(numbers))
    wrong = unread[~is_among(texts.take(unread).fill_null(""), MISSING)] if unread.size else unread
    if wrong.size:
        row = int(wrong[0])
        if not np.isnan(parse_numbers(texts[row : row + 1], _other(mark))[0]):
            raise cells.error_at(row, f"doesn't have the column's decimal mark, {mark!r}. Correct it")
        raise cells.error_at(
            row, "isn't a number. Correct it or leave it empty. If a covariate holds labels, name it in --categorical"
        )
    if mark != decimal:
        others = parse_numbers(texts, _other(mark))
        if (doubtful := np.flatnonzero(~np.isnan(others) & (others != numbers))).size:
            advice = f"Its column has {mark!r} as the mark, unlike the rest" if decimal else "Say which with --decimal"
            raise cells.error_at(int(doubtful[0]), f"may hold a decimal mark or a thousands separator. {advice}")
    return numbers


def _check_dashes(cells: Cells, numbers: Array, *, only_among_amounts: bool) -> None:
    """Accountants write zero as a dash. So a dash is surely a gap only where zeros are written out."""
    gaps = np.flatnonzero(np.isnan(numbers))
    if not gaps.size or (numbers == 0).any():
        return
    dashes = gaps[is_among(cells.texts.take(gaps), DASHES)]
    if dashes.size and (not only_among_amounts or matches(normalise(pc.unique(cells.texts)), _AMOUNT).any()):
        problem = f"may mean zero or a missing value, in {dashes.size:,} of the rows. Write 0, or leave the cell empty"
        raise cells.error_at(int(dashes[0]), problem)


def _other(mark: str) -> str:
    return "," if mark == "." else "."
