"""What the harness asks of a fitted model. This module's code is part of every score's key."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from noflite.benchmark import Replication
    from noflite.distributions import Distribution
    from noflite.estimator import Estimator
    from noflite.observed import Observed


def effects(model: Estimator, data: Replication) -> tuple[Distribution, ...]:
    """Predict the distribution of each test row's effect."""
    return (model.effect_distribution(data.test_x),)


def interventional_outcomes(model: Estimator) -> tuple[Distribution, ...]:
    """Predict the population's distribution of the outcome under control and under treatment."""
    return tuple(model.interventional_distribution(arm) for arm in (0, 1))


def factual_outcomes(model: Estimator, rows: Observed) -> tuple[Distribution, ...]:
    """Predict the distribution of each row's outcome in the arm that it was in, the controls first."""
    return tuple(model.outcome_distribution(rows.x[rows.t == arm], arm) for arm in (0, 1))
