"""Scores of single rows. Draws are (rows, draws); everything else is (rows,)."""

import numpy as np

from noflite.arrays import Array
from noflite.distributions.continuous import normal_log_density

Interval = tuple[Array, Array]


def kde_log_density(draws: Array, points: Array) -> Array:
    """Under each row's Gaussian KDE with Scott's bandwidth, as `scipy.stats.gaussian_kde` gives it."""
    bandwidth = draws.std(axis=1, ddof=1) * draws.shape[1] ** -0.2
    with np.errstate(divide="ignore", invalid="ignore"):  # equal draws give NaN, which the caller reports
        terms = normal_log_density((draws - points[:, None]) / bandwidth[:, None])
        peak = terms.max(axis=1)
        return peak + np.log(np.exp(np.maximum(terms - peak[:, None], -700)).mean(axis=1) / bandwidth)


def crps(ordered_draws: Array, points: Array) -> Array:
    """E|X - y| - E|X - X'| / 2, by the estimator that is unbiased for any number of draws."""
    count = ordered_draws.shape[1]
    half_spread = ordered_draws @ (2 * np.arange(count) - count + 1.0) / (count * (count - 1))
    return np.abs(ordered_draws - points[:, None]).mean(axis=1) - half_spread


def iou(first: Interval, second: Interval) -> Array:
    """Overlap over union."""
    overlap = np.maximum(np.minimum(first[1], second[1]) - np.maximum(first[0], second[0]), 0)
    return overlap / (first[1] - first[0] + second[1] - second[0] - overlap)


def inside(interval: Interval, points: Array) -> Array:
    return (interval[0] <= points) & (points <= interval[1])
