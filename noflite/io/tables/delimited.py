"""Reading a CSV or TSV file as people save it. Every line is accounted for, and every cell stays text."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from noflite.arrays import Array
from noflite.data.columns.names import counted
from noflite.errors import InputError
from noflite.io.tables.rows import MOST_FOOTER_ROWS, data_rows
from noflite.io.tables.table import LINES_ABOVE_HEADER, MOST_BYTES, Table, Wanted, column_names

_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}  # in order of preference
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_LONGEST_ROW = 1 << 24


@dataclass(frozen=True)
class _Header:
    names: list[str]
    separator: str
    first_line: int
    last_line: int


def read_delimited(path: Path, wanted: Wanted) -> Table:
    """Read a text file, gzipped if its name ends in ``.gz``.

    The separator and the header are those that give most of the wanted names. Lines above the header are skipped.
    """
    content, encoding = _content(path)
    head = [line.decode() for line in islice(io.BytesIO(content), 2 * LINES_ABOVE_HEADER)]
    header = max(_candidates(head), key=lambda candidate: wanted.likeness(candidate.names), default=None)
    if header is None:
        raise InputError(f"{path} has no rows of data.")
    wanted.places(header.names)  # an absent column is refused before the file is parsed
    body = content[len("".join(head[: header.last_line]).encode()) :]
    del content

    layout = f"{encoding}, separated by {_SEPARATORS[header.separator]}, header on line {header.first_line}"
    if len(header.names) == 1:  # so a comma in a row is part of its one cell
        header = replace(header, separator="\t")
        layout = f"{encoding}, header on line {header.first_line}"
    width = _width(header, head[header.last_line :])
    if width == len(header.names) + 1 and _has_row_names(head[header.last_line :], header):
        header = replace(header, names=["", *header.names])
    grid, uneven = _parse(path, body, header, width)
    names = [*header.names, *[""] * width][:width]
    table = data_rows(grid, names, wanted, layout, uneven=uneven)

    wrong = {line: count for line, count in uneven.items() if line in table.frame.index}
    for place in range(len(header.names), width):  # beyond the header, cells must be empty
        extra = grid.iloc[:, place].reindex(table.frame.index).str.strip()
        wrong |= dict.fromkeys(extra.index[extra != ""][:1], width)
    if wrong:
        raise _uneven_error(path, min(wrong), wrong[min(wrong)], header)
    return replace(table, separator=header.separator)


def _content(path: Path) -> tuple[bytes, str]:
    """Give the file in UTF-8 with one kind of line end, and the name of the encoding that it had."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except (EOFError, zlib.error) as error:
        raise InputError(f"{path} is cut short or damaged: {error}.") from error
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} holds more than the {MOST_BYTES // 10**6:,} MB that are read. Split it.")
    readings = charset_normalizer.from_bytes(
        content, cp_isolation=list(_ENCODINGS), threshold=np.inf, preemptive_behaviour=False
    )
    reading = min(readings, key=lambda match: list(_ENCODINGS).index(match.encoding), default=None)
    if reading is None or "\0" in str(reading)[:20]:
        raise InputError(f"{path} isn't text in UTF-8, UTF-16 or Windows-1252. Check that its name ends as it should.")
    content = str(reading).encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content, _ENCODINGS[reading.encoding]


def _candidates(lines: list[str]) -> Iterator[_Header]:
    """Try each of the first lines under each separator. Each starts afresh, so a quote in a title does no harm."""
    for separator in _SEPARATORS:
        for start, line in enumerate(lines[:LINES_ABOVE_HEADER]):
            reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=separator != " ")
            with suppress(csv.Error):  # a cell too long to be a name
                names = column_names(next(reader))
                if line.strip() and (separator != " " or (all(names) and not re.search("[,;\t|]", line))):
                    yield _Header(names, separator, start + 1, start + reader.line_num)


def _width(header: _Header, lines: list[str]) -> int:
    """Count the cells in a row. Either the header or the rows may end in extra separators."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        widths.update(len(row) for row in csv.reader(lines, delimiter=header.separator) if len(row) > 1)
    usual = max(widths, key=widths.__getitem__, default=0)
    return len(header.names) if any(header.names[usual:]) else usual


def _has_row_names(lines: list[str], header: _Header) -> bool:
    """Tell whether rows start as R's write.table starts them: with a quoted row number that the header lacks."""
    first = re.fullmatch(r'"\d+"(.).*[^,;|\s]\n?', lines[0])
    return first is not None and first[1] == header.separator


