"""Time an analyst's work against its targets: fitting, saving and `noflite predict`, on tables with skewed noise."""

import tempfile
import timeit
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from timing import measure_python

from noflite import load

_FIT = """
import sys, pandas as pd, noflite
table = pd.read_parquet(sys.argv[1])
model = getattr(noflite, sys.argv[3])(random_state=0)
model.fit(table.drop(columns=["t", "y"]), table["y"], treatment=table["t"]).save(sys.argv[2])
"""
_PREDICTED_COLUMNS = 25


def simulated_table(rows: int, columns: int) -> pd.DataFrame:
    """Simulate confounded rows with this many covariates, a treatment "t" and an outcome "y"."""
    rng = np.random.default_rng(rows)
    x = rng.standard_normal((rows, columns)).round(4)
    t = rng.random(rows) < 1 / (1 + np.exp(-x[:, 0]))
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + t * (1 + (x[:, 3] > 0)) + rng.exponential(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(t=t, y=y)


def time_command(label: str, arguments: Sequence[object], target: str | None = None) -> None:
    """Run Python with these arguments, and print its time and memory between the label and the target."""
    usage = measure_python(arguments)
    line = f"{label}: {usage.seconds:.2f} s, {usage.gigabytes:.2f} GB over all processes"
    print(f"{line} (target {target})" if target else line, flush=True)


def time_fit(folder: Path, model: str, rows: int, columns: int, target: str) -> Path:
    """Time fitting the class named `model` to a table of this size, and give its saved file in `folder`."""
    table = folder / "train.parquet"
    saved = folder / f"{model}_{rows}.model"
    simulated_table(rows, columns).to_parquet(table)
    time_command(f"{model}, {rows:,} x {columns}, with start-up", ["-c", _FIT, table, saved, model], target)
    return saved


def time_fit_command(folder: Path, rows: int, columns: int) -> None:
    """Time `noflite fit`, with its checks and its page, on a CSV file of this size."""
    table = folder / "train.csv"
    simulated_table(rows, columns).to_csv(table, index=False)
    roles = ["--treatment", "t", "--outcome", "y", "--all-covariates"]
    arguments = ["-m", "noflite", "fit", table, *roles, "--out", folder / "command.model"]
    time_command(f"noflite fit, {rows:,} x {columns}", arguments)


def time_one_row(saved: Path) -> None:
    """Time the `summary` of a single row, from a saved model that is already loaded."""
    model = load(saved)
    row = simulated_table(1, _PREDICTED_COLUMNS)
    seconds = np.median(timeit.repeat(lambda: model.summary(row), number=1, repeat=30))
    print(f"one row's answers: {1000 * seconds:.1f} ms (target 20 ms)", flush=True)


def time_predict(saved: Path, rows: int, target: str) -> None:
    """Time `noflite predict` with a saved model, on a CSV file of this many rows."""
    table = saved.with_name("new.csv")
    simulated_table(rows, _PREDICTED_COLUMNS).to_csv(table, index=False)
    arguments = ["-m", "noflite", "predict", saved, table, "--out", saved.with_name("effects.csv")]
    time_command(f"noflite predict, {rows:,} x {_PREDICTED_COLUMNS}", arguments, target)


def main(folder: Path) -> None:
    """Print every timing, keeping the tables and models in this folder."""
    time_command("noflite --help", ["-m", "noflite", "--help"], target="0.3 s")
    saved = time_fit(folder, "AutoNoflite", 1000, _PREDICTED_COLUMNS, target="10 s")
    time_fit(folder, "AutoNoflite", 5000, 80, target="45 s")
    time_fit(folder, "AutoNoflite", 100_000, 50, target="300 s, 4 GB")
    time_fit(folder, "INFs", 5000, 80, target="20 s")
    for rows, columns in ((1500, 10), (5000, 80), (100_000, 25)):
        time_fit_command(folder, rows, columns)
    time_one_row(saved)
    time_predict(saved, 100_000, target="30 s")
    time_predict(saved, 1_000_000, target="2 GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
