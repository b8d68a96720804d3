"""ACIC 2018: 24 sets of the scaling track of Shimoni, Yanover, Karavani and Goldschmidt (2018)."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from noflite.benchmark import Dataset, Outcomes, Replication, Source

from .fetching import File, checksums, fetch_all

_ORIGIN = (
    "https://raw.githubusercontent.com/IBM-HRL-MLHLS/IBM-Causal-Inference-Benchmarking-Framework"
    "/fa3d17af22521e2d41b4c734f9148365b7dc92fd/data/LBIDD"
)
_COVARIATES = File("acic2018/x.csv", (_ORIGIN,))


class ACIC2018(Dataset):
    """Data of the 2018 Atlantic Causal Inference Conference's competition, in order of size: 1,000 to 50,000 rows.

    Everyone in a replication has the same effect, so it serves the metrics of populations alone.

    Parameters
    ----------
    splits : int, default 5
        The number of random splits of each replication. Each holds out a fifth of the rows.
    """

    def __init__(self, splits: int = 5) -> None:
        self.splits = splits

    def __len__(self) -> int:
        return 24

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Fetch the covariates, and the two outcome files of each replication."""
        outcome_files = [file for replication in replications for file in _files(replication)]
        return fetch_all([_COVARIATES, *outcome_files], download=download)

    def load(self, replication: int) -> Replication:
        """Read a replication, in its first split."""
        return self.load_split(replication, 0)

    def load_split(self, replication: int, split: int) -> Replication:
        """Join a replication's files on their ids, and choose the test rows of this split."""
        factual_file, potential_file = _files(replication)
        with factual_file.reading() as path:
            factual = _read(path)
            x = self._x.loc[factual.index].to_numpy(float)
            t = factual["z"].to_numpy()
        with potential_file.reading() as path:
            y0, y1 = np.asarray_chkfinite(_read(path).loc[factual.index, ["y0", "y1"]]).T
            truth = Outcomes(y0=np.where(t, y0, factual["y"]), y1=np.where(t, factual["y"], y1))
            return Replication.at_random(x, t, truth, test_rows=len(t) // 5, seed=[replication, split])

    @cached_property
    def _x(self) -> Any:
        with _COVARIATES.reading() as path:
            return _read(path).astype(np.float32)


def _read(path: Path) -> Any:
    import pandas as pd

    return pd.read_csv(path, index_col="sample_id", dtype={"sample_id": str})


def _files(replication: int) -> list[File]:
    """Give a replication's files of factual and of potential outcomes, which checksums.csv lists in turn."""
    names = [name for name in checksums() if name.startswith("acic2018/scaling/")]
    return [File(name, (f"{_ORIGIN}/scaling",)) for name in names[2 * replication : 2 * replication + 2]]
