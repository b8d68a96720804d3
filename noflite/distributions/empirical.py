"""A distribution known only through draws from it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.distributions.base import Distribution, blocks, search_rows, weighted_moments
from noflite.errors import Unsupported


@dataclass(frozen=True, eq=False, repr=False)
class EmpiricalDistribution(Distribution):
    """The empirical distribution of each row's draws, (rows, draws)."""

    draws: Array

    def __len__(self) -> int:
        return len(self.draws)

    def _cdf(self, values: Array) -> Array:
        return self._share(values, "right")

    def _below(self, values: Array) -> Array:
        return self._share(values, "left")

    def _share(self, values: Array, side: str) -> Array:
        return search_rows(np.sort(self.draws), values, side) / self.draws.shape[1]

    def _log_prob(self, values: Array) -> Array:
        raise Unsupported("This distribution is made of samples, so it has no density.")

    def _quantile(self, levels: Array) -> Array:
        count = self.draws.shape[1]
        ranks = np.clip(np.ceil(levels * count - 1e-9).astype(int) - 1, 0, count - 1)
        return np.take_along_axis(np.sort(self.draws), ranks, axis=1).astype(float)

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        held = self.draws.shape[1]
        if count <= held:  # without replacement, the draws are as independent as the model made them
            return rng.permuted(self.draws, axis=1)[:, :count].astype(float)
        return np.take_along_axis(self.draws, rng.integers(held, size=(len(self), count)), axis=1).astype(float)

    def _atoms(self) -> Iterator[tuple[Array, Array]]:
        for part in blocks(self.draws.shape[1], len(self)):
            yield self.draws[:, part].astype(float), np.array(1 / self.draws.shape[1])

    def _find_moments(self) -> tuple[Array, Array, Array]:
        return weighted_moments(self.draws, np.ones(self.draws.shape[1]))


def paired(treated: Array, control: Array) -> EmpiricalDistribution:
    """The distribution of the effect, from joint draws of the two outcomes."""
    return EmpiricalDistribution(
        treated - control, treated=EmpiricalDistribution(treated), control=EmpiricalDistribution(control)
    )
