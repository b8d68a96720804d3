"""What a benchmark data set gives: observed rows for the model, and the truth for the metrics alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from noflite import fingerprint
from noflite.arrays import Array, Matrix
from noflite.distributions import Law, Normal, difference
from noflite.observed import Observed, arrays_of


@dataclass(frozen=True)
class Truth:
    """Each row's two realised outcomes, and the true law of its effect."""

    y0: Array
    y1: Array
    law: Law

    @classmethod
    def with_unit_noise(cls, y0: Array, y1: Array, mu0: Array, mu1: Array) -> Truth:
        """For outcomes that are their means plus independent N(0, 1) noise."""
        return cls(y0, y1, difference(Normal(mu1, np.ones(len(mu1))), Normal(mu0, np.ones(len(mu0)))))

    def __getitem__(self, rows: Array) -> Truth:
        return Truth(self.y0[rows], self.y1[rows], self.law[rows])

    @property
    def effect(self) -> Array:
        return self.y1 - self.y0

    def factual(self, t: Array) -> Array:
        return np.where(t, self.y1, self.y0)


@dataclass(frozen=True)
class Replication:
    train: Observed
    test_x: Matrix
    truth: Truth
    """Of the test rows."""

    @classmethod
    def split(cls, x: Matrix, t: Array, truth: Truth, train: Array, test: Array) -> Replication:
        return cls(Observed.checked(x[train], truth.factual(t)[train], t[train]), x[test], truth[test])

    def checksum(self) -> str:
        seen = [*arrays_of(self.train.x), self.train.t, self.train.y, *arrays_of(self.test_x)]
        return fingerprint.of_arrays([*seen, self.truth.y0, self.truth.y1, self.truth.law.mean()])


@dataclass(frozen=True)
class Protocol:
    """The choices in scoring that belong to a data set."""

    threshold: float | None = None
    """c in the decision "treat if E[(effect - c)^3] > 0"."""
    published: bool = False
    """Whether the NOFLITE paper scored this data set, in the way that the next two fields say."""
    published_on_realised: bool = False
    """The paper's targets were the realised effects, not the mean effects."""
    published_half_width: float | None = None
    """The paper's "true" 90% interval was the mean effect plus or minus this."""


@dataclass(frozen=True)
class Source:
    """A file that a data set was read from."""

    sha256: str
    official: bool


class Dataset(ABC):
    """Replications count from 0, and each is the same data whatever the model or seed."""

    protocol = Protocol()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def load(self, replication: int) -> Replication: ...

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Have the files that these replications need at hand, or raise DataUnavailable."""
        return {}
