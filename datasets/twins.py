"""Twins: Louizos et al. (2017), with the confounded treatment of RealCause. One replication is one split."""

from functools import cached_property

import numpy as np

from noflite.arrays import Array
from noflite.benchmark import Dataset, Outcomes, Protocol, Replication, Source

from .fetching import File, fetch_all

_ORIGIN = "https://raw.githubusercontent.com/bradyneal/realcause/7411cc26f10d750aa011b25f2a46cb572d8b8540/datasets"
_TABLE = File("twins/twins.csv", (_ORIGIN,))
_NOT_COVARIATES = ["T", "y0", "y1", "yf", "y_cf", "Propensity"]


class Twins(Dataset):
    """11,984 pairs of twins, with 75 covariates. The outcome is death in the first year.

    The lighter twin gives y0 and the heavier y1, so both potential outcomes are real. A simulated, confounded treatment
    picks the one that a model sees. The ten replications differ only in their random tenth of test rows.
    """

    protocol = Protocol(realised_effects=True)

    def __len__(self) -> int:
        return 10

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Fetch the one file."""
        return fetch_all([_TABLE], download=download)

    def load(self, replication: int) -> Replication:
        """Choose a replication's test rows."""
        x, t, outcomes = self._table
        with _TABLE.reading():
            return Replication.at_random(x, t, outcomes, test_rows=len(t) // 10, seed=replication)

    @cached_property
    def _table(self) -> tuple[Array, Array, Outcomes]:
        import pandas as pd

        with _TABLE.reading() as path:
            frame = pd.read_csv(path, index_col=0)
            x = np.asarray_chkfinite(frame.drop(columns=_NOT_COVARIATES).to_numpy(float))
            t, y0, y1 = np.asarray_chkfinite(frame[["T", "y0", "y1"]].to_numpy(float)).T
            return x, t, Outcomes(y0, y1)
