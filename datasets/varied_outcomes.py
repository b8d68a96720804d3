"""The outcomes of `varied_sim` that can't take every value.

Each function is given one arm's predictor, of shape (rows,), with which the outcome rises. It gives the outcome's
distribution in each row, and one draw from it.
"""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

from noflite.arrays import Array
from noflite.distributions import Discrete, Distribution, SplineDistribution

NORMAL_SCORES = np.linspace(-6, 6, 97)
"""Where a continuous outcome's quantiles are tabulated."""

_LOG_SD = 0.7
_AMOUNTS = 128  # the points on which a zero-heavy outcome's positive amounts are tabulated
_COUNT_TAIL = 1e-12

Drawn = tuple[Distribution, Array]
"""Each row's distribution, and one draw from it."""
Family = Callable[[Array, np.random.Generator], Drawn]
"""The signature of this module's outcomes."""


def drawn(distribution: Distribution, rng: np.random.Generator) -> Drawn:
    """Give a distribution with one draw from each of its rows."""
    return distribution, distribution.sample(1, rng)[:, 0]


def binary(predictor: Array, rng: np.random.Generator) -> Drawn:
    """Draw 0 or 1, where the log-odds of 1 are 0.7 predictor - 1."""
    zero = special.expit(1 - 0.7 * predictor)
    return drawn(Discrete(np.array([0.0, 1.0]), np.column_stack([zero, np.ones(len(zero))])), rng)


def count(predictor: Array, rng: np.random.Generator) -> Drawn:
    """Draw a Poisson count whose mean is log(1 + exp(1 + predictor))."""
    rate = np.logaddexp(0, 1 + predictor)
    support = np.arange(stats.poisson.isf(_COUNT_TAIL, rate.max()) + 1)
    cumulative = stats.poisson.cdf(support, rate[:, None])
    return drawn(Discrete(support, cumulative / cumulative[:, -1:]), rng)


def log_normal(predictor: Array, rng: np.random.Generator) -> Drawn:
    """Draw exp(0.3 predictor + 0.7 Z), for a standard normal Z."""
    quantiles = np.exp(0.3 * predictor[:, None] + _LOG_SD * NORMAL_SCORES)
    return drawn(SplineDistribution.through(quantiles, NORMAL_SCORES), rng)


def proportion(predictor: Array, rng: np.random.Generator) -> Drawn:
    """Draw from Kumaraswamy's distribution, P(Y > y) = (1 - y^a)³ on (0, 1), with a = 1/2 + log(1 + exp(predictor))."""
    a = 0.5 + np.logaddexp(0, predictor)
    quantiles = (-np.expm1(special.log_ndtr(-NORMAL_SCORES) / 3)) ** (1 / a[:, None])
    return drawn(SplineDistribution.through(quantiles, NORMAL_SCORES), rng)


def zero_heavy(predictor: Array, rng: np.random.Generator) -> Drawn:
    """Draw 0, or with log-odds of 0.5 predictor - 1 the amount exp(0.2 predictor + 0.7 Z).

    The draws are exact. The distribution shares each amount's probability between its two neighbours on a grid, which
    keeps the mean. Its CDF at a point g is then 1 plus the slope of E[max(Y - g, 0)] from there to the next point.
    """
    chance = special.expit(0.5 * predictor - 1)
    log_median = 0.2 * predictor
    y = (rng.random(len(chance)) < chance) * rng.lognormal(log_median, _LOG_SD)

    grid = np.exp(np.linspace(log_median.min() - 5 * _LOG_SD, log_median.max() + 6 * _LOG_SD, _AMOUNTS))
    mean = np.exp(log_median + _LOG_SD**2 / 2)[:, None]
    z = (log_median[:, None] - np.log(grid)) / _LOG_SD
    excess = chance[:, None] * np.hstack([mean, mean * special.ndtr(z + _LOG_SD) - grid * special.ndtr(z)])
    support = np.r_[0, grid]
    cumulative = np.column_stack([1 + np.diff(excess) / np.diff(support), np.ones(len(y))])
    return Discrete(support, np.maximum.accumulate(cumulative, axis=1), binned=True), y
