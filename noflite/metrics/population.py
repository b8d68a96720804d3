"""Scores of the distribution of each potential outcome over a population, in the outcome's own units.

A name such as `log_prob_out_1` gives the score, the rows (`in` for training and `out` for test) and the arm. Every
row's true outcome under that arm counts, whatever treatment it got.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from noflite.arrays import Array
from noflite.benchmark import Outcomes
from noflite.distributions import Continuous, Distribution

_POINTS, _DENSITY_POINTS = 500, 121


def log_prob(distribution: Distribution, y: Array) -> Array | None:
    return distribution.log_prob(y) if isinstance(distribution, Continuous) else None


def wasserstein(distribution: Distribution, y: Array) -> float:
    """The first Wasserstein distance to the outcomes' empirical distribution: the area between the two CDFs."""
    low, high = distribution.interval(0.9999)
    even = np.linspace(min(low[0], y.min()), max(high[0], y.max()), _POINTS)
    edges = np.sort(np.r_[even, np.quantile(y, np.linspace(0, 1, _POINTS), method="lower")])
    middles = (edges[1:] + edges[:-1]) / 2
    return float(
        np.abs(distribution.cdf(middles) - np.searchsorted(np.sort(y), middles, "right") / len(y)) @ np.diff(edges)
    )


_SCORES: dict[str, Callable[[Distribution, Array], Array | float | None]] = {
    "log_prob": log_prob,
    "wasserstein": wasserstein,
}
SCORED = [f"{score}_{rows}_{arm}" for score, rows, arm in product(_SCORES, ("in", "out"), "01")]
METRICS = [*SCORED, "average_effect"]
"""The last is no score, but all that can be said of data without a truth."""


def measure(
    name: str, distributions: Sequence[Distribution], train: Outcomes | None, test: Outcomes | None
) -> Array | float | None:
    if name == "average_effect":
        return None if test else distributions[1].mean() - distributions[0].mean()
    score, rows, arm = name.rsplit("_", 2)
    truth = train if rows == "in" else test
    return _SCORES[score](distributions[int(arm)], truth.y1 if arm == "1" else truth.y0) if truth else None


def densities(distributions: Sequence[Distribution]) -> list[dict[str, list[float]]]:
    """For figures."""
    grids = (
        (distribution, np.linspace(*distribution.interval(0.998), num=_DENSITY_POINTS)[:, 0])
        for distribution in distributions
    )
    return [
        {
            "range": [grid[0], grid[-1]],
            "density": [float(f"{value:.3g}") for value in np.exp(distribution.log_prob(grid))],
        }
        for distribution, grid in grids
        if isinstance(distribution, Continuous)
    ]
