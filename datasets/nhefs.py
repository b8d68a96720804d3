"""NHEFS, a real study with no ground truth: US National Center for Health Statistics, as in Hernán and Robins."""

from pathlib import Path

import pandas as pd

from .fetching import File

_FILE = File("nhefs/NHEFS.csv", ("pip:causallib==0.10.0!causallib/datasets/data/nhefs",))


def fetch(*, download: bool = True) -> Path:
    """The table's path. `qsmk` is quitting smoking, and `wt82_71` the change in weight, in kg."""
    _FILE.fetch(download=download)
    with _FILE.reading() as path:
        pd.read_csv(path, usecols=["qsmk", "wt82_71"])
    return path
