"""Reading an Excel workbook. A cell keeps its type, and one that holds an error such as #N/A is missing."""

import datetime
import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError

from noflite.data.columns.names import listed
from noflite.errors import InputError
from noflite.io.tables.rows import data_rows
from noflite.io.tables.table import LINES_ABOVE_HEADER, Table, Wanted, column_names

SUFFIXES = (".xlsx", ".xlsm", ".xls")
MOST_UNZIPPED_BYTES = 250_000_000
MOST_CELLS = 20_000_000

_WITH_CONTENT = rb'"[^>/]*>'  # the rest of a cell's tag, unless the cell is only formatted
_LAST_CELL = re.compile(rb'(?s).* r="([A-Z]+)(\d+)' + _WITH_CONTENT)
_FAR_COLUMN = re.compile(rb' r="([A-Z]{2,3})\d+' + _WITH_CONTENT)
_FORMULA = re.compile(rb' r="([A-Z]+)(\d+)"([^>]*)><f\b(?:[^>]*/>|[^<]*</f>)(?:<v>([^<]*)</v>)?')


def read_workbook(path: Path, wanted: Wanted) -> Table:
    """Read the sheet that has most of the wanted names. Rows above its header are skipped."""
    try:
        uncomputed = _inspect(path) if zipfile.is_zipfile(path) else {}
        with CalamineWorkbook.from_path(path) as book:
            sheet, start = _find_header(path, book, wanted)
    except PasswordError as error:
        raise InputError(f"{path} is encrypted. Save it again without a password.") from error
    except (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError) as error:
        raise InputError(f"{path} is damaged, or isn't an Excel workbook ({error}).") from error

    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:  # a cell merged down several rows is true of each
        if top > start and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    header = column_names(rows[start])
    index = pd.RangeIndex(start + 2, len(rows) + 1, name="row")
    grid = pd.DataFrame(rows[start + 1 :], index, range(len(header)), dtype=object)
    del rows

    table = data_rows(grid, header, wanted, f"sheet {sheet.name!r}, header in row {start + 1}")
    problems: dict[str, str] = {}
    for letters, number in uncomputed.get(sheet.name, []):
        if number in table.frame.index and (place := _column_number(letters) - 1) < len(header):
            problems.setdefault(
                header[place],
                f"In {path}, cell {letters}{number} of column {header[place]!r} is a formula whose result wasn't "
                "saved. Open the workbook in a spreadsheet program, and save it again.",
            )
    typed = [_typed(table.frame.iloc[:, place]) for place in range(table.frame.shape[1])]
    return replace(table, frame=pd.concat(typed, axis=1), problems=problems)


def _find_header(path: Path, book: CalamineWorkbook, wanted: Wanted) -> tuple[CalamineSheet, int]:
    """Give the sheet and the position of its header row."""
    best = (-1, -1)
    rivals: list[str] = []
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        scores = [wanted.likeness(row) for row in sheet.to_python(skip_empty_area=False, nrows=LINES_ABOVE_HEADER)]
        if scores and max(scores) > best:
            best, rivals, found = max(scores), [], (sheet, scores.index(max(scores)))
        if scores and max(scores) == best:
            rivals.append(name)
    if not rivals:
        raise InputError(f"{path} has no rows of data.")
    if len(rivals) > 1 and best[0] == len(wanted.names):
        raise InputError(f"{path} has these columns in several sheets ({listed(rivals)}). Save one on its own.")
    return found


def _typed(column: pd.Series) -> pd.Series:
    """Give a column the type that all its cells have. Excel has no integers, so whole numbers become them."""
    column = column.where(column != "", None)
    kinds = set(map(type, column.dropna()))
    if kinds <= {int, float}:
        numbers = column.astype(float)
        known = numbers.dropna()
        return numbers.astype("Int64") if ((known % 1 == 0) & (known.abs() < 2**53)).all() else numbers
    if kinds <= {datetime.date, datetime.datetime}:
        return pd.to_datetime(column)
    if kinds == {datetime.timedelta}:
        return pd.to_timedelta(column)
    return column


def _inspect(path: Path) -> dict[str, list[tuple[str, int]]]:
    """Refuse a workbook that is too large, and list each sheet's formulas that have no saved result.

    Calamine can do neither: it holds a sheet as one rectangle, and takes such a formula for an empty cell.
    """
    with zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml"))
        if size > MOST_UNZIPPED_BYTES:
            raise InputError(
                f"{path} holds {size // 10**6:,} MB when unzipped, but at most {MOST_UNZIPPED_BYTES // 10**6:,} MB "
                "are read. Save the table as CSV."
            )
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.attrib["Id"]: PurePosixPath("/xl", link.attrib["Target"]) for link in links}
        to_recompute = book.find("{*}calcPr[@fullCalcOnLoad]") is not None
        uncomputed = {}
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            (link,) = (value for key, value in sheet.attrib.items() if key.endswith("}id"))
            xml = archive.read(str(targets[link]).removeprefix("/"))
            _check_extent(path, sheet.attrib["name"], xml)
            uncomputed[sheet.attrib["name"]] = _uncomputed(xml, to_recompute)
    return uncomputed


def _check_extent(path: Path, sheet: str, xml: bytes) -> None:
    if last := _LAST_CELL.match(xml):
        widest = max((letters.decode() for letters in {last[1], *_FAR_COLUMN.findall(xml)}), key=_column_number)
        if int(last[2]) * _column_number(widest) > MOST_CELLS:
            raise InputError(
                f"In {path}, sheet {sheet!r} reaches to cell {widest}{int(last[2])}, but at most {MOST_CELLS:,} cells "
                "are read. Delete any stray cell beyond the table, or save the table as CSV."
            )


def _uncomputed(xml: bytes, to_recompute: bool) -> list[tuple[str, int]]:
    """List the cells whose formulas were never computed."""
    # A program that can't compute them saves no result, or saves 0 for all and asks for them to be computed.
    formulas = _FORMULA.findall(xml) if b"</f>" in xml else []
    all_zero = to_recompute and all(result in (b"", b"0") for *_, result in formulas)
    return [
        (letters.decode(), int(number))
        for letters, number, attributes, result in formulas
        if all_zero or not (result or b't="str"' in attributes)
    ]


def _column_number(letters: str) -> int:
    """Count columns so that A is 1, Z is 26 and AA is 27."""
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
