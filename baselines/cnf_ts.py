"""A truncated cosine series with one-step coefficients (Kennedy, Balakrishnan and Wasserman, 2023), over a CNF."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from noflite.arrays import Array
from noflite.data.observed import Observed
from noflite.models.infs.correction import Histogram
from noflite.rules import SIZE, Rule

from .cnf import CNF
from .smoothing import TwoStage, proper


def series_density(cells: Histogram, low: float, high: float, terms: int, points: Array) -> Array:
    """The projection of a measure onto so many cosines on [low, high], and 0 outside."""

    def basis(values: Array) -> Array:
        places = ((values - low) / (high - low)).clip(0, 1)
        return np.sqrt(2) * np.cos(np.pi * np.outer(places, np.arange(1, terms + 1)))

    density = (1 + basis(points) @ (cells.masses @ basis(cells.middles))) / (high - low)
    return density * ((low <= points) & (points <= high))


@dataclass(kw_only=True, eq=False, repr=False)
class CNFSeries(TwoStage, CNF):
    rules: ClassVar[dict[str, Rule]] = CNF.rules | {"terms": SIZE}

    terms: int = 10

    def _smooth(self, arms: list[Histogram], table: Observed) -> None:
        ends = table.y.min(), table.y.max()
        densities = (partial(series_density, cells, *ends, self.terms) for cells in arms)
        self.populations_ = tuple(proper(density, table.y, table.y) for density in densities)
