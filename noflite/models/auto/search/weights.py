"""Sampling weights, which turn a search's least squares into weighted least squares.

Multiplying each row of the outcome and of the regressors by the root of its weight w gives an ordinary least-squares
problem, whose residual sum of squares (RSS) is the weighted one. So the searches' equations hold for the scaled rows.

Uneven weights let a term gain more on pure noise. So the deviance counts the *effective* rows, (Σ w)² / Σ w² (Kish,
1965), and a term has to gain as much as it would in an unweighted table of that size.
"""

import numpy as np

from noflite.arrays import Array


class RowWeights:
    """The weights of the rows that are searched or fitted.

    Parameters
    ----------
    weight : ndarray of shape (rows,), optional
        Above 0. By default all rows count alike.

    Attributes
    ----------
    weight : ndarray of shape (rows,) or None
    design_effect : float
        The number of rows for each effective row.
    """

    def __init__(self, weight: Array | None = None) -> None:
        self.weight = weight
        self.design_effect = 1.0
        self._roots = None
        if weight is not None:
            relative = weight / weight.mean()
            self.design_effect = float(np.mean(relative**2))
            self._roots = np.sqrt(relative)

    def first(self, rows: int) -> "RowWeights":
        """Give the weights of the first rows."""
        return self if self.weight is None else RowWeights(self.weight[:rows])

    def scaled(self, values: Array) -> Array:
        """Multiply an array of shape (..., rows) by the roots of the weights, which are scaled to a mean of 1."""
        return values if self._roots is None else values * self._roots


UNWEIGHTED = RowWeights()
