"""The metrics of each potential outcome's distribution over a population, in the outcome's own units.

A name such as ``log_prob_out_1`` gives the metric, the rows (``in`` for training and ``out`` for test) and the arm.
Every row's true outcome under that arm counts, whatever treatment the row got.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from noflite.arrays import Array
from noflite.benchmark import Outcomes
from noflite.distributions import Continuous, Distribution

# How many points of each kind a distance or a figure takes, and how much of the probability they span.
_WASSERSTEIN_POINTS = 500
_WASSERSTEIN_RANGE = 0.9999
_FIGURE_POINTS = 121
_FIGURE_RANGE = 0.998


def log_prob(distribution: Distribution, y: Array) -> Array | None:
    """Give the log-density log p(y) of each true outcome. Higher is better.

    Parameters
    ----------
    distribution : Distribution
        The predicted distribution of one potential outcome, as one row.
    y : ndarray of shape (rows,)
        The true values of that outcome.

    Returns
    -------
    ndarray of shape (rows,) or None
        None if the distribution has no density.
    """
    return distribution.log_prob(y) if isinstance(distribution, Continuous) else None


def wasserstein(distribution: Distribution, y: Array) -> float:
    """Give the first Wasserstein distance, ∫ |F(v) - G(v)| dv, by the midpoint rule. Lower is better.

    Parameters
    ----------
    distribution : Distribution
        The predicted distribution of one potential outcome, as one row. F is its CDF.
    y : ndarray of shape (rows,)
        The true values of that outcome. G is their empirical CDF.

    Returns
    -------
    float
    """
    low, high = distribution.interval(_WASSERSTEIN_RANGE)
    even = np.linspace(min(low[0], y.min()), max(high[0], y.max()), _WASSERSTEIN_POINTS)
    at_outcomes = np.quantile(y, np.linspace(0, 1, _WASSERSTEIN_POINTS), method="lower")
    edges = np.sort(np.r_[even, at_outcomes])
    middles = (edges[1:] + edges[:-1]) / 2
    empirical_cdf = np.searchsorted(np.sort(y), middles, "right") / len(y)
    return float(np.abs(distribution.cdf(middles) - empirical_cdf) @ np.diff(edges))


_METRICS_OF_AN_ARM: dict[str, Callable[[Distribution, Array], Array | float | None]] = {
    "log_prob": log_prob,
    "wasserstein": wasserstein,
}
SCORED = [f"{metric}_{rows}_{arm}" for metric, rows, arm in product(_METRICS_OF_AN_ARM, ("in", "out"), (0, 1))]
"""The names of the metrics that compare a prediction with the truth."""
METRICS = [*SCORED, "average_effect"]
"""Those names and ``average_effect``, the predicted E[Y1] - E[Y0]. It is all that can be said of data with no truth."""


def measure(
    name: str, distributions: Sequence[Distribution], train: Outcomes | None, test: Outcomes | None
) -> Array | float | None:
    """Evaluate one metric of populations.

    Parameters
    ----------
    name : str
        One of `METRICS`.
    distributions : sequence of Distribution
        The predicted distributions of the control and the treated outcome, each as one row.
    train, test : Outcomes or None
        The true potential outcomes of the training and the test rows, where they are known.

    Returns
    -------
    ndarray, float or None
        The values whose mean is the score, or None if the metric doesn't apply.
    """
    if name == "average_effect":
        control, treated = distributions
        return treated.mean() - control.mean() if test is None else None
    metric, rows, arm = name.rsplit("_", 2)
    truth = train if rows == "in" else test
    if truth is None:
        return None
    y = truth.y1 if arm == "1" else truth.y0
    return _METRICS_OF_AN_ARM[metric](distributions[int(arm)], y)


def densities(distributions: Sequence[Distribution]) -> list[dict[str, list[float]]]:
    """Tabulate the densities of populations, for figures.

    Parameters
    ----------
    distributions : sequence of Distribution
        Each has one row.

    Returns
    -------
    list of dict
        For each distribution that has one, its ``density`` at even steps over a ``range``.
    """
    curves = []
    for distribution in distributions:
        if isinstance(distribution, Continuous):
            low, high = distribution.interval(_FIGURE_RANGE)
            grid = np.linspace(low[0], high[0], _FIGURE_POINTS)
            density = np.exp(distribution.log_prob(grid))
            curves.append({"range": [grid[0], grid[-1]], "density": [float(f"{value:.3g}") for value in density]})
    return curves
