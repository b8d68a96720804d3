"""The unit that a column's numbers are written in. Numbers in different units are never taken for one quantity."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from noflite.arrays import Array
from noflite.data.columns.cells import Cells
from noflite.data.columns.numbers import CURRENCY, TRUTH, is_among, map_normalised, matches

PERCENT = "%"
TRUTH_VALUE = "yes/no"
FRACTION = "fraction"
"""Bare numbers between -1 and 1, with which a percentage agrees."""
BARE = "number"

_SIGN = f"(?P<sign>%|{CURRENCY})"


def unit_of(cells: Cells, numbers: Array) -> str:
    """Tell what a column's numbers are: `PERCENT`, a currency's sign, `TRUTH_VALUE`, `FRACTION` or `BARE`.

    Parameters
    ----------
    cells : Cells
    numbers : ndarray
        The same column, as it was read.

    Raises
    ------
    InputError
        If the column mixes currencies, or percentages with other numbers above 1.
    """
    if not cells.holds_numbers and matches(cells.texts, r"[^-+.,\deE ]").any():
        signs = map_normalised(_signs, cells.texts)
        signed = np.flatnonzero(signs != "")
        if signed.size:
            unit = signs[signed[0]]
            odd = (signs != "") & (signs != unit)
            if unit == PERCENT:  # beside 12%, a bare 15 may mean 15% or 1,500%
                odd |= (signs == "") & (np.abs(numbers) > 1)
            if odd.any():
                raise cells.error_at(int(odd.argmax()), f"isn't in {unit}, as others in its column are. Use one unit")
            return unit
        if is_among(cells.texts, frozenset(TRUTH)).any():
            return TRUTH_VALUE
    return BARE if (np.abs(numbers) > 1).any() else FRACTION


def require_unit(cells: Cells, numbers: Array, fitted: str | None) -> None:
    """Raise an `InputError` if a column's text may be in another unit than `fitted`, that of the training table."""
    if cells.holds_numbers or np.isnan(numbers).all():
        return
    unit = unit_of(cells, numbers)
    units = {unit, fitted or unit}
    if PERCENT in units:
        agree = units <= {PERCENT, FRACTION}
    elif fitted == TRUTH_VALUE:
        agree = unit in (TRUTH_VALUE, FRACTION)  # and not codes such as 1 and 2
    else:
        currencies = units - {TRUTH_VALUE, FRACTION, BARE}
        agree = len(currencies) <= 1
    if not agree:
        written = "bare numbers" if fitted in (FRACTION, BARE) else fitted
        row = int(np.nanargmax(np.abs(numbers)))
        raise cells.error_at(row, f"may be in another unit. The model was fitted to this column in {written}")


def _signs(normalised: pa.Array) -> list[str]:
    """Give each text's percent or currency sign, or "" if it has none."""
    return pc.struct_field(pc.extract_regex(normalised, _SIGN), "sign").fill_null("").to_pylist()