def _parse(path: Path, body: bytes, header: _Header, width: int) -> tuple[pd.DataFrame, dict[int, int]]:
    """Give the cells under the header, by line, and the count of cells in each line that has too few or many.

    Such a line is padded or cut to `width`, since it may yet prove to be a note. A blank line is no row.
    """
    # Arrow would give a blank line as a row of empty cells. With a space in it, it comes to `set_aside`.
    body = body.replace(b"\n\n", b"\n \n").replace(b"\n\n", b"\n \n")
    body = b" " + body if body[:1] in (b"", b"\n") else body
    aside: dict[int, str] = {}
    uneven: list[int] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        aside[row.number - 1] = row.text
        if re.search(r"\w", row.text):
            uneven.append(row.number - 1)
        return "skip" if len(uneven) <= MOST_FOOTER_ROWS else "error"

    columns = list(map(str, range(width)))
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=columns, use_threads=False, block_size=_LONGEST_ROW),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise _first_fault(path, body, header, width) from error

    # A record is a row, or a line that was set aside.
    records = np.delete(np.arange(len(cells) + len(aside)), list(aside))
    breaks = np.zeros(len(cells) + len(aside), int)
    hiding: list[int] = []
    line_count = body.count(b"\n") + (0 if body.endswith(b"\n") else 1)
    if len(breaks) < line_count:  # some cell has a line break in quotes, which may be a stray quote's doing
        breaks[list(aside)] = [text.count("\n") for text in aside.values()]
        hiding = [record for record in uneven if _hides_rows(pa.array([aside[record]]), header, width).any()]
        for column in cells.columns:
            breaks[records] += np.asarray(pc.count_substring(column, "\n"))
            hiding += records[_hides_rows(column, header, width)][:1].tolist()
    earlier_breaks = np.cumsum(breaks) - breaks
    lines = header.last_line + 1 + np.arange(len(breaks)) + earlier_breaks
    if hiding:
        raise _quote_error(path, lines[min(hiding)])

    grid = cells.to_pandas(types_mapper=pd.ArrowDtype).set_axis(pd.Index(lines[records], name="line"))
    split = {int(lines[record]): _split(aside[record], header) for record in uneven}
    if split:
        padded = [[*row, *[""] * width][:width] for row in split.values()]
        others = pd.DataFrame(padded, pd.Index(list(split), name="line"), columns, dtype=pd.ArrowDtype(pa.string()))
        grid = pd.concat([grid, others]).sort_index()
    return grid, {line: len(row) for line, row in split.items()}


def _split(text: str, header: _Header) -> list[str]:
    return next(csv.reader([text[: csv.field_size_limit()]], delimiter=header.separator))


def _hides_rows(texts: pa.Array | pa.ChunkedArray, header: _Header, width: int) -> Array:
    """Tell which cells have swallowed rows: they hold a row's separators for each line break, unlike prose."""
    breaks = np.asarray(pc.count_substring_regex(texts, r"\n\s*\S"))
    if not breaks.any():
        return breaks > 0
    separators = np.asarray(pc.count_substring(texts, header.separator))
    if header.separator in ",;":
        separators = separators - np.asarray(pc.count_substring_regex(texts, rf"{header.separator} \pL"))
    return (breaks > 0) & (separators >= (width - 1) * np.maximum(breaks / 2, 1))


def _first_fault(path: Path, body: bytes, header: _Header, width: int) -> InputError:
    """Find the line that made Arrow give up: one of many with the wrong count of cells, or one with an open quote."""
    reader = csv.reader(map(bytes.decode, io.BytesIO(body)), delimiter=header.separator)
    line = header.last_line + 1
    with suppress(csv.Error):  # a cell without end
        for row in reader:
            runs_on = header.last_line + reader.line_num > line
            if runs_on and _hides_rows(pa.array(row), header, width).any():
                break
            if len(row) != width and re.search(r"\w", "".join(row)):
                return _uneven_error(path, line, len(row), header)
            line = header.last_line + reader.line_num + 1
    return _quote_error(path, line)


def _quote_error(path: Path, line: int) -> InputError:
    return InputError(
        f'In {path}, a quote (") on line {line} opens a cell that runs on over the next rows. '
        'Remove it, or put the cell in quotes and double the quote inside it ("").'
    )


def _uneven_error(path: Path, line: int, count: int, header: _Header) -> InputError:
    message = (
        f"In {path}, line {line} has {counted(count, 'cell')}, but the header has {len(header.names)}. Give each row "
        f"one cell a column, even an empty one, and put quotes around text that holds {header.separator!r}."
    )
    if line == header.last_line + 1 and count == len(header.names) + 1:
        message += " If each row starts with its name, give that column a name too."
    return InputError(message)
