"""Inverting many increasing functions at once."""

from collections.abc import Callable

import numpy as np

from noflite.arrays import Array

Increasing = Callable[[Array, Array], tuple[Array, Array]]
"""One increasing function for each row of a table.

It takes row numbers of shape (n,) and points of shape (n, k). It gives those rows' values at the points and the logs of
their slopes, each of shape (n, k).
"""

_MOST_STEPS = 300
_GOOD_PROGRESS = 0.75  # a step must shrink the error to this share, or bisection follows it
_STEPS_TO_DOUBLE_GROWTH = 4


def invert(function: Increasing, targets: Array, start: Array, scale: Array | float, tolerance: float) -> Array:
    """Find the points at which each row's function meets its targets, by a safeguarded Newton's method.

    Until a root is bracketed, the length of a step has a limit that keeps growing. After that, bisection replaces any
    step that would leave the bracket or that follows one which did little good.

    Parameters
    ----------
    function : Increasing
    targets : ndarray of shape (rows, k)
    start : ndarray
        The first guesses, which broadcast to the targets.
    scale : ndarray or float
        The limit on the length of the first step, which broadcasts likewise.
    tolerance : float
        A search ends within ``tolerance * (1 + abs(target))`` of its target. One more Newton step is then taken without
        checking it, so the error is usually near the tolerance squared.

    Returns
    -------
    ndarray of shape (rows, k)
    """
    targets_a_row = targets.shape[1]
    roots = np.array(np.broadcast_to(start, targets.shape), dtype=float).ravel()

    # These have one entry for each search that is still going.
    active = np.arange(roots.size)
    target = targets.ravel()
    point = roots.copy()
    step_limit = np.broadcast_to(scale, targets.shape).ravel()
    low = np.full(roots.size, -np.inf)
    high = np.full(roots.size, np.inf)
    last_error = np.full(roots.size, np.inf)

    for step in range(_MOST_STEPS):
        if not active.size:
            break
        values, log_slopes = function(active // targets_a_row, point[:, None])
        with np.errstate(all="ignore"):
            residual = values[:, 0] - target
            error = np.abs(residual)
            low = np.where(residual < 0, point, low)
            high = np.where(residual > 0, point, high)

            newton = point - residual * np.exp(-log_slopes[:, 0])
            is_short = np.abs(newton - point) <= step_limit
            is_safe = (newton >= low) & (newton <= high) & (error < _GOOD_PROGRESS * last_error)
            if_bracketed = np.where(is_safe, newton, (low + high) / 2)
            if_unbracketed = np.where(is_short, newton, point - np.sign(residual) * step_limit)
            next_point = np.where(np.isfinite(high - low), if_bracketed, if_unbracketed)

            converged = error <= tolerance * (1 + np.abs(target))
            roots[active] = np.where(converged, np.where(is_short, newton, point), next_point)
            going = ~converged & (next_point != point) & np.isfinite(next_point)
            step_limit = step_limit * 2.0 ** (1 + step // _STEPS_TO_DOUBLE_GROWTH)

        active = active[going]
        target = target[going]
        point = next_point[going]
        step_limit = step_limit[going]
        low, high = low[going], high[going]
        last_error = error[going]
    return roots.reshape(targets.shape)
