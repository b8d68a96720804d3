"""Finding columns by name, whatever their letter case or stray spaces."""

import difflib
from collections.abc import Iterable, Sequence

from noflite.errors import InputError


def plain(name: object) -> str:
    return " ".join(str(name).split()).casefold()


def positions(wanted: Iterable[str], names: Sequence[str]) -> list[int]:
    """Where each wanted column is. A name spelled exactly so wins."""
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


def listed(items: Sequence[object], most: int = 12) -> str:
    return ", ".join(map(repr, items[:most])) + (f" and {len(items) - most} more" if len(items) > most else "")
