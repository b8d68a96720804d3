"""The files that `noflite fit` and `noflite predict` write, and how an earlier one is recognised."""

import csv
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from noflite.data.columns.cells import Cells
from noflite.errors import InputError
from noflite.io import saving
from noflite.io.files import atomically
from noflite.io.outputs import check_output
from noflite.io.spreadsheets import write_csv

ANSWERS = (
    *("mean", "sd", "q05", "q50", "q95"),
    *("p_positive", "p_positive_low", "p_positive_high", "recommended", "outside_overlap"),
)
_OPTIONAL_ANSWERS = ("mean_low", "mean_high")
_HEAD_BYTES = 4096


def check_fit_outputs(model: Path, table: Path, *, force: bool) -> Path:
    """Refuse a model's path, or that of its page, if it would destroy a file. Give the page's path."""
    page = Path(f"{model}.html")
    check_output(model, [table], saving.is_saved_model, force=force)
    check_output(page, [table], _is_page, force=force)
    return page


def check_answers_output(path: Path, inputs: list[Path], *, force: bool) -> None:
    """Refuse a path for the answers that has an unknown suffix or would destroy a file."""
    check_output(path, inputs, _is_answers, force=force)
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out must end in .csv or .parquet, unlike {path}.")


def write_answers(answers: pd.DataFrame, ids: Cells | None, path: Path) -> None:
    """Write the answers as CSV or Parquet, after the ids. An id keeps every digit, and in Parquet its type too."""
    as_parquet = path.suffix.lower() == ".parquet"
    if ids is not None:
        values = ids.values.array
        if ids.values.dtype == object or not (as_parquet or pd.api.types.is_string_dtype(ids.values)):
            values = pd.array([text or None for text in ids.spellings], "string")[ids.distinct[0]]
        answers = answers.copy(deep=False)
        answers.insert(0, f"{ids.name}_id" if ids.name in answers else ids.name, values)
    if as_parquet:
        with atomically(path) as draft:
            answers.to_parquet(draft, index=False)
    else:
        write_csv(answers, path, "%.6g")


def _head(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_HEAD_BYTES)


def _is_page(path: Path) -> bool:
    return "<title>noflite: " in _head(path)


def _is_answers(path: Path) -> bool:
    """Tell whether a file has just the columns of the answers. One to which a column was added is the user's."""
    names: list[str] = []
    with suppress(pa.ArrowException, csv.Error, IndexError):
        if path.suffix.lower() == ".parquet":
            names = pyarrow.parquet.read_schema(path).names
        else:
            names = next(csv.reader(_head(path).splitlines()[:1]))
    return any(tuple(found) in (ANSWERS, ANSWERS + _OPTIONAL_ANSWERS) for found in (names, names[1:]))
