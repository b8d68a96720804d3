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
_MOST_INSTANCES = 100


class ACIC2016(Dataset):
    """The data of the 2016 Atlantic Causal Inference Conference's competition: real covariates, simulated outcomes.

    There are 77 settings of the simulation, and replication r has setting r % 77 + 1.

    Parameters
    ----------
    instances : int, default 1
        The number of outcome files for each setting, up to 100. The first can be downloaded. The others need the
        organisers' full archive in the data folder, and are taken in the order of their names.
    splits : int, default 1
        With one split, a tenth of the rows are test rows. With more, each holds out a fifth, as in the INFs paper.
    """

    covariates = File("acic2016/x.csv", (f"{_MIRROR}/data",))

    def __init__(self, instances: int = 1, splits: int = 1) -> None:
        if not 1 <= instances <= _MOST_INSTANCES:
            raise InputError(f"ACIC 2016 has 1 to {_MOST_INSTANCES} instances of a setting, not {instances}.")
        self.instances = instances
        self.splits = splits

    def __len__(self) -> int:
        return _SETTINGS * self.instances

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Fetch the covariates, and the outcome file of each replication."""
        return fetch_all([self.covariates, *map(self._outcomes, replications)], download=download)

    def load(self, replication: int) -> Replication:
        """Read a replication, in its first split."""
        return self.load_split(replication, 0)

    def load_split(self, replication: int, split: int) -> Replication:
        """Read a replication, and choose the test rows of this split."""
        import pandas as pd

        with self._outcomes(replication).reading() as path:
            t, y0, y1, mu0, mu1 = pd.read_csv(path)[["z", "y0", "y1", "mu0", "mu1"]].to_numpy(float).T
            if len(t) != len(self._x) or not np.isfinite([y0, y1, mu0, mu1]).all():
                raise ValueError(f"it must have {len(self._x)} complete rows, like {self.covariates.name}")
            truth = Truth.with_unit_noise(y0, y1, mu0, mu1)
            if self.splits == 1:
                return Replication.at_random(self._x, t, truth, test_rows=len(t) // 10, seed=replication)
            return Replication.at_random(self._x, t, truth, test_rows=len(t) // 5, seed=[replication, split])

    @cached_property
    def _x(self) -> Array:
        import pandas as pd

        with self.covariates.reading() as path:
            return np.asarray_chkfinite(pd.get_dummies(pd.read_csv(path)).to_numpy(float))

    def _outcomes(self, replication: int) -> File:
        instance, setting = divmod(replication, _SETTINGS)
        folder = f"acic2016/{setting + 1}"
        first = next(name for name in checksums() if name.startswith(f"{folder}/"))
        if instance == 0:
            return File(first, (f"{_MIRROR}/sample_data_from_cf_all",))
        at_hand = {f"{folder}/{path.name}" for path in (data_folder() / folder).glob("zymu_*.csv")}
        others = sorted(at_hand - {first})
        origins = ("the ACIC 2016 organisers' full archive",)
        if instance > len(others):  # the file's name is unknown, so the error will show a placeholder
            return File(f"{folder}/zymu_<instance {instance + 1}>.csv", origins)
        return File(others[instance - 1], origins)
