"""`noflite predict`."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from noflite.analysis.description import counts_text
from noflite.cli.outputs import check_answers_output, write_answers
from noflite.data.columns.cells import Cells
from noflite.data.columns.conventions import Conventions
from noflite.data.columns.names import counted, quoted
from noflite.data.encoding import Category, Encoder
from noflite.distributions.copula import check_rho
from noflite.errors import InputError
from noflite.estimator import Estimator
from noflite.io.saving import load
from noflite.io.tables.reading import read_table
from noflite.io.tables.study import covariate_for
from noflite.io.tables.table import Table, Wanted
from noflite.training.parallel import cores, spread

_ROWS_AT_ONCE = 4096


def predict(
    model_path: Path,
    table_path: Path,
    out: Path,
    *,
    rho: float | None = None,
    cost: float = 0.0,
    decimal: str | None = None,
    n_jobs: int | None = None,
    force: bool = False,
) -> None:
    """Write one row of answers for each row of data, in order.

    Parameters
    ----------
    model_path, table_path, out : Path
    rho : float, optional
        The correlation that couples the two outcomes.
    cost : float
        The cost of treating, in the outcome's units.
    decimal : {".", ","}, optional
        The decimal mark, for a file that leaves it in doubt.
    n_jobs : int, optional
        The most processes to use.
    force : bool
        Whether `out` may replace a file that isn't an earlier output.
    """
    check_answers_output(out, [table_path, model_path], force=force)
    check_rho(rho or 0.0)
    if not math.isfinite(cost):
        raise InputError(f"--cost must be a finite number, not {cost}.")
    workers = cores(n_jobs)
    model = load(model_path)
    encoder, id_column = model.training_columns_.encoder, model.training_columns_.id
    if not encoder.named:
        raise InputError(f"{model_path} was fitted to an array, so its columns have no names. Predict from Python.")
    names = [column.name for column in encoder.columns]
    table = read_table(table_path, Wanted([*names, id_column] if id_column else names))
    ids = Cells(id_column, table.column(id_column).values) if id_column else None
    x = _covariates(table, encoder, decimal)
    print(f"Read {counted(table.rows_in_file, 'row')} from {table_path.name} ({table.layout}).", flush=True)
    for note in _notes(table, x, encoder):
        print(f"  {note}", flush=True)
    del table
    pa.default_memory_pool().release_unused()  # or Arrow would hold on to the text, through all the predicting

    parts = spread(
        partial(_answers, model, x, rho, cost), range(0, len(x), _ROWS_AT_ONCE), "Predicting", workers=workers
    )
    answers = pd.concat(parts, ignore_index=True)
    if (failed := np.flatnonzero(~np.isfinite(answers).all(axis=1))).size:
        raise InputError(
            f"{model_path} has no finite answer for {counted(failed.size, 'row')}, first for "
            f"{Cells('', x.iloc[:, 0]).where(failed[0])}. Either the model is damaged, or a value there is extreme."
        )
    write_answers(answers, ids, out)
    print(
        f"Wrote {counted(len(answers), 'row')} to {out}. Treatment is recommended for "
        f"{answers['recommended'].sum():,}, taking a higher outcome as better. "
        f"{answers['outside_overlap'].sum():,} are outside the overlap."
    )


def _covariates(table: Table, encoder: Encoder, decimal: str | None) -> pd.DataFrame:
    columns = {column.name: covariate_for(column, table).values for column in encoder.columns}
    return encoder.parse(pd.DataFrame(columns), Conventions(decimal=decimal, separator=table.separator))


def _notes(table: Table, x: pd.DataFrame, encoder: Encoder) -> list[str]:
    """All that was left out, and all that the model had to fill in."""
    notes = []
    if table.left_out:
        notes.append(f"Left out: {counts_text(table.left_out)}.")
    if len(table.empty):
        notes.append(f"Empty rows among the data: {len(table.empty):,}. Each gets an answer, to keep the order.")
    for column in encoder.columns:
        cells = Cells(column.name, x[column.name])
        if isinstance(column, Category):
            unfamiliar = np.flatnonzero(column.read(cells) < 0)
        else:
            unfamiliar = np.flatnonzero(cells.missing() & (not column.had_gaps))
        if unfamiliar.size:
            value = cells.spellings[cells.distinct[0][unfamiliar[0]]]
            notes.append(
                f"Column {column.name!r} has what the model never saw in {counted(unfamiliar.size, 'row')}, such as "
                f"{quoted(value) if value else 'a gap'} in {cells.where(unfamiliar[0])}."
            )
    return notes


def _answers(model: Estimator, x: pd.DataFrame, rho: float | None, cost: float, start: int) -> pd.DataFrame:
    return model.summary(x.iloc[start : start + _ROWS_AT_ONCE], rho=rho, cost=cost)
