"""A simulated stand-in for EDU: its way of drawing outcomes and treatments, on made-up covariates."""

import numpy as np
from scipy.special import expit

from noflite.arrays import Array
from noflite.benchmark import Dataset, Replication, Truth

from .edu import PROTOCOL, S_COLUMN, noise_scale, true_distribution

_SEED = 2022
_ROWS = 8627
_TEST_ROWS = 1000
_MOST_TRAINING_ROWS = 4500
_CONTINUOUS = 18
_BINARY = 14
_COLUMNS = _CONTINUOUS + _BINARY
_FACTORS = 4
_HIDDEN_UNITS = 32
_EFFECT_SD = 1.5  # of f1 - f0 between rows
_LEAST_IMBALANCE = 0.2  # how far from 1/2 a training row's propensity must be


class EDUSim(Dataset):
    """Outcomes y0 = f0(x) + normal noise and y1 = f1(x) + exponential noise, for two random networks f0 and f1.

    The replications share the networks and the covariates, of which 18 are continuous and 14 binary. Each draws its own
    noise, logistic propensity and test rows. Rows whose propensity is near 1/2 are left out of training.
    """

    protocol = PROTOCOL
    decimals = 5

    def __len__(self) -> int:
        return 10

    def load(self, replication: int) -> Replication:
        """Simulate a replication."""
        shared_rng = np.random.default_rng(_SEED)
        x = _covariates(shared_rng)
        f0, f1 = _response_surfaces(x, shared_rng)

        rng = np.random.default_rng([_SEED, replication + 1])
        s = x[:, S_COLUMN]
        scale = noise_scale(s)
        y0 = rng.normal(f0, scale)
        y1 = f1 + rng.exponential(scale)
        truth = Truth(y0, y1, true_distribution(f0, f1 + scale, s))
        propensity = expit((x - x.mean(axis=0)) @ rng.uniform(-0.8, 0.8, _COLUMNS))
        t = rng.random(_ROWS) < propensity
        test, rest = np.split(rng.permutation(_ROWS), [_TEST_ROWS])
        imbalanced = np.abs(propensity[rest] - 0.5) >= _LEAST_IMBALANCE
        train = rest[imbalanced][:_MOST_TRAINING_ROWS]
        return Replication.split(x, t, truth, train, test)


def _covariates(rng: np.random.Generator) -> Array:
    """Draw the covariates. The continuous ones are correlated through a few factors, as exam marks are."""
    factors = rng.standard_normal((_ROWS, _FACTORS))
    loadings = rng.normal(0, 0.5, (_FACTORS, _CONTINUOUS))
    continuous = factors @ loadings + rng.standard_normal((_ROWS, _CONTINUOUS))
    binary = rng.random((_ROWS, _BINARY)) < rng.uniform(0.2, 0.8, _BINARY)
    return np.hstack([continuous / continuous.std(axis=0), binary])


def _response_surfaces(x: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Give f0(x) and f1(x), centred, and scaled alike so that their difference has a fixed spread."""
    f0 = _random_network(x, rng)
    f1 = _random_network(x, rng)
    sd = (f1 - f0).std()
    return _EFFECT_SD * (f0 - f0.mean()) / sd, _EFFECT_SD * (f1 - f1.mean()) / sd


def _random_network(x: Array, rng: np.random.Generator) -> Array:
    hidden = expit(x @ rng.normal(0, _COLUMNS**-0.5, (_COLUMNS, _HIDDEN_UNITS)))
    return hidden @ rng.standard_normal(_HIDDEN_UNITS)
