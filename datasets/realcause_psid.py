"""RealCause's LaLonde PSID: Neal, Huang and Raghupathi (2020). One replication is one sample."""

import numpy as np

from noflite.benchmark import Dataset, Outcomes, Protocol, Replication, Source

from .fetching import File, fetch_all

_ORIGIN = "https://raw.githubusercontent.com/bradyneal/realcause/7411cc26f10d750aa011b25f2a46cb572d8b8540"
_COVARIATES = ["age", "education", "black", "hispanic", "married", "nodegree", "re74", "re75"]
_FIRST_SEED = 42
_TRAINING_SHARE = 0.9


class RealCausePSID(Dataset):
    """Real covariates, with treatments and earnings drawn from a generative model of the real ones.

    Overlap is poor, and many outcomes are exactly 0. Only the realised outcomes are known, so mean effects are scored
    against y1 - y0. These are the first ten samples, on CausalPFN's split: sample i is permuted by
    ``default_rng(42 + i)``, and its last tenth are the test rows.
    """

    protocol = Protocol(realised_effects=True)

    def __len__(self) -> int:
        return 10

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Fetch each replication's file."""
        return fetch_all([_file(number) for number in replications], download=download)

    def load(self, replication: int) -> Replication:
        """Read a sample."""
        import pandas as pd

        with _file(replication).reading() as path:
            frame = pd.read_csv(path)
            t, y0, y1 = np.asarray_chkfinite(frame[["t", "y0", "y1"]].to_numpy(float)).T
            order = np.random.default_rng(_FIRST_SEED + replication).permutation(len(t))
            train, test = np.split(order, [int(_TRAINING_SHARE * len(t))])
            return Replication.split(frame[_COVARIATES].to_numpy(float), t, Outcomes(y0, y1), train, test)


def _file(replication: int) -> File:
    return File(f"realcause/lalonde_psid_sample{replication}.csv", (f"{_ORIGIN}/realcause_datasets",))
