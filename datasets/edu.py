"""EDU: Zhou, Carson and Carlson (2022). The files have no public URL, so they must be placed by hand."""

from functools import cached_property

import numpy as np

from noflite.arrays import Array
from noflite.benchmark import Dataset, Protocol, Replication, Source, Truth
from noflite.distributions import Distribution, Exponential, Normal, difference
from noflite.observed import Observed

from .fetching import File, fetch_all

PROTOCOL = Protocol(threshold=1.0, published=True)
S_COLUMN = 23
"""The covariate that sets the size of the noise, counted from 0."""
_ORIGINS = ("the authors of CCN (https://openreview.net/forum?id=q1Fey9feu7)",)
_FILES = [File(f"edu/edu_{part}.npy", _ORIGINS) for part in ("train", "test")]

# The columns of the files. The covariates fill those from _FIRST_X on.
_Y, _Y0, _Y1, _T, _MU0, _MU1, _S, _FIRST_X = range(8)
_COLUMNS = 39

_NEGLIGIBLE_BIAS = 0.1  # a mu1 that left out the mean of the noise would be off by 0.5 or more
_STANDARD_ERRORS = 5  # a bias within this many may be chance


def noise_scale(s: Array) -> Array:
    """Give the standard deviation of each row's noise, (2 - S) / 2, from its binary covariate S."""
    return (2 - s) / 2


def true_distribution(mu0: Array, mu1: Array, s: Array) -> Distribution:
    """Give the distribution of each row's effect. The noise is normal under control and exponential under treatment.

    Parameters
    ----------
    mu0, mu1 : ndarray of shape (rows,)
        The means of the two outcomes. mu1 includes the mean of the exponential noise.
    s : ndarray of shape (rows,)
        The covariate that sets the `noise_scale`.

    Returns
    -------
    Distribution
    """
    scale = noise_scale(s)
    return difference(Exponential(mu1 - scale, scale), Normal(mu0, scale))


class EDU(Dataset):
    """Real covariates from a study of education, with simulated outcomes whose noise is skewed and uneven.

    Each file is an array of shape (rows, 39, 10): y, y0, y1, t, mu0, mu1, S and 32 covariates, for each replication.
    """

    protocol = PROTOCOL

    def __len__(self) -> int:
        return 10

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Find the training and the test file, which hold every replication."""
        return fetch_all(_FILES, download=download)

    def load(self, replication: int) -> Replication:
        """Read a replication, with the files' own training and test rows."""
        train, test = (part[:, :, replication] for part in self._parts)
        observed = Observed.checked(train[:, _FIRST_X:], train[:, _Y], train[:, _T])
        return Replication(observed, test_x=test[:, _FIRST_X:], truth=_truth(test), train_truth=_truth(train))

    @cached_property
    def _parts(self) -> list[Array]:
        parts = []
        for file in _FILES:
            with file.reading() as path:
                part = np.load(path).astype(float)
                self._check(part)
            parts.append(part)
        return parts

    def _check(self, part: Array) -> None:
        """Check that the columns mean what the true distribution assumes, since the files don't name them."""
        if part.shape[1:] != (_COLUMNS, len(self)):
            raise ValueError(f"its shape is {part.shape}, not (rows, {_COLUMNS}, {len(self)})")
        if not np.isfinite(part).all():
            raise ValueError("it holds numbers that aren't finite")
        if not np.allclose(part[:, _S], part[:, _FIRST_X + S_COLUMN]):
            raise ValueError(f"column {_S} must be S, which is covariate {S_COLUMN}, but they differ")
        noise = part[:, _Y1] - part[:, _MU1]
        standard_error = noise.std() / np.sqrt(noise.size)
        if abs(noise.mean()) > max(_NEGLIGIBLE_BIAS, _STANDARD_ERRORS * standard_error):
            raise ValueError(f"y1 - mu1 averages {noise.mean():.2f}, not 0, so mu1 isn't the mean of y1")


def _truth(table: Array) -> Truth:
    return Truth(table[:, _Y0], table[:, _Y1], true_distribution(table[:, _MU0], table[:, _MU1], table[:, _S]))
