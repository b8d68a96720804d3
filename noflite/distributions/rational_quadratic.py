"""One bin of a monotone rational-quadratic spline (Durkan et al., Neural Spline Flows, 2019).

The bin is scaled to the unit square, and `left` and `right` are the slopes at its ends. Only arithmetic is used, so
this serves NumPy arrays and PyTorch tensors alike.
"""

from typing import Any, TypeVar

Numbers = TypeVar("Numbers", bound=Any)


def rise(place: Numbers, left: Numbers, right: Numbers) -> tuple[Numbers, Numbers]:
    """The height and the slope at a place in [0, 1]."""
    rest = 1 - place
    ahead, across, behind = place * place, place * rest, rest * rest
    lower = ahead + left * across
    whole = lower + behind + right * across
    return lower / whole, (right * ahead + 2 * across + left * behind) / (whole * whole)


def place_of(height: Numbers, left: Numbers, right: Numbers) -> Numbers:
    """The inverse of `rise`: the root of a quadratic."""
    rest = 1 - height
    middle = left * rest - right * height
    return 2 * height / (2 * height + middle + (middle * middle + 4 * height * rest) ** 0.5)
