"""The standard distributions that a latent variable follows, before its shift and scale."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import special
from torch import Tensor

from noflite.arrays import Array
from noflite.distributions.continuous import normal_log_density


@dataclass(frozen=True)
class NormalPrior:
    def log_density(self, latents: Tensor) -> Tensor:
        return -0.5 * latents.square() - 0.5 * math.log(2 * math.pi)

    def score(self, latents: Array) -> tuple[Array, Array]:
        """The normal score, and the log of its slope."""
        return latents, np.zeros_like(latents)

    def latent(self, scores: Array) -> Array:
        return scores


@dataclass(frozen=True)
class StudentPrior:
    df: float

    @property
    def _peak(self) -> float:
        return math.lgamma((self.df + 1) / 2) - math.lgamma(self.df / 2) - math.log(self.df * math.pi) / 2

    def log_density(self, latents: Tensor) -> Tensor:
        return self._peak - (self.df + 1) / 2 * (latents.square() / self.df).log1p()

    def score(self, latents: Array) -> tuple[Array, Array]:
        scores = np.copysign(special.ndtri(special.stdtr(self.df, -np.abs(latents))), latents)
        return scores, self.log_density(torch.from_numpy(latents)).numpy() - normal_log_density(scores)

    def latent(self, scores: Array) -> Array:
        return np.copysign(special.stdtrit(self.df, special.ndtr(-np.abs(scores))), scores)


Prior = NormalPrior | StudentPrior
