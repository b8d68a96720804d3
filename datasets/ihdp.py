"""IHDP: Hill (2011), in the 100 replications of Shalit, Johansson and Sontag (2017)."""

from functools import cached_property

import numpy as np

from noflite.arrays import Array
from noflite.benchmark import Dataset, Protocol, Replication, Source, Truth
from noflite.data.observed import Observed

from .fetching import File, fetch_all

PROTOCOL = Protocol(threshold=4.0, published=True, published_half_width=1.96)
ORIGINS = (
    "https://www.fredjo.com/files",
    "https://raw.githubusercontent.com/clinicalml/cfrnet/1313dc7216f70f2dd0d8931f019af2c46ef00e8a/data",
)
_FILES = [File(f"ihdp/ihdp_npci_1-100.{part}.npz", ORIGINS) for part in ("train", "test")]


class IHDP(Dataset):
    protocol = PROTOCOL

    def __len__(self) -> int:
        return 100

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        return fetch_all(_FILES, download=download)

    def load(self, replication: int) -> Replication:
        train, test = ({name: array[..., replication] for name, array in part.items()} for part in self._parts)
        return Replication(
            Observed.checked(train["x"], train["yf"], train["t"]), test["x"], _truth(test), _truth(train)
        )

    @cached_property
    def _parts(self) -> list[dict[str, Array]]:
        parts = []
        for file in _FILES:
            with file.reading() as path, np.load(path) as archive:
                parts.append({name: archive[name] for name in ("x", "t", "yf", "ycf", "mu0", "mu1")})
                for name, array in parts[-1].items():
                    if (len(array), array.shape[-1]) != (len(parts[-1]["x"]), len(self)) or not np.isfinite(
                        array
                    ).all():
                        raise ValueError(f"{name} must hold finite numbers for {len(self)} replications")
        return parts


def _truth(part: dict[str, Array]) -> Truth:
    y0, y1 = np.where(part["t"] == 1, (part["ycf"], part["yf"]), (part["yf"], part["ycf"]))
    return Truth.with_unit_noise(y0, y1, part["mu0"], part["mu1"])
