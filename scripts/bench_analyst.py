"""Time fitting and saving a model, and `noflite predict` against their targets, on made-up tables with skewed noise."""

import tempfile
import timeit
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from timing import command

from noflite import load

_FIT = """
import sys, pandas as pd, noflite
table = pd.read_parquet(sys.argv[1])
model = getattr(noflite, sys.argv[3])(random_state=0)
model.fit(table.drop(columns=["t", "y"]), table["y"], treatment=table["t"]).save(sys.argv[2])
"""


def made_up(rows: int, columns: int) -> pd.DataFrame:
    rng = np.random.default_rng(rows)
    x = rng.standard_normal((rows, columns)).round(4)
    t = rng.random(rows) < 1 / (1 + np.exp(-x[:, 0]))
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + t * (1 + (x[:, 3] > 0)) + rng.exponential(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(t=t, y=y)


def show(what: str, target: str, arguments: Sequence[object]) -> None:
    seconds, memory = command(arguments)
    print(f"{what}: {seconds:.2f} s, {memory:.2f} GB over all processes (target {target})", flush=True)


def main(folder: Path) -> None:
    show("noflite --help", "0.3 s", ["-m", "noflite", "--help"])
    for rows, columns, target in ((1000, 25, "10 s"), (5000, 80, "45 s"), (100_000, 50, "300 s, 4 GB")):
        made_up(rows, columns).to_parquet(folder / "train.parquet")
        show(
            f"AutoNoflite, {rows:,} x {columns}, with start-up",
            target,
            ["-c", _FIT, folder / "train.parquet", folder / f"{rows}", "AutoNoflite"],
        )
    made_up(5000, 80).to_parquet(folder / "train.parquet")
    show("INFs, 5,000 x 80, with start-up", "20 s", ["-c", _FIT, folder / "train.parquet", folder / "infs", "INFs"])
    model, row = load(folder / "1000"), made_up(1, 25)
    seconds = np.median(timeit.repeat(lambda: model.summary(row), number=1, repeat=30))
    print(f"one row's answers: {1000 * seconds:.1f} ms (target 20 ms)", flush=True)
    for rows, target in ((100_000, "30 s"), (1_000_000, "2 GB")):
        made_up(rows, 25).to_csv(folder / "new.csv", index=False)
        predict = ["-m", "noflite", "predict", folder / "1000", folder / "new.csv", "--out", folder / "effects.csv"]
        show(f"noflite predict, {rows:,} x 25", target, predict)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
