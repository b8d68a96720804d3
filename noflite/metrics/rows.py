"""The arithmetic of the metrics. Each function takes plain arrays, and gives one value for each row."""

import numpy as np

from noflite.arrays import Array
from noflite.distributions.continuous import LOWEST_EXPONENT, normal_log_density

Interval = tuple[Array, Array]
"""The low and the high end of each row's interval, each of shape (rows,)."""

_SCOTT_EXPONENT = -0.2


def kde_log_density(draws: Array, points: Array) -> Array:
    """Give the log-density of each row's point under a Gaussian kernel density estimate (KDE) of the row's draws.

    For n draws x, that is log(mean(φ((x - point) / h)) / h). The bandwidth is Scott's (1992), h = sd(x) n^(-1/5), as in
    `scipy.stats.gaussian_kde`.

    Parameters
    ----------
    draws : ndarray of shape (rows, draws)
    points : ndarray of shape (rows,)

    Returns
    -------
    ndarray of shape (rows,)
        NaN for a row whose draws are all equal.
    """
    bandwidth = draws.std(axis=1, ddof=1) * draws.shape[1] ** _SCOTT_EXPONENT
    with np.errstate(divide="ignore", invalid="ignore"):  # the caller reports a NaN
        log_kernels = normal_log_density((draws - points[:, None]) / bandwidth[:, None])
        peak = log_kernels.max(axis=1)
        kernels = np.exp(np.maximum(log_kernels - peak[:, None], LOWEST_EXPONENT))
        return peak + np.log(kernels.mean(axis=1) / bandwidth)


def crps(ordered_draws: Array, points: Array) -> Array:
    """Estimate the continuous ranked probability score, E|X - point| - E|X - X'| / 2 (Gneiting and Raftery, 2007).

    X and X' are independent draws. For n sorted draws x[0], ..., x[n - 1], the second term is estimated without bias by
    sum((2 i - n + 1) x[i]) / (n (n - 1)).

    Parameters
    ----------
    ordered_draws : ndarray of shape (rows, draws)
        Sorted within each row.
    points : ndarray of shape (rows,)

    Returns
    -------
    ndarray of shape (rows,)
    """
    count = ordered_draws.shape[1]
    half_spread = ordered_draws @ (2 * np.arange(count) - count + 1.0) / (count * (count - 1))
    return np.abs(ordered_draws - points[:, None]).mean(axis=1) - half_spread


def iou(first: Interval, second: Interval) -> Array:
    """Give the length of the intersection of each row's two intervals, over the length of their union.

    Two intervals that are single points score 1 if they are the same point, and otherwise 0.
    """
    first_low, first_high = first
    second_low, second_high = second
    intersection = np.maximum(np.minimum(first_high, second_high) - np.maximum(first_low, second_low), 0)
    union = first_high - first_low + second_high - second_low - intersection
    return np.divide(intersection, union, out=1.0 * (first_low == second_low), where=union != 0)


def inside(interval: Interval, points: Array) -> Array:
    """Tell whether each row's point lies in its interval, ends included."""
    low, high = interval
    return (low <= points) & (points <= high)
