"""Distributions of outcomes and of effects: one distribution a row, NumPy in and NumPy out."""

from noflite.distributions.analytic import Exponential, Normal
from noflite.distributions.base import Distribution
from noflite.distributions.continuous import Continuous
from noflite.distributions.difference import difference, with_truncation
from noflite.distributions.discrete import Discrete
from noflite.distributions.empirical import EmpiricalDistribution, paired
from noflite.distributions.mixtures import NormalMixture, average
from noflite.distributions.spline import SplineDistribution
from noflite.distributions.truncated import truncate

__all__ = [
    "Continuous",
    "Discrete",
    "Distribution",
    "EmpiricalDistribution",
    "Exponential",
    "Normal",
    "NormalMixture",
    "SplineDistribution",
    "average",
    "difference",
    "paired",
    "truncate",
    "with_truncation",
]
