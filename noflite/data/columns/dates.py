"""Reading a column as dates. What could be read in two ways is refused, never guessed."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from noflite.arrays import Array
from noflite.data.columns.cells import Cells
from noflite.data.columns.conventions import sole
from noflite.data.columns.numbers import MISSING, is_among, matches, normalise
from noflite.errors import InputError

SECONDS_A_DAY = 86_400

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_YEAR = r"(?:\d{4}|\d\d)"
_GAP = "[-/., ]{0,2}"
_TIME = r"(?:,?[ t:](?:at )?\d.*)?"
_YEAR_LAST = rf"^(\d\d?)([-/.])(\d\d?)[-/.]({_YEAR})({_TIME})$"
_FORMS = (
    r"^\d{4}-(?:0[1-9]|1[0-2])$",
    rf"^\d{{4}}[-/.]\d\d?[-/.]\d\d?{_TIME}$",
    _YEAR_LAST,
    rf"^{_WEEKDAY}(?:(?:{_DAY}{_GAP})?{_MONTH}|{_MONTH}{_GAP}{_DAY}){_GAP}{_YEAR}{_TIME}$",
    rf"^\d{{4}}{_GAP}{_MONTH}(?:{_GAP}{_DAY})?{_TIME}$",
)
_SPAN_OF_YEARS = re.compile(r"\d\d(\d\d)-(\d\d)")
_LONGEST_DATE = 64
_ADVICE = "Write dates like 2024-01-31, or name a column of labels in --categorical"


def look_like_dates(cells: Cells) -> bool:
    """Tell whether most of a column's distinct values have the form of a date. School years, as 2010-11, don't."""
    if cells.holds_dates or np.mean(~np.isnan(cells.stored_numbers)) > 0.5 or cells.holds_numbers:
        return cells.holds_dates
    texts = pc.unique(cells.texts).drop_null()
    texts = normalise(texts.filter(~is_among(texts, MISSING)))
    if 2 * matches(texts, "|".join(_FORMS)).sum() <= len(texts):
        return False
    spans = (_SPAN_OF_YEARS.fullmatch(text.as_py()) for text in texts)
    return not all(span and int(span[2]) == (int(span[1]) + 1) % 100 for span in spans)


def shown_day_first(cells: Cells) -> bool | None:
    """Tell whether the day comes first, as in 31/01/2024 and 01.02.2024. Give None if no date shows it."""
    return sole(_orders(_distinct_texts(cells)))


def read_days(cells: Cells, day_first: bool | None) -> Array:
    """Read a column as days since 1970.

    Parameters
    ----------
    cells : Cells
    day_first : bool or None
        How a doubtful date such as 01/02/2024 is read. With None, such a date is refused.

    Returns
    -------
    ndarray
        NaN where a cell is missing.

    Raises
    ------
    InputError
        Naming a cell that is no date, or that is in doubt.
    """
    if cells.holds_dates:
        return np.asarray(pa.array(cells.values).cast(pa.timestamp("s"), safe=False).cast(pa.int64())) / SECONDS_A_DAY
    codes, texts = cells.distinct[0], _distinct_texts(cells)

    def error(place: int, problem: str) -> InputError:
        return cells.error_at(int(np.argmax(codes == place)), f"{problem}. {_ADVICE}")

    if len(_orders(texts)) > 1:
        day_first = None
    year_first = []
    for place, text in enumerate(texts):
        if len(text) > _LONGEST_DATE or (re.fullmatch(r"[-+.,\d]+", text) and not re.search("|".join(_FORMS), text)):
            raise error(place, "isn't a date")
        if text and not re.search(r"\d{4}", text):
            raise error(place, "isn't a date with a four-digit year")
        if date := re.fullmatch(_YEAR_LAST, text):
            if day_first is None and int(date[1]) != int(date[3]):
                raise error(place, "may have the day or the month first")
            day, month = (date[1], date[3]) if day_first else (date[3], date[1])
            text = f"{date[4]}-{month:0>2}-{day:0>2}{date[5]}"
        year_first.append(re.sub(r"(\d{4}):", r"\1 ", text).upper())  # SAS puts a colon before the time
    stamps = pd.to_datetime(year_first, format="mixed", errors="coerce", utc=True)
    days = np.where(stamps.isna(), np.nan, stamps.as_unit("s").asi8 / SECONDS_A_DAY)
    for place in np.flatnonzero(np.isnan(days)).tolist():
        if texts[place]:
            raise error(place, "isn't a date")
    return days[codes]


def _distinct_texts(cells: Cells) -> list[str]:
    """Give the texts in the order of `cells.distinct`, with "" for a missing one."""
    texts = normalise(pa.array(cells.spellings, pa.string())).to_pylist()
    return ["" if text in MISSING else text for text in texts]


def _orders(texts: list[str]) -> set[bool]:
    """Collect True if some date must have its day first, and False if some date must have its month first."""
    orders = set()
    for date in filter(None, map(re.compile(_YEAR_LAST).fullmatch, texts)):
        if int(date[3]) > 12:
            orders.add(False)
        elif int(date[1]) > 12 or date[2] == ".":
            orders.add(True)
    return orders
