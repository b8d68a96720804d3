"""Factors, the functions of one column that both MARS and the Π method are made of, and terms, their products.

For a column's value x and a knot k, a factor has one of these shapes:

    ABOVE         1 if x > k, else 0       a step
    BELOW         1 if x < k, else 0       a step
    RISE          max(x - k, 0)            a hinge
    FALL          max(k - x, 0)            a hinge
    POWER         x ** k                   here k is the exponent, and 0 gives the constant
    EXPONENTIAL   1                        marks a curve of the Π method as exponential; see `pi_curves`
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from noflite.arrays import Array

# Saved models hold these numbers, so they must never change.
ABOVE, BELOW, RISE, FALL, POWER, EXPONENTIAL = range(6)
STEPS = (ABOVE, BELOW)
KNOTTED_SHAPES = (ABOVE, BELOW, RISE, FALL)


class Factor(NamedTuple):
    """A function of one column.

    Attributes
    ----------
    column : int
    shape : int
        One of the shapes that this module lists.
    knot : float
        Where a step jumps or a hinge bends. For a power it is the exponent.
    """

    column: int
    shape: int
    knot: float


Term = tuple[Factor, ...]
"""A product of factors. The empty product is the intercept."""


def arm_indicators(arm_column: int) -> tuple[Factor, Factor]:
    """Give the factor that is 1 for the treated rows, and the one that is 1 for the controls."""
    return Factor(arm_column, ABOVE, 0.5), Factor(arm_column, BELOW, 0.5)


def term_values(x: Array, terms: Sequence[Term]) -> Array:
    """Evaluate terms.

    Parameters
    ----------
    x : ndarray of shape (rows, columns)
    terms : sequence of Term

    Returns
    -------
    ndarray of shape (rows, terms)

    Examples
    --------
    >>> x = np.array([[0.0, 5.0], [3.0, 5.0]])
    >>> hinge_times_square = (Factor(0, RISE, 1.0), Factor(1, POWER, 2.0))
    >>> term_values(x, [(), hinge_times_square]).tolist()
    [[1.0, 0.0], [1.0, 50.0]]
    """
    values = np.ones((len(terms), len(x)))
    for product, term in zip(values, terms, strict=True):
        for column, shape, knot in term:
            if shape == ABOVE:
                product *= x[:, column] - knot > 0
            elif shape == BELOW:
                product *= knot - x[:, column] > 0
            elif shape == RISE:
                product *= np.maximum(x[:, column] - knot, 0)
            elif shape == FALL:
                product *= np.maximum(knot - x[:, column], 0)
            elif shape == POWER:
                product *= x[:, column] ** int(knot)
    return values.T
