"""The conditional normalizing flow of the INFs paper: the nuisance flow alone, averaged over the training rows."""

from dataclasses import dataclass
from typing import ClassVar

from noflite.models.infs.heads import SplineHead
from noflite.rules import SIZE, Rule

from .comparator import Comparator


@dataclass(kw_only=True, eq=False, repr=False)
class CNF(Comparator):
    rules: ClassVar[dict[str, Rule]] = Comparator.rules | {"bins": SIZE}

    bins: int = 20
    noise_r: float = 0.1
    noise_y: float = 0.05
    lr: float = 0.001

    def _head(self) -> SplineHead:
        return SplineHead(self.bins)
