"""A simulated stand-in for IHDP: Hill's response surface B on made-up covariates."""

import numpy as np
from scipy.special import expit

from noflite.benchmark import Dataset, Replication, Truth

from .ihdp import PROTOCOL

_ROWS, _TREATED, _TEST_ROWS = 747, 139, 75


class IHDPSim(Dataset):
    """As in IHDP, the replications share their covariates (6 continuous, 19 binary) and treatments."""

    protocol = PROTOCOL
    decimals = 5

    def __len__(self) -> int:
        return 100

    def load(self, replication: int) -> Replication:
        rng = np.random.default_rng(2011)
        x = np.hstack([rng.standard_normal((_ROWS, 6)), rng.random((_ROWS, 19)) < rng.uniform(0.05, 0.6, 19)])
        propensity = expit(x @ rng.normal(0, 0.35, 25) - 1.5)
        t = np.zeros(_ROWS, bool)
        t[rng.choice(_ROWS, _TREATED, replace=False, p=propensity / propensity.sum())] = True

        rng = np.random.default_rng([2011, replication + 1])
        coefficients = rng.choice([0, 0.1, 0.2, 0.3, 0.4], 25, p=[0.6, 0.1, 0.1, 0.1, 0.1])
        mu0, mu1 = np.exp((x + 0.5) @ coefficients), x @ coefficients
        mu1 += 4 - (mu1 - mu0)[t].mean()
        y0, y1 = rng.normal([mu0, mu1])
        order = rng.permutation(_ROWS)
        return Replication.split(x, t, Truth.with_unit_noise(y0, y1, mu0, mu1), order[_TEST_ROWS:], order[:_TEST_ROWS])
