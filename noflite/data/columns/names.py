"""Finding columns by name, whatever their letter case or stray spaces, and quoting users' text in messages."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence

from noflite.errors import InputError

_LONGEST_QUOTE = 60


def plain(name: object) -> str:
    """Spell a name in lower case, with single spaces and with each accent joined to its letter."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split()).casefold()


def positions(wanted: Iterable[str], names: Sequence[str]) -> list[int]:
    """Find where each wanted column is among `names`. A name spelled exactly so wins.

    Raises
    ------
    InputError
        If a column is absent, or if several have its name.
    """
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        exact.setdefault(name, []).append(place)
        loose.setdefault(plain(name), []).append(place)
    found = []
    for name in wanted:
        places = exact.get(name) or loose.get(plain(name), [])
        if len(places) > 1:
            raise InputError(f"{len(places)} columns are named {name!r}. Rename or remove all but one.")
        if not places:
            nearest = difflib.get_close_matches(plain(name), loose, n=1)
            hint = f"Did you mean {names[loose[nearest[0]][0]]!r}?" if nearest else f"The columns: {listed(names)}."
            raise InputError(f"There is no column named {name!r}. {hint}")
        found += places
    return found


def quoted(value: object) -> str:
    """Quote a value for a message, cut short if it is long."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}...")


def listed(items: Sequence[object], most: int = 12) -> str:
    """Quote the first few items, and count the rest."""
    return ", ".join(map(quoted, items[:most])) + (f" and {len(items) - most} more" if len(items) > most else "")


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
