"""ACIC 2016: Dorie, Hill, Shalit, Scott and Cervone (2019). One replication is one outcome file."""

from functools import cached_property

import numpy as np

from noflite.arrays import Array
from noflite.benchmark import Dataset, Replication, Source, Truth
from noflite.errors import InputError
from noflite.io.files import data_folder

from .fetching import File, checksums, fetch_all

_MIRROR = (
    "https://raw.githubusercontent.com/DamianPiuselli/Inferencia-Bayesiana-ACIC2016"
    "/bcf25f245ccaead5e9fda2dbd199cc7b507ebf35/ACIC2016"
)
_SETTINGS = 77


class ACIC2016(Dataset):
    """Replication r is setting r % 77 + 1. The first 77 are the instances that can be downloaded one by one.

    With the organisers' full archive in the data folder, `instances` of up to 100 adds each setting's other files,
    in the order of their names. A tenth of the rows, fixed by the replication's number, are the test rows. With more
    `splits` than one, each holds out a fifth, as in the INFs paper.
    """

    covariates = File("acic2016/x.csv", (f"{_MIRROR}/data",))

    def __init__(self, instances: int = 1, splits: int = 1) -> None:
        if not 1 <= instances <= 100:
            raise InputError(f"ACIC 2016 has 1 to 100 instances of a setting, not {instances}.")
        self.instances, self.splits = instances, splits

    def __len__(self) -> int:
        return _SETTINGS * self.instances

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        return fetch_all([self.covariates, *map(self._outcomes, replications)], download=download)

    def load(self, replication: int) -> Replication:
        return self.load_split(replication, 0)

    def load_split(self, replication: int, split: int) -> Replication:
        import pandas as pd

        with self._outcomes(replication).reading() as path:
            t, y0, y1, mu0, mu1 = pd.read_csv(path)[["z", "y0", "y1", "mu0", "mu1"]].to_numpy(float).T
            if len(t) != len(self._x) or not np.isfinite([y0, y1, mu0, mu1]).all():
                raise ValueError(f"it must have {len(self._x)} complete rows, like {self.covariates.name}")
            share, seed = (10, replication) if self.splits == 1 else (5, [replication, split])
            return Replication.at_random(self._x, t, Truth.with_unit_noise(y0, y1, mu0, mu1), len(t) // share, seed)

    @cached_property
    def _x(self) -> Array:
        import pandas as pd

        with self.covariates.reading() as path:
            return np.asarray_chkfinite(pd.get_dummies(pd.read_csv(path)).to_numpy(float))

    def _outcomes(self, replication: int) -> File:
        instance, setting = divmod(replication, _SETTINGS)
        folder = f"acic2016/{setting + 1}"
        first = next(name for name in checksums() if name.startswith(f"{folder}/"))
        if not instance:
            return File(first, (f"{_MIRROR}/sample_data_from_cf_all",))
        others = sorted({f"{folder}/{path.name}" for path in (data_folder() / folder).glob("zymu_*.csv")} - {first})
        name = others[instance - 1] if instance <= len(others) else f"{folder}/zymu_<instance {instance + 1}>.csv"
        return File(name, ("the ACIC 2016 organisers' full archive",))
