"""ACIC 2018: 24 sets of the scaling track of Shimoni, Yanover, Karavani and Goldschmidt (2018)."""

from functools import cached_property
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
    """In order of size, from 1,000 rows to 50,000. Each split holds out a fifth.

    Everyone in a set has the same effect, so it serves the distributions of populations alone.
    """

    def __init__(self, splits: int = 5) -> None:
        self.splits = splits

    def __len__(self) -> int:
        return 24

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        return fetch_all([_COVARIATES, *(file for n in replications for file in _files(n))], download=download)

    def load(self, replication: int) -> Replication:
        return self.load_split(replication, 0)

    def load_split(self, replication: int, split: int) -> Replication:
        factual, both = _files(replication)
        with factual.reading() as path:
            seen = _read(path)
            x, t = self._x.loc[seen.index].to_numpy(float), seen["z"].to_numpy()
        with both.reading() as path:
            y0, y1 = np.asarray_chkfinite(_read(path).loc[seen.index, ["y0", "y1"]]).T
            truth = Outcomes(np.where(t, y0, seen["y"]), np.where(t, seen["y"], y1))
            return Replication.at_random(x, t, truth, len(t) // 5, [replication, split])

    @cached_property
    def _x(self) -> Any:
        with _COVARIATES.reading() as path:
            return _read(path).astype(np.float32)


def _read(path: object) -> Any:
    import pandas as pd

    return pd.read_csv(path, index_col="sample_id", dtype={"sample_id": str})


def _files(replication: int) -> list[File]:
    names = [name for name in checksums() if name.startswith("acic2018/scaling/")]
    return [File(name, (f"{_ORIGIN}/scaling",)) for name in names[2 * replication : 2 * replication + 2]]
