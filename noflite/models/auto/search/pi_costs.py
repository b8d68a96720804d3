"""The penalty in the Π method's objective: what each part of a product costs, in deviance.

A part that was the best of many choices lowers the deviance even on pure noise. So a column or a knot, which is chosen
from many, costs more than a weight, which is only fitted.
"""

from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.models.auto.search.factors import KNOTTED_SHAPES, POWER
from noflite.models.auto.search.knots import KnotGrid
from noflite.models.auto.search.pi_curves import Curve, Curves

_PARAMETER_COST = 3.0  # for a product's size, and for each factor of a curve after its first
_FEATURE_COST = 8.0  # for a curve of a feature
_ARM_COST = 1.0  # for a curve of the arm
_KNOT_COST = 9.0  # for each distinct knot of a curve
_POWER_COSTS = (0.0, 2.0, 4.0, np.inf)  # of x, x², x³ and x⁴


@dataclass(frozen=True)
class Costs:
    """The costs at one stage of the search.

    Attributes
    ----------
    arm_column : int
    binary_columns : set of int
        The columns with at most two values, the arm's among them. Their knots are free, as there is no choice.
    multiplier : float
        Every cost is multiplied by it.
    """

    arm_column: int
    binary_columns: set[int]
    multiplier: float = 1.0

    @property
    def per_parameter(self) -> float:
        """The cost of one more parameter."""
        return self.multiplier * _PARAMETER_COST

    @property
    def per_knot(self) -> float:
        """The cost of one more knot."""
        return self.multiplier * _KNOT_COST

    def of_product(self, curves: Curves) -> float:
        """Give the cost of a product, which is 0 if it has no curves."""
        if not curves:
            return 0.0
        total = _PARAMETER_COST
        for column, curve in curves.items():
            total += _ARM_COST if column == self.arm_column else _FEATURE_COST
            total += _PARAMETER_COST * (len(curve) - 1)
            total += _KNOT_COST * len(self.charged_knots(curve))
            for _, shape, exponent in curve:
                if shape == POWER and exponent > 0:
                    total += _POWER_COSTS[int(exponent) - 1]
        return self.multiplier * total

    def of_factors(self, grid: KnotGrid) -> Array:
        """Give the cost of the knot or power of each factor of a grid, as an array of shape (shapes, positions)."""
        return self.multiplier * grid.costs(_KNOT_COST, _POWER_COSTS)

    def charged_knots(self, curve: Curve) -> set[float]:
        """Give the knots that a curve pays for. Factors that share a knot pay for it once."""
        return {knot for column, shape, knot in curve if shape in KNOTTED_SHAPES and column not in self.binary_columns}
