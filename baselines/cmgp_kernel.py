"""CMGP's kernel, and what a backend does with it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from noflite.arrays import Array
from noflite.distributions.posterior import NormalPosterior


@dataclass(frozen=True)
class Kernel:
    """k((x, a), (x', b)) = sum over r of variances[r] B_r[a, b] exp(-|(x - x') / lengths[r]|^2 / 2), for r = 0, 1.

    B_r = mixing[r] mixing[r]' + diag(own[r]), and arm a's outcomes have noise of variance noise[a].
    """

    lengths: Array
    variances: Array
    mixing: Array
    own: Array
    noise: Array

    def coupling(self) -> Array:
        """B, (r, a, b)."""
        return self.mixing[:, :, None] * self.mixing[:, None, :] + self.own[:, :, None] * np.eye(2)

    def values(self) -> Array:
        return np.concatenate([part.ravel() for part in vars(self).values()])

    def with_values(self, values: Array) -> Kernel:
        parts = list(vars(self).values())
        pieces = np.split(values, np.cumsum([part.size for part in parts])[:-1])
        return Kernel(*(piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True)))

    def positive(self) -> Array:
        """Which of `values` must be positive."""
        return np.concatenate([np.full(part.size, name != "mixing") for name, part in vars(self).items()])


class Process(Protocol):
    """A zero-mean Gaussian process on one table, whose control rows come first."""

    def log_likelihood(self, kernel: Kernel) -> tuple[float, Kernel]:
        """The log marginal likelihood and its gradient."""

    def posterior(self, kernel: Kernel, x: Array) -> NormalPosterior: ...
