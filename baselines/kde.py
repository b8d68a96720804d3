"""Doubly robust kernel density estimation: Kim, Kim and Kennedy (2018)."""

from dataclasses import dataclass
from typing import Literal

from noflite.data.observed import Observed
from noflite.models.infs.correction import Histogram

from .smoothing import TwoStage, kernel_estimate
from .tarnet import NormalHead


@dataclass(kw_only=True, eq=False, repr=False)
class KDE(TwoStage):
    """The kernel's conditional mean, E[k(Y - y) | x, a], is taken under a regression with normal noise."""

    noise_r: float = 0.0
    noise_y: float = 0.0
    optimizer: Literal["adam", "sgd"] = "adam"
    lr: float = 0.001
    batch_size: int = 32
    steps: int = 10_000

    def _head(self) -> NormalHead:
        return NormalHead()

    def _smooth(self, arms: list[Histogram], table: Observed) -> None:
        self.populations_ = tuple(
            kernel_estimate(*cells.points(), table.y[table.t == arm], table.y) for arm, cells in enumerate(arms)
        )
