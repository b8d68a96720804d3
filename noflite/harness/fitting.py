"""How the harness fits a model. This module's code is part of every model's key."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

from noflite.harness.seeding import Seeds, seed_globals
from noflite.models.batch import fit_many

if TYPE_CHECKING:
    from noflite.benchmark import Replication
    from noflite.estimator import Estimator


def unfitted(model: Any, seeds: Seeds, device: str, n_jobs: int | None) -> Estimator:
    """Copy a model, giving it the job's seed, `device` and `n_jobs` if it has parameters for them."""
    seed_globals(seeds.building)
    estimator = clone(model)
    given = {"random_state": seeds.model, "device": device, "n_jobs": n_jobs}
    known = estimator.get_params(deep=False)
    return estimator.set_params(**{name: value for name, value in given.items() if name in known})


def fit(
    estimators: Sequence[Estimator], data: Sequence[Replication], seeds: Seeds, cache: Path
) -> list[Exception | None]:
    """Fit each estimator to its training rows.

    Parameters
    ----------
    estimators : sequence of Estimator
    data : sequence of Replication
        One for each estimator.
    seeds : Seeds
        The first fit's. A model that asks for several fits at once must draw from each one's `random_state`.
    cache : Path
        A folder for the first stages that several methods share.

    Returns
    -------
    list of Exception or None
        The error of each fit that failed.
    """
    seed_globals(seeds.fitting)
    return fit_many(estimators, [replication.train for replication in data], cache)
