"""What a benchmark data set gives: observed rows for the model, and the truth for the metrics alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.data.observed import Observed, arrays_of
from noflite.data.splitting import split
from noflite.distributions import Distribution, Normal, difference
from noflite.io import fingerprint


@dataclass(frozen=True)
class Outcomes:
    """Each row's two realised outcomes."""

    y0: Array
    y1: Array

    def __getitem__(self, rows: Array) -> Self:
        return replace(self, **{part.name: getattr(self, part.name)[rows] for part in fields(self)})

    @property
    def effect(self) -> Array:
        return self.y1 - self.y0

    def factual(self, t: Array) -> Array:
        return np.where(t, self.y1, self.y0)


@dataclass(frozen=True)
class Truth(Outcomes):
    """With the true distribution of each row's effect."""

    law: Distribution

    @classmethod
    def with_unit_noise(cls, y0: Array, y1: Array, mu0: Array, mu1: Array) -> Truth:
        """For outcomes that are their means plus independent N(0, 1) noise."""
        return cls(y0, y1, difference(Normal(mu1, np.ones(len(mu1))), Normal(mu0, np.ones(len(mu0)))))


@dataclass(frozen=True)
class Replication:
    """Scores of individual effects need a `Truth`. Those of populations need only `Outcomes`."""

    train: Observed
    test_x: Matrix
    truth: Outcomes | None
    """Of the test rows."""
    train_truth: Outcomes | None = None
    populations: tuple[Distribution, Distribution] | None = None
    """The exact distributions of the control and the treated outcome, where they are known."""
    held_out: Observed | None = None
    """Factual rows, for tuning."""

    @classmethod
    def split(cls, x: Matrix, t: Array, truth: Outcomes, train: Array, test: Array) -> Replication:
        return cls(Observed.checked(x[train], truth.factual(t)[train], t[train]), x[test], truth[test], truth[train])

    @classmethod
    def at_random(cls, x: Matrix, t: Array, truth: Outcomes, test_rows: int, seed: int | list[int]) -> Replication:
        test, train = np.split(np.random.RandomState(seed).permutation(len(t)), [test_rows])
        return cls.split(x, t, truth, train, test)

    def for_tuning(self, seed: list[int]) -> Replication:
        """With a tenth of each arm's training rows held out, and with no test row or truth."""
        table = self.train[np.random.default_rng(seed).permutation(len(self.train))]
        table.require_arms(10, "holding out a tenth")
        held = split(table.t, 10).held_out[0]
        return Replication(table[np.delete(np.arange(len(table)), held)], table.x[held], None, held_out=table[held])

    def checksum(self, decimals: int | None = None) -> str:
        arrays = [*arrays_of(self.train.x), self.train.t, self.train.y, *arrays_of(self.test_x)]
        arrays += [self.truth.y0, self.truth.y1] if self.truth else []
        arrays += [self.truth.law.mean()] if isinstance(self.truth, Truth) else []
        arrays += [self.held_out.t, self.held_out.y] if self.held_out else []
        if decimals is None:
            return fingerprint.of_arrays(arrays)
        return fingerprint.of_arrays(np.round(part.astype(float), decimals) + 0.0 for part in arrays)  # no minus zero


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
    splits = 1
    decimals: int | None = None
    """Those that its checksum covers, if not all. A simulation's last digits depend on the processor."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def load(self, replication: int) -> Replication: ...

    def load_split(self, replication: int, split: int) -> Replication:
        """For a data set that divides each replication into training and test rows in several ways."""
        return self.load(replication)

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Have the files that these replications need at hand, or raise DataUnavailable."""
        return {}
