"""Simulations that each make one thing hard, for choosing defaults that no benchmark has flattered."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from noflite.arrays import Array
from noflite.benchmark import Dataset, Replication, Truth
from noflite.distributions import SplineDistribution, difference
from noflite.errors import InputError

_TEST_ROWS = 500
_SCORES = np.linspace(-6, 6, 97)
_Surface = Callable[[Array, np.random.Generator], Array]


def _linear(x: Array, rng: np.random.Generator) -> Array:
    return x[:, :8] @ rng.standard_normal(min(8, x.shape[1]))


def _smooth(x: Array, rng: np.random.Generator) -> Array:
    a, b, c, d = x[:, rng.permutation(6)[:4]].T
    return np.sin(rng.uniform(1, 2) * a) + 0.4 * b**2 + np.tanh(c + d) + 0.5 * d


def _steps(x: Array, rng: np.random.Generator) -> Array:
    a, b, c, d = (x[:, rng.permutation(6)[:4]] > rng.uniform(-0.6, 0.6, 4)).T
    return 1.0 * a + 2.0 * (b & c) - 1.0 * (a & d)


def _products(x: Array, rng: np.random.Generator) -> Array:
    a, b, c, d = x[:, rng.permutation(6)[:4]].T
    return a * b + np.abs(c) + d * (a > 0)


def _dense(x: Array, rng: np.random.Generator) -> Array:
    return np.tanh(x @ rng.normal(0, 1.5 * x.shape[1] ** -0.5, (x.shape[1], 6))) @ rng.standard_normal(6)


def _two_modes(scores: Array) -> Array:
    grid = np.linspace(-3, 3, 6001)
    cdf = (special.ndtr((grid + 0.95) / 0.3) + special.ndtr((grid - 0.95) / 0.3)) / 2
    return np.interp(special.ndtr(scores), cdf, grid)


_NOISES: dict[str, Callable[[Array], Array]] = {
    "normal": lambda scores: scores,
    "skewed": lambda scores: (np.exp(0.8 * scores) - 1.377) / 1.304,
    "heavy": lambda scores: special.stdtrit(3, special.ndtr(scores)) / 3**0.5,
    "bimodal": _two_modes,
}


@dataclass(frozen=True)
class Scenario:
    base: _Surface
    effect: _Surface | None
    rows: int = 1000
    columns: int = 12
    noise: str = "normal"
    uneven: float = 0.0
    """How much the noise's log scale varies with a covariate."""
    confounding: float = 1.0
    treated_logit: float = 0.0


SCENARIOS = {
    "linear": Scenario(_linear, _linear),
    "skewed": Scenario(_smooth, _linear, noise="skewed"),
    "heavy tails": Scenario(_linear, _smooth, noise="heavy"),
    "two modes": Scenario(_smooth, _steps, rows=2000, noise="bimodal"),
    "uneven noise": Scenario(_dense, _smooth, rows=2000, uneven=0.6),
    "steps": Scenario(_steps, _steps),
    "interactions": Scenario(_products, _products, rows=2000),
    "no effect": Scenario(_smooth, None),
    "strong confounding": Scenario(_smooth, _linear, confounding=3.0),
    "200 rows": Scenario(_smooth, _linear, rows=200),
    "irrelevant columns": Scenario(_smooth, _steps, columns=100),
    "few treated": Scenario(_dense, _dense, columns=20, treated_logit=-2.8),
}


class VariedSim(Dataset):
    """Replication r is scenario r % 12, with its own random coefficients. Noise has SD near 0.7, and the effect 1.

    `rows` and `columns` replace every scenario's own size.
    """

    decimals = 5

    def __init__(self, rows: int | None = None, columns: int | None = None) -> None:
        for size, least, name in ((rows, 100, "rows"), (columns, 6, "columns")):
            if size is not None and not (isinstance(size, int) and size >= least):
                raise InputError(f"varied_sim needs at least {least} {name}, not {size!r}.")
        self.rows, self.columns = rows, columns

    def __len__(self) -> int:
        return 10 * len(SCENARIOS)

    def load(self, replication: int) -> Replication:
        scenario = list(SCENARIOS.values())[replication % len(SCENARIOS)]
        scenario = replace(scenario, rows=self.rows or scenario.rows, columns=self.columns or scenario.columns)
        rng, rows = np.random.default_rng([404, replication]), scenario.rows + _TEST_ROWS
        x = rng.standard_normal((rows, scenario.columns)) + 0.5 * rng.standard_normal((rows, 1))
        x[:, 6::3] = x[:, 6::3] > 0.5
        base = _standard(scenario.base(x, rng))
        effect = 1 + _standard(scenario.effect(x, rng)) if scenario.effect else np.zeros(rows)
        logit = scenario.treated_logit + scenario.confounding * _standard(base + _standard(_linear(x, rng)))
        t = rng.random(rows) < special.expit(logit)
        noise = 0.7 * np.exp(scenario.uneven * x[:, :1].clip(-2, 2)) * _NOISES[scenario.noise](_SCORES)
        control, treated = (
            SplineDistribution.through(mean[:, None] + noise, _SCORES) for mean in (1.5 * base, 1.5 * base + effect)
        )
        truth = Truth(control.sample(1, rng)[:, 0], treated.sample(1, rng)[:, 0], difference(treated, control))
        return Replication.split(x, t, truth, np.arange(scenario.rows), np.arange(scenario.rows, rows))


def _standard(values: Array) -> Array:
    return (values - values.mean()) / values.std()
