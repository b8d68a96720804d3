"""Priors: the distributions of a flow's latent variable z, before its shift and scale.

A prior trains with `log_density`. It predicts with `score` and `latent`, which convert between z and its *normal score*
Φ⁻¹(F(z)), where F is the prior's CDF and Φ the standard normal one. All three work element by element, on any shape.
"""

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
    """The standard normal distribution."""

    def log_density(self, latents: Tensor) -> Tensor:
        """Compute -z² / 2 - log(2π) / 2."""
        return -0.5 * latents.square() - 0.5 * math.log(2 * math.pi)

    def score(self, latents: Array) -> tuple[Array, Array]:
        """Give the normal scores, which are the latents themselves, and the log of their slope, which is 0."""
        return latents, np.zeros_like(latents)

    def latent(self, scores: Array) -> Array:
        """Give the latents that have these normal scores."""
        return scores


@dataclass(frozen=True)
class StudentPrior:
    """Student's t distribution, whose tails are heavier than a normal's.

    Attributes
    ----------
    df : float
        The degrees of freedom.
    """

    df: float

    @property
    def _log_density_at_zero(self) -> float:
        return math.lgamma((self.df + 1) / 2) - math.lgamma(self.df / 2) - math.log(self.df * math.pi) / 2

    def log_density(self, latents: Tensor) -> Tensor:
        """Compute log f(z) = log f(0) - (df + 1) / 2 * log(1 + z² / df)."""
        return self._log_density_at_zero - (self.df + 1) / 2 * (latents.square() / self.df).log1p()

    def score(self, latents: Array) -> tuple[Array, Array]:
        """Give the normal scores s = Φ⁻¹(F(z)), and the log of their slope, log f(z) - log φ(s)."""
        lower_tail = special.stdtr(self.df, -np.abs(latents))  # the upper tail would round to 1
        scores = np.copysign(special.ndtri(lower_tail), latents)
        return scores, self.log_density(torch.from_numpy(latents)).numpy() - normal_log_density(scores)

    def latent(self, scores: Array) -> Array:
        """Give the latents F⁻¹(Φ(s)) that have these normal scores."""
        lower_tail = special.ndtr(-np.abs(scores))
        return np.copysign(special.stdtrit(self.df, lower_tail), scores)


Prior = NormalPrior | StudentPrior
