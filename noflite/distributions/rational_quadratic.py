"""One bin of a monotone rational-quadratic spline (Durkan, Bekasov, Murray and Papamakarios, 2019).

The bin is scaled to the unit square, so the curve rises from (0, 0) to (1, 1). With the slopes a and b at its left and
right ends, its height at the position p is::

    h(p) = (p² + a p (1 - p)) / (p² + (a + b) p (1 - p) + (1 - p)²)

Only arithmetic is used, so this serves NumPy arrays and PyTorch tensors alike.
"""

from typing import Any, TypeVar

Numbers = TypeVar("Numbers", bound=Any)


def rise(position: Numbers, left: Numbers, right: Numbers) -> tuple[Numbers, Numbers]:
    """Evaluate the curve of a bin, element by element.

    Parameters
    ----------
    position : ndarray or Tensor
        How far along the bin each point is, from 0 to 1.
    left, right : ndarray or Tensor
        The slopes at the bin's ends, above 0.

    Returns
    -------
    height : ndarray or Tensor
        h(p), from 0 to 1.
    slope : ndarray or Tensor
        Its derivative, (b p² + 2 p (1 - p) + a (1 - p)²) / D², where D is the denominator of h.
    """
    rest = 1 - position
    position_squared = position * position
    cross = position * rest
    rest_squared = rest * rest
    numerator = position_squared + left * cross
    denominator = numerator + rest_squared + right * cross
    height = numerator / denominator
    slope = (right * position_squared + 2 * cross + left * rest_squared) / (denominator * denominator)
    return height, slope


def position_of(height: Numbers, left: Numbers, right: Numbers) -> Numbers:
    """Invert `rise`, by solving a quadratic: p = 2 h / (2 h + m + sqrt(m² + 4 h (1 - h))), with m = a (1 - h) - b h.

    Parameters
    ----------
    height : ndarray or Tensor
        How far up the bin each point is, from 0 to 1.
    left, right : ndarray or Tensor
        The slopes at the bin's ends, above 0.

    Returns
    -------
    ndarray or Tensor
        The positions, from 0 to 1.
    """
    rest = 1 - height
    m = left * rest - right * height
    return 2 * height / (2 * height + m + (m * m + 4 * height * rest) ** 0.5)
