"""Which rows and which random numbers a fit gets. This module's code is part of every score's key."""

from __future__ import annotations

import random
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

if TYPE_CHECKING:
    from noflite.benchmark import Dataset, Replication


class SplitId(NamedTuple):
    """The numbers of one replication of a data set, and of one of its splits into training and test rows."""

    replication: int
    split: int = 0


class Seeds(NamedTuple):
    """The seeds of one fit.

    Attributes
    ----------
    model : int
        The estimator's `random_state`.
    draws : int
        For the draws that it is scored on.
    building, fitting, predicting, scoring : int
        For the global generators, at each step.
    """

    model: int
    draws: int
    building: int
    fitting: int
    predicting: int
    scoring: int

    @classmethod
    def of(cls, seed: int, split_id: SplitId) -> Seeds:
        """Derive them from a job's seed, the replication and the split."""
        return cls(*np.random.SeedSequence([seed, *split_id]).generate_state(len(cls._fields)).tolist())


def seed_globals(seed: int) -> None:
    """Seed the global generators of Python, NumPy and PyTorch, which a user's class may draw from."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.manual_seed(seed)


def load(dataset: Dataset, split_id: SplitId, stage: str) -> Replication:
    """Load the rows of one fit, which depend on neither the model nor the job's seed.

    Parameters
    ----------
    dataset : Dataset
    split_id : SplitId
    stage : {"test", "tune"}
        Tuning gets held-out training rows in place of the test rows.

    Returns
    -------
    Replication
    """
    seed_globals(Seeds.of(0, split_id).draws)
    data = dataset.load_split(*split_id)
    return data.for_tuning(list(split_id)) if stage == "tune" else data
