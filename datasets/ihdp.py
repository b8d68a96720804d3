"""IHDP: Hill (2011), in the 100 replications of Shalit, Johansson and Sontag (2017)."""

from functools import cached_property

import numpy as np

from noflite.arrays import Array
from noflite.benchmark import Dataset, Protocol, Replication, Source, Truth, potential_outcomes
from noflite.observed import Observed

from .fetching import File, fetch_all

PROTOCOL = Protocol(threshold=4.0, published=True, published_half_width=1.96)
_ORIGINS = (
    "https://www.fredjo.com/files",
    "https://raw.githubusercontent.com/clinicalml/cfrnet/1313dc7216f70f2dd0d8931f019af2c46ef00e8a/data",
)
_FILES = [File(f"ihdp/ihdp_npci_1-100.{part}.npz", _ORIGINS) for part in ("train", "test")]


class IHDP(Dataset):
    """Real covariates and treatments from the Infant Health and Development Program, with simulated outcomes.

    Each file holds the arrays x, t, yf (factual), ycf (counterfactual), mu0 and mu1. The rows are on their first axis,
    and the replications on their last.
    """

    protocol = PROTOCOL

    def __len__(self) -> int:
        return 100

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Fetch the training and the test file, which hold every replication."""
        return fetch_all(_FILES, download=download)

    def load(self, replication: int) -> Replication:
        """Read a replication, with the files' own 672 training and 75 test rows."""
        train, test = (_select(part, replication) for part in self._parts)
        observed = Observed.checked(train["x"], train["yf"], train["t"])
        return Replication(observed, test_x=test["x"], truth=_truth(test), train_truth=_truth(train))

    @cached_property
    def _parts(self) -> list[dict[str, Array]]:
        return [self._read(file) for file in _FILES]

    def _read(self, file: File) -> dict[str, Array]:
        with file.reading() as path, np.load(path) as archive:
            arrays = {name: archive[name] for name in ("x", "t", "yf", "ycf", "mu0", "mu1")}
            for name, array in arrays.items():
                right_shape = len(array) == len(arrays["x"]) and array.shape[-1] == len(self)
                if not (right_shape and np.isfinite(array).all()):
                    raise ValueError(f"{name} must hold finite numbers for {len(self)} replications")
        return arrays


def _select(arrays: dict[str, Array], replication: int) -> dict[str, Array]:
    return {name: array[..., replication] for name, array in arrays.items()}


def _truth(arrays: dict[str, Array]) -> Truth:
    y0, y1 = potential_outcomes(arrays["t"], arrays["yf"], arrays["ycf"])
    return Truth.with_unit_noise(y0, y1, arrays["mu0"], arrays["mu1"])
