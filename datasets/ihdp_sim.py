"""A simulated stand-in for IHDP: Hill's response surface B on made-up covariates."""

import numpy as np
from scipy.special import expit

from noflite.arrays import Array
from noflite.benchmark import Dataset, Replication, Truth

from .ihdp import PROTOCOL

_SEED = 2011
_ROWS = 747
_TREATED = 139
_TEST_ROWS = 75
_CONTINUOUS = 6
_BINARY = 19
_COLUMNS = _CONTINUOUS + _BINARY
_COEFFICIENTS = (0, 0.1, 0.2, 0.3, 0.4)
_COEFFICIENT_PROBABILITIES = (0.6, 0.1, 0.1, 0.1, 0.1)
_EFFECT_ON_THE_TREATED = 4


class IHDPSim(Dataset):
    """Outcomes y0 = exp((x + 0.5) · β) + noise and y1 = x · β + c + noise, with independent N(0, 1) noise.

    Each replication draws its own sparse β, and c makes the average effect on the treated 4. As in IHDP, the
    replications share their treatments and their covariates, of which 6 are continuous and 19 binary.
    """

    protocol = PROTOCOL
    decimals = 5

    def __len__(self) -> int:
        return 100

    def load(self, replication: int) -> Replication:
        """Simulate a replication."""
        x, t = _covariates_and_treatments()
        rng = np.random.default_rng([_SEED, replication + 1])
        beta = rng.choice(_COEFFICIENTS, _COLUMNS, p=_COEFFICIENT_PROBABILITIES)
        mu0 = np.exp((x + 0.5) @ beta)
        mu1 = x @ beta
        mu1 += _EFFECT_ON_THE_TREATED - (mu1 - mu0)[t].mean()
        y0, y1 = rng.normal([mu0, mu1])
        test, train = np.split(rng.permutation(_ROWS), [_TEST_ROWS])
        return Replication.split(x, t, Truth.with_unit_noise(y0, y1, mu0, mu1), train, test)


def _covariates_and_treatments() -> tuple[Array, Array]:
    rng = np.random.default_rng(_SEED)
    continuous = rng.standard_normal((_ROWS, _CONTINUOUS))
    binary = rng.random((_ROWS, _BINARY)) < rng.uniform(0.05, 0.6, _BINARY)
    x = np.hstack([continuous, binary])
    propensity = expit(x @ rng.normal(0, 0.35, _COLUMNS) - 1.5)
    t = np.zeros(_ROWS, bool)
    t[rng.choice(_ROWS, _TREATED, replace=False, p=propensity / propensity.sum())] = True
    return x, t
