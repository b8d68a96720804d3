"""Simulations that each make one thing hard, for choosing defaults that no benchmark has flattered."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from noflite.arrays import Array
from noflite.benchmark import Dataset, Replication, Truth
from noflite.distributions import SplineDistribution, difference
from noflite.errors import InputError

from . import varied_outcomes
from .varied_outcomes import NORMAL_SCORES, Drawn, Family

_SEED = 404
_TEST_ROWS = 500
_LEAST_ROWS = 100
_CONTINUOUS = 6  # the first columns are all continuous, and every third of the rest is binary
_LINEAR_COLUMNS = 8
_HIDDEN_UNITS = 6
_BASE_SD = 1.5
_NOISE_SD = 0.7
_REPEATS = 10  # of each scenario

_Surface = Callable[[Array, np.random.Generator], Array]
"""Draws a random function of the covariates, and gives its value in each row."""


def _four_continuous_columns(x: Array, rng: np.random.Generator) -> Array:
    return x[:, rng.permutation(_CONTINUOUS)[:4]]


def _linear(x: Array, rng: np.random.Generator) -> Array:
    return x[:, :_LINEAR_COLUMNS] @ rng.standard_normal(min(_LINEAR_COLUMNS, x.shape[1]))


def _every_column(x: Array, rng: np.random.Generator) -> Array:
    return x @ rng.choice([-1.0, 1.0], x.shape[1])


def _smooth(x: Array, rng: np.random.Generator) -> Array:
    a, b, c, d = _four_continuous_columns(x, rng).T
    return np.sin(rng.uniform(1, 2) * a) + 0.4 * b**2 + np.tanh(c + d) + 0.5 * d


def _steps(x: Array, rng: np.random.Generator) -> Array:
    a, b, c, d = (_four_continuous_columns(x, rng) > rng.uniform(-0.6, 0.6, 4)).T
    return 1.0 * a + 2.0 * (b & c) - 1.0 * (a & d)


def _products(x: Array, rng: np.random.Generator) -> Array:
    a, b, c, d = _four_continuous_columns(x, rng).T
    return a * b + np.abs(c) + d * (a > 0)


def _dense(x: Array, rng: np.random.Generator) -> Array:
    columns = x.shape[1]
    hidden = np.tanh(x @ rng.normal(0, 1.5 * columns**-0.5, (columns, _HIDDEN_UNITS)))
    return hidden @ rng.standard_normal(_HIDDEN_UNITS)


def _normal(normal_scores: Array) -> Array:
    return normal_scores


def _lognormal(normal_scores: Array) -> Array:
    mean, sd = 1.377, 1.304  # of exp(0.8 Z)
    return (np.exp(0.8 * normal_scores) - mean) / sd


def _student_t(normal_scores: Array) -> Array:
    """Student's t with 3 degrees of freedom, whose variance is 3."""
    return special.stdtrit(3, special.ndtr(normal_scores)) / 3**0.5


def _two_modes(normal_scores: Array) -> Array:
    mode, sd = 0.95, 0.3  # of two normal components, one on each side of 0
    grid = np.linspace(-3, 3, 6001)
    cdf = (special.ndtr((grid + mode) / sd) + special.ndtr((grid - mode) / sd)) / 2
    return np.interp(special.ndtr(normal_scores), cdf, grid)


_NOISES: dict[str, Callable[[Array], Array]] = {
    "normal": _normal,
    "skewed": _lognormal,
    "heavy": _student_t,
    "bimodal": _two_modes,
}
"""Each gives the quantiles, at some normal scores, of noise whose mean is near 0 and standard deviation near 1."""


@dataclass(frozen=True)
class Scenario:
    """The design of one simulation.

    Attributes
    ----------
    base : callable
        Draws the mean of the control outcome, as a function of the covariates.
    effect : callable or None
        Draws the mean effect likewise. With None, that is 0 for everyone.
    rows, columns : int
        The size of the training table.
    noise : {"normal", "skewed", "heavy", "bimodal"}
        The shape of the noise.
    uneven : float
        The slope of the log of the noise's scale in the first covariate.
    confounding : float
        The standard deviation of the log-odds of treatment, which are correlated with the base.
    treated_logit : float
        The mean of those log-odds.
    family : callable, optional
        Draws an outcome of limited range, in place of the mean plus noise. The base and the effect then make its
        predictor, not its mean.
    """

    base: _Surface
    effect: _Surface | None
    rows: int = 1000
    columns: int = 12
    noise: str = "normal"
    uneven: float = 0.0
    confounding: float = 1.0
    treated_logit: float = 0.0
    family: Family | None = None


