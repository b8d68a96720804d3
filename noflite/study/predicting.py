"""`noflite predict`."""

import math
from functools import partial
from pathlib import Path

import pandas as pd

from noflite.distributions.difference import check_rho
from noflite.errors import InputError
from noflite.estimator import Estimator
from noflite.files import atomically, check_output
from noflite.inputs.encoding import typed_for
from noflite.inputs.files import read_table
from noflite.inputs.names import positions
from noflite.parallel import cores, spread
from noflite.saving import load
from noflite.spreadsheets import write_csv

_ROWS_AT_ONCE = 4096


def predict(model_path: Path, table: Path, rho: float | None, cost: float, decimal: str | None, out: Path) -> None:
    check_output(out, [table, model_path])
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out must end in .csv or .parquet, unlike {out}.")
    check_rho(rho or 0.0)
    if not math.isfinite(cost):
        raise InputError(f"--cost must be a finite number, not {cost}.")
    model = load(model_path)
    if not model.encoder_.named:
        raise InputError(f"{model_path} was fitted to an array, so its columns have no names. Predict from Python.")
    id_column = [model.id_column_] if model.id_column_ else []
    frame = read_table(table, [c.name for c in model.encoder_.columns] + id_column, everything=False, decimal=decimal)
    ids = frame.iloc[:, positions(id_column, list(frame.columns))].set_axis(id_column, axis=1)
    frame = typed_for(model.encoder_.columns, frame)

    starts = range(0, len(frame), _ROWS_AT_ONCE)
    answers = pd.concat(
        spread(partial(_answers, model, frame, rho, cost), starts, "Predicting", workers=cores()), ignore_index=True
    )
    answers = pd.concat([ids.rename(columns=lambda name: f"{name}_id" if name in answers else name), answers], axis=1)
    if out.suffix.lower() == ".parquet":
        with atomically(out) as draft:
            answers.to_parquet(draft, index=False)
    else:
        write_csv(answers, out, "%.6g")
    print(
        f"Wrote {len(answers):,} rows to {out}. Treatment is recommended for {answers['recommended'].sum():,}, "
        f"taking a higher outcome as better. {answers['outside_overlap'].sum():,} are outside the overlap."
    )


def _answers(model: Estimator, frame: pd.DataFrame, rho: float | None, cost: float, start: int) -> pd.DataFrame:
    return model.summary(frame.iloc[start : start + _ROWS_AT_ONCE], rho=rho, cost=cost)
