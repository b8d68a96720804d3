"""All that the harness itself does to make a prediction: seeding, splitting, fitting and asking.

This module's code is part of every score's key. Harness code that can change a score belongs here.
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from sklearn.base import clone

from noflite.models.batch import fit_many

if TYPE_CHECKING:
    from noflite.benchmark import Dataset, Replication
    from noflite.data.observed import Observed
    from noflite.distributions import Distribution
    from noflite.estimator import Estimator


class Place(NamedTuple):
    """One replication of a data set, and one of its splits into training and test rows."""

    replication: int
    split: int = 0


class Seeds(NamedTuple):
    """The seeds of one fit."""

    model: int
    """The estimator's `random_state`."""
    draws: int
    """For the draws that it is scored on."""
    building: int
    """This and the next three are for the global generators, at each step."""
    fitting: int
    predicting: int
    scoring: int

    @classmethod
    def of(cls, seed: int, place: Place) -> Seeds:
        """Derive them from a job's seed, the replication and the split."""
        return cls(*np.random.SeedSequence([seed, *place]).generate_state(len(cls._fields)).tolist())


def seed_globals(seed: int) -> None:
    """Seed the global generators of Python, NumPy and PyTorch, which a user's class may draw from."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.manual_seed(seed)


def load(dataset: Dataset, place: Place, stage: str) -> Replication:
    """Load data that depend on neither the model nor the job's seed. Tuning gets held-out training rows."""
    seed_globals(Seeds.of(0, place).draws)
    data = dataset.load_split(*place)
    return data.for_tuning(list(place)) if stage == "tune" else data


def unfitted(model: Any, seeds: Seeds, device: str, n_jobs: int | None) -> Estimator:
    """Copy a model, giving it those of the run's settings that it has parameters for."""
    seed_globals(seeds.building)
    estimator = clone(model)
    given = {"random_state": seeds.model, "device": device, "n_jobs": n_jobs}
    known = estimator.get_params(deep=False)
    return estimator.set_params(**{name: value for name, value in given.items() if name in known})


def fit(
    estimators: Sequence[Estimator], data: Sequence[Replication], seeds: Seeds, cache: Path
) -> list[Exception | None]:
    """Fit each estimator to its training rows, and give each one's error or None.

    `seeds` are the first fit's. A model that asks for several fits at once must draw from each one's `random_state`.
    """
    seed_globals(seeds.fitting)
    return fit_many(estimators, [replication.train for replication in data], cache)


def effects(model: Estimator, data: Replication) -> tuple[Distribution, ...]:
    """Predict the distribution of each test row's effect."""
    return (model.effect_distribution(data.test_x),)


def populations(model: Estimator) -> tuple[Distribution, ...]:
    """Predict the population's distribution of the outcome in each arm."""
    return tuple(model.interventional_distribution(arm) for arm in (0, 1))


def factual_outcomes(model: Estimator, rows: Observed) -> tuple[Distribution, ...]:
    """Predict the distribution of each row's outcome in the arm that it was in, the controls first."""
    return tuple(model.outcome_distribution(rows.x[rows.t == arm], arm) for arm in (0, 1))
