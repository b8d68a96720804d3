"""Reading a CSV, TSV, xlsx or Parquet file as people save it. Cells stay text, for `Cells` to interpret."""

import csv
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from noflite.errors import InputError
from noflite.inputs.cells import EITHER
from noflite.inputs.encoding import DECIMAL
from noflite.inputs.names import plain

MOST_BYTES = {".xlsx": 50_000_000, "other": 2_000_000_000}
_LINES_ABOVE_HEADER = 50
_SEPARATORS = ",;\t|"
_SURE_DECIMAL = {mark: rf"^\s*-?(0\{mark}\d+|\d+\{mark}(\d\d?|\d{{4,}}))\s*$" for mark in ".,"}


def read_table(path: Path, expected: Sequence[str], *, everything: bool, decimal: str | None = None) -> pd.DataFrame:
    """The header is the row that holds most of the expected names. Rows above it, and empty rows, are skipped.

    Unless `everything` is wanted, only the expected columns are kept, provided that the file has them all.
    """
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > (limit := MOST_BYTES.get(suffix, MOST_BYTES["other"])):
            raise InputError(
                f"{path} is larger than the {limit // 10**6:,} MB that are read. Split it, or use Parquet."
            )
        if suffix in (".xls", ".ods", ".numbers"):
            raise InputError(f"{path} must first be saved as xlsx or CSV.")
        if suffix in (".parquet", ".pq"):
            names = pyarrow.parquet.read_schema(path).names
            names = [name for name in names if not name.startswith("__index_level")]
            kept = [names[place] for place in _kept(names, expected, everything)]
            frame = pyarrow.parquet.read_table(path, columns=kept).to_pandas(ignore_metadata=True)
        else:
            frame = (_workbook if suffix == ".xlsx" else _text)(path, expected, everything)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror or error}.") from error
    except (ValueError, KeyError, csv.Error, zipfile.BadZipFile) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InputError(f'{path} isn\'t UTF-8 text. Save it as "CSV UTF-8" or as xlsx.') from error
        raise InputError(f"{path} can't be read as a table: {str(error)[:300]}") from error
    if frame.empty:
        raise InputError(f"{path} has no rows of data.")
    frame.attrs[DECIMAL] = decimal or frame.attrs.get(DECIMAL)
    return frame


def _fit(row: Sequence[object], expected: Sequence[str]) -> tuple[int, int]:
    cells = {plain(cell) for cell in row} - {""}
    found = len(cells & set(map(plain, expected)))
    return found, len(cells) if found < len(expected) else 0


def _kept(names: Sequence[str], expected: Sequence[str], everything: bool) -> list[int]:
    wanted = set(map(plain, expected))
    everything = everything or not wanted <= set(map(plain, names))
    return [place for place, name in enumerate(names) if plain(name) and (everything or plain(name) in wanted)]


def _named(frame: pd.DataFrame, names: Sequence[str], kept: list[int]) -> pd.DataFrame:
    return frame.set_axis([" ".join(names[place].split()) for place in kept], axis=1).reset_index(drop=True)


def _workbook(path: Path, expected: Sequence[str], everything: bool) -> pd.DataFrame:
    found = []
    for title, sheet in pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False).items():
        if fits := [_fit(row, expected) for row in sheet.head(_LINES_ABOVE_HEADER).to_numpy()]:
            found.append((max(fits), title, sheet.iloc[fits.index(max(fits)) :]))
    if not found:
        return pd.DataFrame()
    best, _, sheet = max(found, key=lambda entry: entry[0])
    if len(rivals := [title for fit, title, _ in found if fit == best]) > 1 and best[0] == len(expected):
        raise InputError(f"{path} has these columns in several sheets ({', '.join(rivals)}). Save one on its own.")
    text = sheet.astype(str)
    names, rows = list(text.iloc[0]), text.iloc[1:]
    kept = _kept(names, expected, everything)
    return _named(rows[rows.map(str.strip).ne("").any(axis=1)].iloc[:, kept], names, kept)


def _text(path: Path, expected: Sequence[str], everything: bool) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(islice(file, _LINES_ABOVE_HEADER))
    rows = [row for separator in _SEPARATORS for row in _rows(lines, separator)]
    if not rows:
        return pd.DataFrame()
    separator, skipped, names = max(rows, key=lambda row: _fit(row[2], expected))
    places, kept = list(map(str, range(len(names)))), _kept(names, expected, everything)
    reader = pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(skip_rows=skipped, column_names=places, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if re.search(r"\w", row.text) else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
    )
    batches = [
        batch.select(kept).filter(reduce(pc.or_, (pc.not_equal(pc.utf8_trim_whitespace(c), "") for c in batch.columns)))
        for batch in reader
    ]
    table = pa.Table.from_batches(batches, pa.schema([reader.schema[place] for place in kept]))
    frame = _named(table.to_pandas(types_mapper=pd.ArrowDtype), names, kept)
    frame.attrs[DECIMAL] = _decimal_mark(table, separator)
    return frame


def _rows(lines: list[str], separator: str) -> Iterator[tuple[str, int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator)
    for cells in reader:
        yield separator, reader.line_num, cells


def _decimal_mark(table: pa.Table, separator: str) -> str | None:
    """What the file's unmistakable numbers show, which settles 1.234 and 1,234 in its other columns."""
    start = table.slice(0, 10_000).columns
    seen = [
        mark
        for mark, form in _SURE_DECIMAL.items()
        if any(pc.any(pc.match_substring_regex(c, form)).as_py() for c in start)
    ]
    return seen[0] if len(seen) == 1 else EITHER if separator == ";" else None
