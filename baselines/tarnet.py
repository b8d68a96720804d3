"""TARNet* (Shalit, Johansson and Sontag, 2017, with normal noise), averaged over the training rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from noflite.arrays import Array
from noflite.distributions import Normal
from noflite.models.infs.heads import Head
from noflite.models.noflite.priors import NormalPrior

from .comparator import Comparator


@dataclass(frozen=True)
class NormalHead(Head):
    """Each arm has its own network for the mean, and its own log SD."""

    free: ClassVar[int] = 1

    @property
    def outputs(self) -> int:
        return 1

    @property
    def per_arm(self) -> bool:
        return True

    def log_density(self, y: Tensor, outputs: Tensor, free: Tensor, box: Tensor) -> Tensor:
        return NormalPrior().log_density((y - outputs) * (-free).exp()) - free

    def distribution(self, raw: Array, box: Array) -> Normal:
        return Normal(raw[:, 0], np.exp(raw[:, 1]))


class TARNet(Comparator):
    def _head(self) -> NormalHead:
        return NormalHead()
