"""Laws of outcomes and of effects: one law a row, NumPy in and NumPy out."""

from noflite.distributions.analytic import Exponential, Normal
from noflite.distributions.continuous import Continuous
from noflite.distributions.difference import difference, with_truncation
from noflite.distributions.discrete import Discrete
from noflite.distributions.gridded import Gridded
from noflite.distributions.law import Law
from noflite.distributions.mixtures import NormalMixture, average
from noflite.distributions.samples import Samples, paired
from noflite.distributions.truncated import truncate

__all__ = [
    "Continuous",
    "Discrete",
    "Exponential",
    "Gridded",
    "Law",
    "Normal",
    "NormalMixture",
    "Samples",
    "average",
    "difference",
    "paired",
    "truncate",
    "with_truncation",
]
