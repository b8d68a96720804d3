"""Heads: families of distributions for a standardised outcome, each picked by a column of raw numbers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array
from noflite.distributions import Normal, NormalMixture, SplineDistribution
from noflite.models.noflite.flows import Spline
from noflite.models.noflite.priors import NormalPrior

_MARGIN, _LEAST_REACH = 1.0, 3.0


def box_of(y: Array) -> Array:
    """The centre and half the width of an interval that holds these standardised outcomes, with a margin."""
    low, high = min(y.min(), -_LEAST_REACH) - _MARGIN, max(y.max(), _LEAST_REACH) + _MARGIN
    return np.array([high + low, high - low]) / 2


@dataclass(frozen=True)
class Head(ABC):
    """The raw numbers are `outputs` that depend on the row, then `free` ones that don't."""

    free: ClassVar[int] = 0

    @property
    def per_arm(self) -> bool:
        """Whether each arm has its own network, or one network is told the treatment."""
        return False

    @property
    def shifted(self) -> bool:
        """Whether the last output is a shift of the whole distribution, to which each arm adds a linear function of x."""
        return False

    @property
    @abstractmethod
    def outputs(self) -> int: ...

    @abstractmethod
    def log_density(self, y: Tensor, outputs: Tensor, free: Tensor, box: Tensor) -> Tensor:
        """Of activations. The box is (members, 2)."""

    @abstractmethod
    def distribution(self, raw: Array, box: Array) -> SplineDistribution | Normal | NormalMixture:
        """One distribution for each row of raw numbers."""


@dataclass(frozen=True)
class SplineHead(Head):
    """A rational-quadratic spline on the box takes y to a normal latent, whose mean and log scale are free.

    With `shift`, each arm has its own network, and a distribution can move without changing its shape. So it can follow a trend
    to where its arm has few rows.
    """

    bins: int
    shift: bool = False
    free: ClassVar[int] = 2

    @property
    def shifted(self) -> bool:
        return self.shift

    @property
    def per_arm(self) -> bool:
        return self.shift

    @property
    def outputs(self) -> int:
        return 3 * self.bins - 1 + self.shifted

    def score(self, y: Tensor, outputs: Tensor, free: Tensor, box: Tensor) -> tuple[Tensor, Tensor]:
        """The normal score, and the log of its slope."""
        centre, stretch = box[:, 0].view(-1, 1, 1, 1), box[:, 1].view(-1, 1, 1, 1) / Spline.bound
        if self.shifted:
            outputs, y = outputs[:, :, :-1], y - outputs[:, :, -1:]
        latent, log_slope = Spline(self.bins)((y - centre) / stretch, outputs)
        mean, log_scale = free.chunk(2, dim=2)
        return (centre + stretch * latent - mean) * (-log_scale).exp(), log_slope - log_scale

    def log_density(self, y: Tensor, outputs: Tensor, free: Tensor, box: Tensor) -> Tensor:
        score, log_slope = self.score(y, outputs, free, box)
        return NormalPrior().log_density(score) + log_slope

    def distribution(self, raw: Array, box: Array) -> SplineDistribution:
        """Exact: a `SplineDistribution` distribution's score is such a spline."""
        bins = Spline(self.bins).bins(torch.from_numpy(raw[:, : 3 * self.bins - 1].T.astype(float)))
        widths, heights, slopes = (np.ascontiguousarray(part.numpy().T) for part in bins)
        values, latents = (
            box[0] + box[1] * (np.pad(sizes.cumsum(axis=1), ((0, 0), (1, 0))) / Spline.bound - 1)
            for sizes in (widths, heights)
        )
        mean, scale = raw[:, -2:-1], np.exp(raw[:, -1:].astype(float))
        return SplineDistribution(values + self.shifted * raw[:, -3:-2], (latents - mean) / scale, slopes / scale)
