"""What a reader is asked for, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from noflite.data.columns.cells import Cells, spell
from noflite.data.columns.names import plain, positions
from noflite.errors import InputError

LINES_ABOVE_HEADER = 50
MOST_BYTES = 2_000_000_000
MOST_VALUES = 250_000_000


@dataclass(frozen=True)
class Wanted:
    """The columns that a command needs.

    Attributes
    ----------
    names : sequence of str
        Those that the user named. The header is the row that holds most of them.
    others : bool
        Whether all the other columns are needed too.
    """

    names: Sequence[str]
    others: bool = False

    def likeness(self, row: Sequence[object]) -> tuple[int, int]:
        """Score a row as the header: by the wanted names in it, and if some are absent, by its width."""
        cells = {plain(spell(cell)) for cell in row} - {""}
        wanted = set(map(plain, self.names))
        found = len(cells & wanted)
        return found, len(cells) if found < len(wanted) else 0

    def places(self, header: Sequence[str]) -> list[int]:
        """Give the positions of the needed columns. One without a name is never needed.

        Raises
        ------
        InputError
            If the header lacks a wanted name, or has it twice.
        """
        named = [place for place, name in enumerate(header) if name]
        found = positions(self.names, [header[place] for place in named])
        return named if self.others else [named[place] for place in sorted(set(found))]


@dataclass(frozen=True)
class Table:
    """The data in a file.

    Attributes
    ----------
    header : list of str
        The names of all its columns. A column without a name has "".
    frame : pandas.DataFrame
        The wanted columns. Text stays text, and the index says where each row is in the file.
    layout : str
        How the file was read, in words.
    separator : str or None
        What separates the cells of a text file.
    empty : pandas.Index
        The rows of `frame` that have no value in any column of the file.
    left_out : dict of str to int
        The count of each kind of row under the header that isn't data, such as a row of totals.
    value_labels : dict
        By column, the labels that a statistics package gives to its codes.
    problems : dict of str to str
        By column, why it can't be used.
    """

    header: list[str]
    frame: pd.DataFrame
    layout: str
    separator: str | None = None
    empty: pd.Index = field(default_factory=lambda: pd.Index([]))
    left_out: dict[str, int] = field(default_factory=dict)
    value_labels: dict[str, dict[object, str]] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)

    @property
    def rows_in_file(self) -> int:
        """The number of rows under the header, whether data or not."""
        return len(self.frame) + sum(self.left_out.values())

    def column(self, name: str) -> Cells:
        """Give a column as it is stored, under the file's own spelling of its name."""
        names = self.frame.columns
        place = names.get_loc(name) if name in names else None
        if not isinstance(place, int):  # it is spelled another way, or two columns have this name
            (place,) = positions([name], list(names))
        name = names[place]
        if name in self.problems:
            raise InputError(self.problems[name])
        return Cells(name, self.frame.iloc[:, place])

    def labelled(self, name: str) -> Cells:
        """Give a column with its value labels in place of its codes, as a category, or as it is if it has none."""
        cells = self.column(name)
        if labels := self.value_labels.get(cells.name):
            return cells.as_category([labels.get(value, spell(value)) for value in cells.distinct[1]])
        return cells


def column_names(row: Sequence[object]) -> list[str]:
    """Give a header's cells as names, with single spaces."""
    return [" ".join(spell(cell).split()) for cell in row]


def check_values(rows: int, columns: int) -> None:
    """Refuse a table that is too large to hold, before it is read."""
    if rows * columns > MOST_VALUES:
        raise InputError(
            f"The table has {rows:,} rows of {columns:,} columns, but at most {MOST_VALUES:,} values are read. "
            "Split it, or name fewer columns."
        )
