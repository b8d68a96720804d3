"""A simulated stand-in for EDU: its recipe for outcomes and treatments, on made-up covariates."""

import numpy as np
from scipy.special import expit

from noflite.benchmark import Dataset, Replication, Truth

from .edu import PROTOCOL, S_COLUMN, true_distribution

_ROWS, _TEST_ROWS, _MOST_TRAINING_ROWS = 8627, 1000, 4500


class EDUSim(Dataset):
    """The replications share their covariates (18 continuous, 14 binary) and their two outcome networks.

    The continuous covariates are correlated through four factors, as test scores are.
    """

    protocol = PROTOCOL
    decimals = 5

    def __len__(self) -> int:
        return 10

    def load(self, replication: int) -> Replication:
        rng = np.random.default_rng(2022)
        scores = rng.standard_normal((_ROWS, 4)) @ rng.normal(0, 0.5, (4, 18)) + rng.standard_normal((_ROWS, 18))
        x = np.hstack([scores / scores.std(axis=0), rng.random((_ROWS, 14)) < rng.uniform(0.2, 0.8, 14)])
        f0, f1 = (expit(x @ rng.normal(0, 32**-0.5, (32, 32))) @ rng.standard_normal(32) for _ in range(2))
        f0, f1 = (1.5 * (f - f.mean()) / (f1 - f0).std() for f in (f0, f1))

        rng = np.random.default_rng([2022, replication + 1])
        size = (2 - x[:, S_COLUMN]) / 2
        truth = Truth(
            rng.normal(f0, size), f1 + rng.exponential(size), true_distribution(f0, f1 + size, x[:, S_COLUMN])
        )
        propensity = expit((x - x.mean(axis=0)) @ rng.uniform(-0.8, 0.8, 32))
        t = rng.random(_ROWS) < propensity
        test, rest = np.split(rng.permutation(_ROWS), [_TEST_ROWS])
        train = rest[np.abs(propensity[rest] - 0.5) >= 0.2][:_MOST_TRAINING_ROWS]
        return Replication.split(x, t, truth, train, test)
