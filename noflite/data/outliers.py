"""Wild values: a few isolated ones, far beyond what the rest's own tail suggests, such as a code for missing."""

import math

import numpy as np
from numpy.typing import ArrayLike

from noflite.arrays import Array

_LEAST_SUSPECTS = 3
_SUSPECT_SHARE = 0.005  # of the distinct values
_WILD_SHARE = 0.025  # of the rows. A value that more of them hold is part of the distribution.
_FALSE_ALARM = 5e-3
_LEAST_ROWS = 20
_LEAST_VALUES = 20
_MOST_SPACINGS = 20  # for each suspect
_LEAST_RANGES = 2.5
_RANGES_WITHOUT_A_TAIL = 6.0


def fences(values: ArrayLike) -> tuple[float, float]:
    """Give the limits beyond which a value is wild.

    On each side, the few most extreme distinct values are suspects, and the others say how heavy that tail is. The
    fence lies where a Pareto tail of that weight would put a suspect in one sample of 200. So a long tail gets
    a distant fence. The fences move with the values' units and origin, and don't depend on their order.

    Parameters
    ----------
    values : array-like of shape (rows,)
        Gaps are ignored.

    Returns
    -------
    low, high : float
        Infinite where there are too few values to judge by.

    Examples
    --------
    >>> values = np.append(np.random.default_rng(0).normal(size=400), 9999)
    >>> low, high = fences(values)
    >>> values[(values < low) | (values > high)].tolist()
    [9999.0]
    """
    numbers = np.asarray(values, float)
    distinct, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    most_rows = max(_LEAST_SUSPECTS, _WILD_SHARE * counts.sum())
    most_values = max(_LEAST_SUSPECTS, math.ceil(_SUSPECT_SHARE * len(distinct)))
    below, above = (int((np.cumsum(end[:most_values]) <= most_rows).sum()) for end in (counts, counts[::-1]))
    trusted = slice(below, len(distinct) - above)
    if counts[trusted].sum() - counts[trusted].max(initial=0) < _LEAST_ROWS:
        return -math.inf, math.inf
    rest = distinct[trusted]
    return -_upper_fence(-rest[::-1], below), _upper_fence(rest, above)


def is_wild(values: Array) -> Array:
    """Tell which values lie beyond their own `fences`."""
    low, high = fences(values)
    return (values < low) | (values > high)


def _upper_fence(rest: Array, suspects: int) -> float:
    """Place the fence above the sorted distinct values that aren't suspects.

    In a Pareto tail, i log(d_i / d_(i+1)) is exponential, where d_i is the i-th greatest distance from the low end. The
    mean of m of them is Hill's (1975) estimate, and another exceeds c times it with probability (1 + c / m)^-m.
    """
    edge, extent = float(rest[-1]), float(rest[-1] - rest[0])
    if len(rest) < _LEAST_VALUES:
        return edge + _RANGES_WITHOUT_A_TAIL * extent
    suspects = max(suspects, 1)
    origin = float(np.quantile(rest, 0.05))
    spacings = min(len(rest) // 4, _MOST_SPACINGS * suspects)
    log_distances = np.log(rest[::-1][: spacings + 1] - origin)
    hill = float(np.mean(-np.diff(log_distances) * (suspects + 1 + np.arange(spacings))))
    multiple = spacings * ((suspects / _FALSE_ALARM) ** (1 / spacings) - 1)
    with np.errstate(over="ignore"):
        fence = origin + (edge - origin) * np.exp(multiple * hill)
    # A short tail is given at least the reach of Student's t with 4 degrees of freedom.
    least_ranges = _LEAST_RANGES * max(1, suspects / _LEAST_SUSPECTS) ** (1 / 3)
    return max(float(fence), edge + least_ranges * extent)
