"""EDU: Zhou, Carson and Carlson (2022). The files have no public URL, so they must be placed by hand."""

from functools import cached_property

import numpy as np

from noflite.arrays import Array
from noflite.benchmark import Dataset, Protocol, Replication, Source, Truth
from noflite.data.observed import Observed
from noflite.distributions import Distribution, Exponential, Normal, difference

from .fetching import File, fetch_all

PROTOCOL = Protocol(threshold=1.0, published=True)
S_COLUMN = 23
"""The covariate that sets the size of the noise, counted from 0."""
_NEGLIGIBLE_BIAS = 0.1  # a mu1 that left out the mean of the noise would be off by 0.5 or more
_ORIGINS = ("the authors of CCN (https://openreview.net/forum?id=q1Fey9feu7)",)
_FILES = [File(f"edu/edu_{part}.npy", _ORIGINS) for part in ("train", "test")]


def true_distribution(mu0: Array, mu1: Array, s: Array) -> Distribution:
    """Noise of size (2 - S) / 2: normal under control and exponential under treatment. mu1 includes its mean."""
    size = (2 - s) / 2
    return difference(Exponential(mu1 - size, size), Normal(mu0, size))


class EDU(Dataset):
    """Each file is (rows, 39, 10): y, y0, y1, t, mu0, mu1, S and 32 covariates, for each replication."""

    protocol = PROTOCOL

    def __len__(self) -> int:
        return 10

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        return fetch_all(_FILES, download=download)

    def load(self, replication: int) -> Replication:
        train, test = (part[:, :, replication] for part in self._parts)
        truths = [Truth(part[:, 1], part[:, 2], true_distribution(*part[:, 4:7].T)) for part in (test, train)]
        return Replication(Observed.checked(train[:, 7:], train[:, 0], train[:, 3]), test[:, 7:], truths[0], truths[1])

    @cached_property
    def _parts(self) -> list[Array]:
        parts = []
        for file in _FILES:
            with file.reading() as path:
                parts.append(np.load(path).astype(float))
                self._check(parts[-1])
        return parts

    def _check(self, part: Array) -> None:
        """The true distribution rests on the columns' meanings, which the files don't state."""
        if part.shape[1:] != (39, len(self)):
            raise ValueError(f"its shape is {part.shape}, not (rows, 39, {len(self)})")
        if not np.isfinite(part).all():
            raise ValueError("it holds numbers that aren't finite")
        if not np.allclose(part[:, 6], part[:, 7 + S_COLUMN]):
            raise ValueError(f"column 6 must be S, which is covariate {S_COLUMN}, but they differ")
        noise = part[:, 2] - part[:, 5]
        if abs(noise.mean()) > max(_NEGLIGIBLE_BIAS, 5 * noise.std() / np.sqrt(noise.size)):
            raise ValueError(f"y1 - mu1 averages {noise.mean():.2f}, not 0, so mu1 isn't the mean of y1")
