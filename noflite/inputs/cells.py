"""Reading a column's cells as numbers, dates or labels. What could be read in two ways is refused, never guessed."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from noflite.arrays import Array
from noflite.errors import InputError
from noflite.inputs.names import plain

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "<na>", ".", "-", "?"})
TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
EITHER = "either"
"""In place of a decimal mark: even 1.234 is in doubt, as it is in a file separated by semicolons."""

_NUMBER = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)")
_INVISIBLE = re.compile("[\\x00\\u200b-\\u200f\\ufeff]")
_ORNAMENT = re.compile(r"[$€£¥%]|(?<=\d)[ '\u2019](?=\d{3}(?!\d))|^ | $")
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?:\{other}\d*)?") for mark, other in (",.", ".,")
}
_YEAR_FIRST = re.compile(r"\d{4}(?:-\d\d|([-/.])\d\d?\1\d\d?(?:[ t].*)?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?: .*)?")
_MONTH_NAMED = re.compile(r"(?=.*\d{4}).*\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*")
_SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class Cells:
    """Text is parsed once for each distinct value. `decimal` is the decimal mark, where the caller knows it."""

    name: str
    values: pd.Series
    decimal: str | None = None

    @cached_property
    def _distinct(self) -> tuple[Array, list[str]]:
        codes, values = pd.factorize(self.values)
        texts = (plain(_INVISIBLE.sub("", unicodedata.normalize("NFKC", str(value)))) for value in values.tolist())
        return codes, ["" if text in MISSING else text for text in texts]

    @property
    def texts(self) -> list[str]:
        """The distinct cells that aren't missing."""
        return [text for text in self._distinct[1] if text]

    @cached_property
    def _plain_numbers(self) -> Array | None:
        """The whole column at once, if it is numeric already or its text is just digits and the decimal mark."""
        if types.is_numeric_dtype(self.values.dtype) and not types.is_complex_dtype(self.values.dtype):
            return self.values.to_numpy(float, na_value=np.nan)
        if not isinstance(self.values.dtype, pd.ArrowDtype | pd.StringDtype):
            return None
        try:
            text = pa.array(self.values)
            if self.decimal in (",", EITHER) and pc.any(pc.match_substring(text, ".")).as_py():
                return None
            text = pc.replace_substring(text, ",", ".") if self.decimal == "," else text
            return np.asarray(pc.cast(pc.if_else(pc.is_in(text, pa.array(["", "NA"])), None, text), pa.float64()))
        except pa.ArrowException:
            return None

    def numbers(self) -> Array:
        """NaN where missing."""
        values = self._numbers_from_text() if self._plain_numbers is None else self._plain_numbers
        if np.isinf(values).any():
            raise self.error_at(int(np.isinf(values).argmax()), "is infinite")
        return values

    def _numbers_from_text(self) -> Array:
        parsed = self._parsed
        for text in self.texts:
            if text not in parsed:
                raise self.error(text, "isn't a number. Correct it, or leave it empty")
        return self._by_row([parsed.get(text, np.nan) for text in self._distinct[1]], np.nan)

    def share_of_numbers(self) -> float:
        if self._plain_numbers is not None or not self.texts:
            return 1.0
        return np.mean([text in self._parsed for text in self.texts]).item()

    def labels(self) -> Array:
        """In lower case, with "" where missing. Numbers and truth values are spelled one way, so 1.0 and yes are 1."""
        texts = self._distinct[1]
        numbers = (TRUTH.get(text, _number(text, "." if "," not in text else ",")) for text in texts)
        return self._by_row([text if n is None else f"{n:.15g}" for text, n in zip(texts, numbers, strict=True)], "")

    def look_like_dates(self) -> bool:
        if types.is_datetime64_any_dtype(self.values.dtype):
            return True
        forms = (_YEAR_FIRST, _YEAR_LAST, _MONTH_NAMED)
        return 2 * sum(any(form.fullmatch(text) for form in forms) for text in self.texts) > len(self.texts)

    def days(self) -> Array:
        """Since 1970, with NaN where missing."""
        if types.is_datetime64_any_dtype(self.values.dtype):
            return _days(pd.DatetimeIndex(pd.to_datetime(self.values, utc=True)))
        texts, day_first = self._distinct[1], self._day_first()
        ordered = [_year_first(text, day_first).upper() for text in texts]
        days = _days(pd.to_datetime(ordered, format="mixed", errors="coerce", utc=True))
        for text, day in zip(texts, days, strict=True):
            if text and (np.isnan(day) or not re.search(r"\d{4}", text) or _NUMBER.fullmatch(text)):
                raise self.error(text, "isn't a date with a four-digit year. Write dates like 2024-01-31")
        return self._by_row(list(days), np.nan)

    def error(self, text: str, problem: str) -> InputError:
        codes, texts = self._distinct
        row = int(np.argmax(codes == texts.index(text)))
        return self.error_at(row, problem)

    def error_at(self, row: int, problem: str) -> InputError:
        label = self.values.index[row]
        where = f"data row {label + 1}" if isinstance(label, int | np.integer) else f"row {label!r}"
        return InputError(f"In column {self.name!r}, {where}, {str(self.values.iloc[row])!r} {problem}.")

    def _by_row(self, values: list[float] | list[str], missing: float | str) -> Array:
        return np.array([*values, missing], object if isinstance(missing, str) else float)[self._distinct[0]]

    @cached_property
    def _parsed(self) -> dict[str, float]:
        """Under the decimal mark that explains more of the column."""
        point = _numbers(self.texts, ".")
        if self.decimal in (None, ".") and len(point) == len(self.texts) and not any("," in text for text in point):
            return point
        comma = _numbers(self.texts, ",")
        if len(point) != len(comma):
            return max(point, comma, key=len)
        for text in point:
            if self.decimal in (None, EITHER) and point[text] != comma.get(text):
                raise self.error(text, "may hold a decimal mark or a thousands separator. Say which with --decimal")
        return comma if self.decimal == "," else point

    def _day_first(self) -> bool:
        dates = [found for text in self.texts if (found := _YEAR_LAST.fullmatch(text))]
        day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
        month_first = any(int(date[3]) > 12 for date in dates)
        for date in dates:
            if day_first == month_first and int(date[1]) != int(date[3]):
                raise self.error(date[0], "may have the day or the month first. Write dates like 2024-01-31")
        return day_first


def _numbers(texts: list[str], decimal: str) -> dict[str, float]:
    return {text: number for text in texts if (number := TRUTH.get(text, _number(text, decimal))) is not None}


def _number(text: str, decimal: str) -> float | None:
    if decimal == "." and _NUMBER.fullmatch(text):
        return float(text)
    bare = _ORNAMENT.sub("", text.replace("\N{MINUS SIGN}", "-")).strip()
    if bare.startswith("(") and bare.endswith(")"):  # as accountants write a negative
        bare = f"-{bare[1:-1]}"
    group = "," if decimal == "." else "."
    if group in bare and not _GROUPED[group].fullmatch(bare):
        return None
    bare = bare.replace(group, "").replace(",", ".")
    return float(bare) / (100 if "%" in text else 1) if _NUMBER.fullmatch(bare) else None


def _year_first(text: str, day_first: bool) -> str:
    if not (date := _YEAR_LAST.fullmatch(text)):
        return text
    day, month = (date[1], date[3]) if day_first else (date[3], date[1])
    return f"{date[4]}-{month:0>2}-{day:0>2}{text[date.end(4) :]}"


def _days(stamps: pd.DatetimeIndex) -> Array:
    return np.where(stamps.isna(), np.nan, stamps.as_unit("s").asi8 / _SECONDS_A_DAY)
