"""What the harness asks of a fitted model. This module's code is part of every score's key."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from noflite.distributions import Distribution, EmpiricalDistribution
from noflite.errors import Unsupported

if TYPE_CHECKING:
    from noflite.arrays import Array
    from noflite.benchmark import Replication
    from noflite.estimator import Estimator
    from noflite.observed import Observed

_CATE_LEVEL = 0.95


def effects(model: Estimator, data: Replication) -> tuple[Distribution, ...]:
    """Predict the distribution of each test row's effect, and the 95% interval for its mean if the model has one.

    The store keeps only distributions, so the interval is given as one whose two draws are its ends.
    """
    effect = model.effect_distribution(data.test_x)
    try:
        ends = model.effect_interval(data.test_x, _CATE_LEVEL)
    except Unsupported:
        return (effect,)
    return effect, EmpiricalDistribution(np.column_stack(ends))


def cate_interval(predicted: tuple[Distribution, ...]) -> tuple[Array, Array] | None:
    """Take the ends of the interval for each mean effect from what `effects` gave, if it gave any."""
    match predicted:
        case (_, EmpiricalDistribution(draws=ends)):
            return ends[:, 0], ends[:, 1]
    return None


def interventional_outcomes(model: Estimator) -> tuple[Distribution, ...]:
    """Predict the population's distribution of the outcome under control and under treatment."""
    return tuple(model.interventional_distribution(arm) for arm in (0, 1))


def factual_outcomes(model: Estimator, rows: Observed) -> tuple[Distribution, ...]:
    """Predict the distribution of each row's outcome in the arm that it was in, the controls first."""
    return tuple(model.outcome_distribution(rows.x[rows.t == arm], arm) for arm in (0, 1))
