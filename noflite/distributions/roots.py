"""Inverting many increasing functions at once."""

from collections.abc import Callable

import numpy as np

from noflite.arrays import Array

Increasing = Callable[[Array, Array], tuple[Array, Array]]
"""Given row numbers (n,) and points (n, k): those rows' values there, and the logs of their slopes."""

_MOST_STEPS = 300


def invert(function: Increasing, targets: Array, start: Array, scale: Array | float, tolerance: float) -> Array:
    """The points, (rows, k), at which each row's function meets its targets to within tolerance * (1 + |target|).

    Newton's method, safeguarded. Until the root is bracketed, a step is at most a reach that starts at `scale` and
    keeps growing. After that, bisection replaces a step that leaves the bracket or follows one that did little good.
    The last Newton step is taken without checking it, so the error is usually near the tolerance squared.
    """
    count = targets.shape[1]
    roots = np.array(np.broadcast_to(start, targets.shape), dtype=float).ravel()
    active = np.arange(roots.size)
    goal, point = targets.ravel(), roots.copy()
    reach = np.broadcast_to(scale, targets.shape).ravel()
    low, high, last_miss = np.full(roots.size, -np.inf), np.full(roots.size, np.inf), np.full(roots.size, np.inf)
    for step in range(_MOST_STEPS):
        if not active.size:
            break
        value, log_slope = (part[:, 0] for part in function(active // count, point[:, None]))
        with np.errstate(all="ignore"):
            miss = value - goal
            low, high = np.where(miss < 0, point, low), np.where(miss > 0, point, high)
            newton = point - miss * np.exp(-log_slope)
            inside = (newton >= low) & (newton <= high)
            bisected = np.where(inside & (np.abs(miss) < 0.75 * last_miss), newton, (low + high) / 2)
            widened = np.where(np.abs(newton - point) <= reach, newton, point - np.sign(miss) * reach)
            following = np.where(np.isfinite(high - low), bisected, widened)
            met = np.abs(miss) <= tolerance * (1 + np.abs(goal))
            roots[active] = np.where(met, np.where(np.abs(newton - point) <= reach, newton, point), following)
            going = ~met & (following != point) & np.isfinite(following)
            reach = reach * 2.0 ** (1 + step // 4)
        active, goal, point, reach, low, high, last_miss = (
            part[going] for part in (active, goal, following, reach, low, high, np.abs(miss))
        )
    return roots.reshape(targets.shape)
