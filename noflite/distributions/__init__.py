"""Distributions of outcomes and of effects: one distribution for each row of a table, NumPy in and NumPy out.

`Distribution` is the interface that all of them share. These are its kinds:

- `Normal`, `Exponential` and `NormalMixture` are in closed form.
- `SplineDistribution` tabulates any smooth distribution, such as that of a normalizing flow.
- `Linked` is positive or bounded.
- `Discrete` has finitely many values.
- `EmpiricalDistribution` is made of draws.
- `UncertainEffect` and `UncertainDiscreteEffect` are those of an effect whose mean has an error of its own.

These functions make new distributions:

- `difference` and `paired` give that of the effect, from the distributions of the two outcomes or from their draws.
- `average` mixes all rows into one.
- `truncate` and `with_truncation` cut off the tails.

The *normal score* of a value x is z = Φ⁻¹(F(x)), where F is the CDF of its distribution and Φ that of the standard
normal. Every `Continuous` distribution is computed through it.
"""

from noflite.distributions.analytic import Exponential, Normal
from noflite.distributions.base import Distribution
from noflite.distributions.continuous import Continuous
from noflite.distributions.difference import difference
from noflite.distributions.discrete import Discrete
from noflite.distributions.effect_truncation import with_truncation
from noflite.distributions.empirical import EmpiricalDistribution, paired
from noflite.distributions.linked import Linked
from noflite.distributions.mixtures import NormalMixture, average
from noflite.distributions.spline import SplineDistribution
from noflite.distributions.truncated import truncate
from noflite.distributions.uncertain import UncertainDiscreteEffect, UncertainEffect

__all__ = [
    "Continuous",
    "Discrete",
    "Distribution",
    "EmpiricalDistribution",
    "Exponential",
    "Linked",
    "Normal",
    "NormalMixture",
    "SplineDistribution",
    "UncertainDiscreteEffect",
    "UncertainEffect",
    "average",
    "difference",
    "paired",
    "truncate",
    "with_truncation",
]
