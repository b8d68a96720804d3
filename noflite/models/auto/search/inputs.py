"""The table that MARS and the Π method work on: the features, and then the arm as the last column."""

import numpy as np

from noflite.arrays import Array


def with_arm(x: Array, t: Array) -> Array:
    """Append the arm `t` to the features `x`. The result is stored column by column, as factors read it that way."""
    return np.asfortranarray(np.column_stack([x, t]), float)


def widened_range(x: Array, margin: float) -> Array:
    """Give each column's range, widened on each side by `margin` times its width, with shape (2, columns)."""
    extra = margin * np.ptp(x, axis=0)
    return np.array([x.min(axis=0) - extra, x.max(axis=0) + extra])
