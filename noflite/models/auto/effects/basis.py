"""The terms from which a varying effect is made: curves of one column, and products of two simple factors.

Nearly all are functions of a column's rank, so a skewed column needs no transformation and no term grows without bound.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from noflite.arrays import Array

# The shapes of a factor. Saved models hold these numbers, so they must never change.
CONSTANT, RANK, VALUE, SQUARE, SOFT_STEP, RISING_HINGE, FALLING_HINGE, ABOVE, BELOW = range(9)
_SOFTNESS = 0.05  # the width of a soft step, in ranks

_KNOT_LEVELS = np.linspace(0.005, 0.995, 65)
_ROWS_A_KNOT = 4  # a knot is the mean of this many neighbours, so that a saved model holds no one row's value
_STEP_LEVELS = np.linspace(0.1, 0.9, 9)
_HINGES = (0.3, 0.5, 0.7)
_PROGNOSIS_SHARE = 0.15


@dataclass(frozen=True)
class Ranks:
    """A map from each column's values to their mid-ranks among the training rows, from 0 to 1.

    Attributes
    ----------
    knots : list of ndarray
        Some of each column's quantiles. Values beyond them count as the outermost.
    ranks : list of ndarray
        The rank of each knot. Those between knots are interpolated.
    """

    knots: list[Array]
    ranks: list[Array]

    @classmethod
    def fit(cls, inputs: Array) -> Ranks:
        """Learn the map from the training rows, of shape (rows, columns)."""
        knots, ranks = [], []
        for column in np.sort(inputs.T):
            smoothed = sliding_window_view(column, min(_ROWS_A_KNOT, len(column))).mean(axis=1)
            own = np.unique(np.quantile(smoothed, _KNOT_LEVELS, method="nearest"))
            knots.append(own)
            ranks.append((column.searchsorted(own, "left") + column.searchsorted(own, "right")) / (2 * len(column)))
        return cls(knots, ranks)

    def __call__(self, inputs: Array) -> Array:
        """Give the ranks of these rows, in the same shape."""
        return np.column_stack([np.interp(*parts) for parts in zip(inputs.T, self.knots, self.ranks, strict=True)])

    def clipped(self, inputs: Array) -> Array:
        """Bring each value within its column's outermost knots."""
        return inputs.clip([knots[0] for knots in self.knots], [knots[-1] for knots in self.knots])


def factor_values(factors: Array, inputs: Array, ranks: Array) -> Array:
    """Evaluate factors.

    Parameters
    ----------
    factors : ndarray of shape (factors, 3)
        Each one's column, shape and knot. The knot is a rank.
    inputs, ranks : ndarray of shape (rows, columns)
        As `Ranks.clipped` and `Ranks` give them.

    Returns
    -------
    ndarray of float32, of shape (factors, rows)
    """
    values = np.ones((len(factors), len(inputs)), np.float32)
    inputs, ranks = (np.ascontiguousarray(part.T, np.float32) for part in (inputs, ranks))
    for own, (column, shape, knot) in zip(values, factors.tolist(), strict=True):
        distance = ranks[int(column)] - knot
        if shape == RANK:
            own[:] = distance
        elif shape == VALUE:
            own[:] = inputs[int(column)]
        elif shape == SQUARE:
            own[:] = distance**2
        elif shape == SOFT_STEP:
            own[:] = np.tanh(distance / _SOFTNESS)
        elif shape == RISING_HINGE:
            own[:] = np.maximum(distance, 0)
        elif shape == FALLING_HINGE:
            own[:] = np.minimum(distance, 0)
        elif shape == ABOVE:
            own[:] = distance > 0
        elif shape == BELOW:
            own[:] = distance <= 0
    return values


def term_values(terms: Array, inputs: Array, ranks: Array) -> Array:
    """Evaluate terms of shape (terms, 2, 3), each the product of two factors. The rest is as for `factor_values`."""
    factors, places = np.unique(terms.reshape(-1, 3), axis=0, return_inverse=True)
    values = factor_values(factors, inputs, ranks)
    first, second = places.reshape(-1, 2).T
    return values[first] * values[second]


@dataclass(frozen=True)
class Dictionary:
    """Every factor that a table's effect might be made of, each with its prior probability.

    Attributes
    ----------
    curves : ndarray of shape (curves, 3)
        The factors that are terms by themselves.
    curve_priors : ndarray
        They sum to 1.
    simple : ndarray of shape (factors, 3)
        The factors of which any two, of different columns, make a term.
    simple_priors : ndarray
        A product's prior is in proportion to that of each factor.
    """

    curves: Array
    curve_priors: Array
    simple: Array
    simple_priors: Array

    @classmethod
    def of(cls, ranks: Array) -> Dictionary:
        """List the factors for training rows with these ranks, of shape (rows, columns). The last is the prognosis."""
        # A column that is nearly constant, such as a rare level, is less likely to matter.
        column_priors = np.minimum(4 * ranks.std(axis=0), 1)
        # Many effects are in proportion to the outcome that a row would have anyway.
        column_priors[-1] *= max(1, _PROGNOSIS_SHARE * column_priors.sum())
        curves: list[tuple[float, ...]] = []
        simple: list[tuple[float, ...]] = []
        for column, prior in enumerate(column_priors):
            distinct, counts = np.unique(ranks[:, column], return_counts=True)
            if len(distinct) < 2:
                continue
            cuts = (distinct[1:] + distinct[:-1]) / 2
            shares_below = np.cumsum(counts[:-1]) / len(ranks)
            curves += [(column, shape, knot, prior * share) for shape, knot, share in _curves(cuts, shares_below)]

            middle = cuts[np.abs(shares_below - 0.5).argmin()]
            own = [(ABOVE, middle), (BELOW, middle)]
            if len(distinct) > 2:
                own.append((RANK, 0.5))
            simple += [(column, shape, knot, prior / len(own)) for shape, knot in own]
        curve_table, simple_table = np.reshape(curves, (-1, 4)), np.reshape(simple, (-1, 4))
        curve_priors = curve_table[:, 3] / curve_table[:, 3].sum()
        return cls(curve_table[:, :3], curve_priors, simple_table[:, :3], simple_table[:, 3])


def _curves(cuts: Array, shares_below: Array) -> list[tuple[int, float, float]]:
    """Give one column's curves, as (shape, knot, share of the column's prior), from the cuts between its values."""
    if len(cuts) == 1:
        return [(RANK, 0.5, 1.0)]
    steps = cuts[np.unique(np.abs(shares_below - _STEP_LEVELS[:, np.newaxis]).argmin(axis=1))]
    curves = [(RANK, 0.5, 0.25), (VALUE, 0.0, 0.12), (SQUARE, 0.5, 0.08)]
    curves += [(SOFT_STEP, knot, 0.3 / len(steps)) for knot in steps]
    curves += [(shape, knot, 0.04) for shape in (RISING_HINGE, FALLING_HINGE) for knot in _HINGES]
    return curves
