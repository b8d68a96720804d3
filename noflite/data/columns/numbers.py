"""Reading text as numbers, a whole column at a time.

Arrow's regular expressions never backtrack, so the time grows only with the length of the text.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from noflite.arrays import Array

_SPREADSHEET_ERRORS = "#n/a #div/0! #value! #ref! #name? #num! #null! #spill! #calc! #nv #n/d #wert! #valeur! #valor!"
NO_VALUE = frozenset({"", "nan", "<na>", r"\n", *_SPREADSHEET_ERRORS.split()})
"""What programs write for a missing value or a failed formula, in lower case. Nobody uses these as codes."""

DASHES = frozenset({"-", "\N{EN DASH}", "\N{EM DASH}"})
MISSING = NO_VALUE | DASHES | {"na", "n/a", "nat", "null", ".", "?"}
"""All that is missing in a column of numbers or dates."""

TRUTH = {"true": 1, "false": 0, "yes": 1, "no": 0}
INVISIBLE = "[\x00\u200b-\u200f\ufeff]"
CURRENCY = r"(?:[a-z]{0,2}\p{Sc}|aud|cad|chf|dkk|eur|gbp|inr|jpy|nok|sek|usd|kr\.?|zł)"
"""A sign or a common abbreviation, in lower case."""

_SPACERS = " '\u2019"  # between thousands, as in French and Swiss numbers
_TRIAL_ROWS = 100


def normalise(texts: pa.Array) -> pa.Array:
    """Put text in lower case, with ordinary digits and single spaces. A power or a fraction stops being a digit."""
    texts = pc.replace_substring_regex(texts, r"\p{No}", "^")
    texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), INVISIBLE, "")
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(pc.utf8_lower(texts), r"\s+", " "))


def map_normalised(function: Callable[[pa.Array], ArrayLike], texts: pa.Array) -> Array:
    """Apply a function to the distinct texts, once they are normalised, and give each row its result."""
    encoded = pc.dictionary_encode(texts, "encode")
    return np.asarray(function(normalise(encoded.dictionary)))[np.asarray(encoded.indices)]


def is_among(texts: pa.Array, words: frozenset[str]) -> Array:
    """Tell which texts are one of these lower-case words, whatever their own case and spaces."""
    return map_normalised(lambda distinct: pc.is_in(distinct, pa.array(sorted(words))), texts)


def matches(texts: pa.Array, pattern: str) -> Array:
    """Tell which texts contain a regular expression. A null doesn't."""
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))


def contains(texts: pa.Array, part: str) -> bool:
    """Tell whether any of the texts contains this one."""
    return bool(pc.any(pc.match_substring(texts, part)).as_py())


def parse_plain(texts: pa.Array, decimal: str) -> Array | None:
    """Read a column that holds only gaps and bare numbers, which is quick. Give None for any other column."""
    if decimal == ",":
        if contains(texts, "."):
            return None
        texts = pc.replace_substring(texts, ",", ".")
    texts = pc.if_else(pc.is_in(texts, pa.array(["", "NA"])), None, texts)
    with suppress(pa.ArrowInvalid):
        pc.cast(texts[:_TRIAL_ROWS], pa.float64())  # a cast that fails is slow, so let it fail early
        return np.asarray(pc.cast(texts, pa.float64()))
    return None


def parse_numbers(texts: pa.Array, decimal: str) -> Array:
    """Read numbers as people write them.

    Parameters
    ----------
    texts : pyarrow.Array
        Such as ``1234.5``, ``$1,234.50``, ``(3)``, ``12%`` and ``yes``.
    decimal : {".", ","}
        The decimal mark. The other of the two separates thousands.

    Returns
    -------
    ndarray
        NaN where a text is missing or isn't a number under this mark.
    """
    if (numbers := parse_plain(texts, decimal)) is not None:
        return numbers
    return map_normalised(lambda distinct: _parse_formatted(distinct, decimal), texts)


def _parse_formatted(texts: pa.Array, decimal: str) -> Array:
    thousands = "," if decimal == "." else "."
    bare = pc.replace_substring(texts, "\N{MINUS SIGN}", "-")
    for pattern, replacement in (
        (f"^{CURRENCY} ?-$|^- ?{CURRENCY}$", "0"),  # as accountants write a zero
        (rf"^([(+-]?){CURRENCY} ?", r"\1"),
        (rf" ?(?:{CURRENCY}|%)(\)?)$", r"\1"),
        (r"^\((.*)\)$", r"-\1"),  # as accountants write a negative
        *((f"^{word}$", str(value)) for word, value in TRUTH.items()),
    ):
        bare = pc.replace_substring_regex(bare, pattern, replacement)
    wholes = [r"\d+", rf"[1-9]\d{{0,2}}(?:\{thousands}\d{{3}})+", rf"\d+(?:[{_SPACERS}]\d{{3}})+"]
    if decimal == ".":
        wholes.append(r"[1-9]\d?(?:,\d\d)+,\d{3}")  # lakhs and crores
    form = rf"^[+-]?(?:(?:(?:{'|'.join(wholes)})(?:\{decimal}\d*)?|\{decimal}\d+)(?:e[+-]?\d+)?|inf|infinity)$"
    digits = pc.replace_substring(pc.replace_substring_regex(bare, f"[{thousands}{_SPACERS}]", ""), ",", ".")
    numbers = np.asarray(pc.cast(pc.if_else(matches(bare, form), digits, None), pa.float64()))
    return np.where(matches(texts, "%"), numbers / 100, numbers)
