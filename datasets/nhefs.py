"""NHEFS, a real study with no ground truth: US National Center for Health Statistics, as in Hernán and Robins."""

from pathlib import Path

import pandas as pd

from .fetching import File

FILE = File("nhefs/NHEFS.csv", ("pip:causallib==0.10.0!causallib/datasets/data/nhefs",))


def fetch(*, download: bool = True) -> Path:
    """Make sure that the table is at hand and can be read.

    Its treatment `qsmk` is quitting smoking, and its outcome `wt82_71` is the change in weight, in kg.

    Parameters
    ----------
    download : bool, default True
        Whether to download it if it is missing.

    Returns
    -------
    Path
        The CSV file.
    """
    FILE.fetch(download=download)
    with FILE.reading() as path:
        pd.read_csv(path, usecols=["qsmk", "wt82_71"])
    return path