_FIRST_SERIES = {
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
_SECOND_SERIES = {
    "weak confounders": Scenario(_every_column, _linear, rows=2000, columns=60, confounding=1.5),
    "binary": Scenario(_smooth, _linear, rows=2000, family=varied_outcomes.binary),
    "zero-heavy": Scenario(_linear, _smooth, rows=2000, family=varied_outcomes.zero_heavy),
    "count": Scenario(_smooth, _steps, family=varied_outcomes.count),
    "log-normal": Scenario(_linear, _smooth, family=varied_outcomes.log_normal),
    "proportion": Scenario(_dense, _linear, family=varied_outcomes.proportion),
}
SCENARIOS = _FIRST_SERIES | _SECOND_SERIES
"""The designs, by name."""
NAMES = _REPEATS * list(_FIRST_SERIES) + _REPEATS * list(_SECOND_SERIES)
"""The name of each replication's scenario."""


class VariedSim(Dataset):
    """Ten replications of each of the eighteen `SCENARIOS`, each with its own random coefficients.

    Replications 0 to 119 take the first twelve in turn, and 120 to 179 the other six. `NAMES` lists them.

    Over the rows, the mean effect has a mean and a standard deviation of 1. The noise's standard deviation is near 0.7.
    The last five scenarios have outcomes of limited range, and there it is the predictor that has such an effect. A
    row's two outcomes are independent given its covariates.

    Parameters
    ----------
    rows : int, optional
        The number of training rows, at least 100, in place of each scenario's own. There are 500 test rows besides.
    columns : int, optional
        The number of covariates, at least 6, in place of each scenario's own.

    Examples
    --------
    >>> VariedSim(rows=100).load(0).train.x.shape
    (100, 12)
    """

    decimals = 5

    def __init__(self, rows: int | None = None, columns: int | None = None) -> None:
        _check_size("rows", rows, _LEAST_ROWS)
        _check_size("columns", columns, _CONTINUOUS)
        self.rows = rows
        self.columns = columns

    def __len__(self) -> int:
        return len(NAMES)

    def load(self, replication: int) -> Replication:
        """Simulate a replication."""
        scenario = SCENARIOS[NAMES[replication]]
        scenario = replace(scenario, rows=self.rows or scenario.rows, columns=self.columns or scenario.columns)
        return _simulate(scenario, np.random.default_rng([_SEED, replication]))


def _check_size(name: str, size: int | None, least: int) -> None:
    if size is not None and not (isinstance(size, int) and size >= least):
        raise InputError(f"varied_sim needs at least {least} {name}, not {size!r}.")


def _simulate(scenario: Scenario, rng: np.random.Generator) -> Replication:
    rows = scenario.rows + _TEST_ROWS
    x = _covariates(rows, scenario.columns, rng)
    base = _standardised(scenario.base(x, rng))
    effect = 1 + _standardised(scenario.effect(x, rng)) if scenario.effect else np.zeros(rows)

    confounder = _standardised(base + _standardised(_linear(x, rng)))
    t = rng.random(rows) < special.expit(scenario.treated_logit + scenario.confounding * confounder)

    control, y0 = _outcome(scenario, _BASE_SD * base, x, rng)
    treated, y1 = _outcome(scenario, _BASE_SD * base + effect, x, rng)
    truth = Truth(y0, y1, difference(treated, control))
    return Replication.split(x, t, truth, train=np.arange(scenario.rows), test=np.arange(scenario.rows, rows))


def _outcome(scenario: Scenario, predictor: Array, x: Array, rng: np.random.Generator) -> Drawn:
    if scenario.family:
        return scenario.family(predictor, rng)
    noise_scale = _NOISE_SD * np.exp(scenario.uneven * x[:, :1].clip(-2, 2))
    quantiles = predictor[:, None] + noise_scale * _NOISES[scenario.noise](NORMAL_SCORES)
    return varied_outcomes.drawn(SplineDistribution.through(quantiles, NORMAL_SCORES), rng)


def _covariates(rows: int, columns: int, rng: np.random.Generator) -> Array:
    """Draw covariates that are correlated through one common factor."""
    x = rng.standard_normal((rows, columns)) + 0.5 * rng.standard_normal((rows, 1))
    x[:, _CONTINUOUS::3] = x[:, _CONTINUOUS::3] > 0.5
    return x


def _standardised(values: Array) -> Array:
    return (values - values.mean()) / values.std()
