"""Reading a column as labels: which spellings are one level, and which level a new spelling belongs to.

A word is the same in any letter case, so Male and male are one level. A code is taken as it is, so AA and Aa are two,
and so are 01 and 1. A column that the user declared categorical is taken exactly.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa

from noflite.arrays import Array
from noflite.data.columns.cells import Cells
from noflite.data.columns.names import plain
from noflite.data.columns.numbers import DASHES, INVISIBLE, MISSING, NO_VALUE, TRUTH, parse_numbers

_HALF_WIDTH = {0xFF01 + offset: 0x21 + offset for offset in range(94)}
_THREE_LETTERS = re.compile(r"[^\W\d_]{3}")
_GENOTYPE = re.compile(r"(?:(\w)\1++)++")  # such as aaa and aabb, in lower case
_SHORT_CODE = 4
_INITIALS = ({"m", "f"}, {"y", "n"})


def clean(text: str) -> str:
    """Remove what can't be seen in a label: stray spaces, invisible characters and other forms of the same letters."""
    return " ".join(re.sub(INVISIBLE, "", unicodedata.normalize("NFC", text)).translate(_HALF_WIDTH).split())


def is_word(text: str) -> bool:
    """Tell whether a label is a word, whose letter case means nothing, rather than a code such as Aa or aBc."""
    if text.casefold() in TRUTH:
        return True
    if not _THREE_LETTERS.search(text) or _GENOTYPE.fullmatch(text.casefold()):
        return False
    return len(text) > _SHORT_CODE or text.islower() or text.isupper() or text.istitle()


def meanings(texts: Sequence[str]) -> list[str]:
    """Give each text's loosest reading: in lower case, with one spelling for each number, so that 1.0 and yes are 1."""
    lowered = [plain(clean(unicodedata.normalize("NFKC", text))) for text in texts]
    point, comma = (parse_numbers(pa.array(lowered, pa.string()), mark) for mark in ".,")
    numbers = np.where(["," in text for text in lowered], comma, point)
    return [text if np.isnan(number) else f"{number:.15g}" for text, number in zip(lowered, numbers, strict=True)]


def read_levels(cells: Cells) -> dict[str, str]:
    """Group a column's spellings into levels.

    Returns
    -------
    dict of str to str
        By spelling, the name of its level, which is the level's commonest spelling. The missing level is named "".
    """
    if cells.is_declared_category:
        return {text: text for text in cells.spellings}
    counts: Counter[str] = Counter()
    for text, count in zip(cells.spellings, np.bincount(cells.distinct[0]).tolist(), strict=True):
        counts[clean(text)] += count
    spellings = sorted(counts, key=lambda text: (-counts[text], text))
    names = {"": ""}
    return {text: names.setdefault(key, text) for text, key in zip(spellings, _keys(spellings), strict=True)}


def in_order(levels: Collection[str]) -> list[str]:
    """Sort levels so that neither the order of the rows nor the case of a word changes their order."""
    return [level for _, level in sorted(zip(meanings(list(levels)), levels, strict=True))]


def find_levels(cells: Cells, levels: Sequence[str], aliases: Mapping[str, str]) -> Array:
    """Give each row's position among known levels, or -1.

    A level that is spelled exactly so, or has that spelling among `aliases`, wins. Failing that, a cell joins the one
    level that means the same, as 1.0 does with 1. But where two known levels differ only in such a way, spelling
    matters, and only a word may change its case.
    """
    places = {level: place for place, level in enumerate(levels)}
    places |= {alias: places[level] for alias, level in aliases.items()}
    found = [places.get(text, places.get(clean(text), -1)) for text in cells.spellings]
    if unknown := [index for index, place in enumerate(found) if place < 0]:
        known = meanings(levels)
        counts = Counter(known)
        by_meaning = {meaning: place for place, meaning in enumerate(known) if counts[meaning] == 1}
        spelling_matters = len(counts) < len(known)
        texts = [clean(cells.spellings[index]) for index in unknown]
        for index, text, meaning in zip(unknown, texts, meanings(texts), strict=True):
            if meaning in by_meaning and (is_word(text) or not spelling_matters):
                found[index] = by_meaning[meaning]
            elif meaning in MISSING:
                found[index] = places.get("", -1)
    return np.array(found, int)[cells.distinct[0]]


def _keys(spellings: list[str]) -> list[str]:
    """Spellings with equal keys are one level. The key of a missing value is ""."""
    lowered = {text.casefold() for text in spellings}
    gaps = _gap_markers(spellings, lowered)
    initials = {letter for pair in _INITIALS if pair <= lowered for letter in pair}
    keys = []
    for text in spellings:
        if text.casefold() in gaps:
            keys.append("")
        elif is_word(text) or text.casefold() in initials:
            keys.append(text.casefold().removesuffix("."))
        else:
            keys.append(text)
    return keys


def _gap_markers(spellings: list[str], lowered: set[str]) -> frozenset[str]:
    """NA or a dash is missing only if it is the column's one way to say so, and doesn't stand beside EU or +."""
    markers = lowered & MISSING
    if len(markers) != 1:
        return NO_VALUE
    if markers <= DASHES and any(set(text) == {"+"} for text in spellings):
        return NO_VALUE
    capitals = {text for text in spellings if re.fullmatch("[A-Z]{2,4}", text) and text.casefold() not in TRUTH}
    if "NA" in capitals and len(capitals) > 1:
        return NO_VALUE
    return MISSING
