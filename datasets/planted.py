"""Known effects, planted on the real covariates and outcomes of one arm of a real study."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special, stats

from noflite.arrays import Array
from noflite.benchmark import Dataset, Replication, Source, Truth
from noflite.distributions import EmpiricalDistribution
from noflite.observed import Observed

from .fetching import fetch_all
from .studies import STUDIES

DEVELOPMENT = ("actg175", "cps", "hillstrom", "pension", "rhc")
"""The studies on which AutoNoflite's defaults were chosen."""
SET_ASIDE = ("job_corps", "nhefs", "nsw", "psid", "welfare")
"""The studies that are run only to report."""

_BINARY = ("rhc", "welfare")
_MOST_ROWS = 3500
_SIDE_SHARE = 1 / 7
_TEST_SHARE = 1 / 6
_EFFECT_SIZE = 0.2  # in SDs of the outcome
_LEAST_SHARE = 0.1  # a column can modify the effect only if this share of rows lies on each side of a cut


def _linear(columns: Array) -> Array:
    return columns.sum(axis=1)


def _steps(columns: Array) -> Array:
    return (columns[:, :2] > 0).sum(axis=1)


def _interaction(columns: Array) -> Array:
    return (columns[:, 0] > 0) * (1 + columns[:, 1])


def _curves(columns: Array) -> Array:
    return np.sin(2 * columns[:, 0]) + np.maximum(columns[:, 1], 0)


SHAPES: dict[str, Callable[[Array], Array]] = {
    "linear": _linear,
    "steps": _steps,
    "interaction": _interaction,
    "curves": _curves,
}
"""How an effect may vary. Each is a function of three columns' standardised ranks."""

TABLES = [
    (study, effect)
    for study in DEVELOPMENT + SET_ASIDE
    for effect in (("none", "none") if study in _BINARY else ("none", "none", "constant", "constant", *SHAPES))
]
"""Each replication's study and kind of effect. A yes/no outcome can't be shifted, so it gets no effect."""


class Planted(Dataset):
    """Weak effects under the loud, skewed noise of real outcomes.

    A table is made from at most 3,500 control rows of a real study, whose outcome, in SDs, is y0.

    1. A seventh of the rows fit a linear prognostic score, and are then dropped.
    2. The log-odds of treatment rise with that score's rank, and with two other columns.
    3. The effect is 0, or 0.2, or has a mean and an SD of 0.2 and varies with two or three columns.

    Both outcomes share their noise, so the true coupling is ``rho=1``. A sixth of the rows are test rows. Replications
    0 to 33 are of the `DEVELOPMENT` studies, and 34 to 67 of those `SET_ASIDE`. `TABLES` lists them.

    Parameters
    ----------
    draw : int, default 0
        Another number gives other rows, treatments and effects from the same studies.
    """

    decimals = 5

    def __init__(self, draw: int = 0) -> None:
        self.draw = draw

    def __len__(self) -> int:
        return len(TABLES)

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Fetch the file of each replication's study."""
        return fetch_all([STUDIES[TABLES[number][0]].file for number in replications], download=download)

    def load(self, replication: int) -> Replication:
        """Plant a replication's effect."""
        study, effect = TABLES[replication]
        return plant(_controls(study), effect, np.random.default_rng([self.draw, replication]))


@cache
def _controls(study: str) -> Observed:
    table = STUDIES[study].load()
    return table[~table.t]


def plant(arm: Observed, effect: str, rng: np.random.Generator) -> Replication:
    """Give one arm of a study a confounded treatment with a known effect.

    Parameters
    ----------
    arm : Observed
        Its own treatment isn't read.
    effect : str
        "none", "constant", or one of the `SHAPES`.
    rng : numpy.random.Generator

    Returns
    -------
    Replication
    """
    chosen = rng.permutation(len(arm))[:_MOST_ROWS]
    side_rows = round(_SIDE_SHARE * len(chosen))
    side, table = arm[chosen[:side_rows]], arm[chosen[side_rows:]]
    x, y0 = table.x, table.y / table.y.std()

    ranks = _standardised(stats.rankdata(x[:, np.ptp(x, axis=0) > 0], axis=0))
    ranks = ranks[:, np.abs((ranks > 0).mean(axis=0) - 0.5) < 0.5 - _LEAST_SHARE]
    prognosis = _standardised(stats.rankdata(_prognostic_score(side, x)))
    others = rng.permutation(ranks, axis=1)[:, :2] @ rng.choice([-0.35, 0.35], 2)
    t = rng.random(len(x)) < special.expit(rng.uniform(-0.7, 0.3) + 0.7 * prognosis + others)

    effects = np.full(len(x), 0.0 if effect == "none" else _EFFECT_SIZE)
    if effect in SHAPES:
        modifiers = rng.permutation(ranks, axis=1)[:, :3] * rng.choice([-1, 1], 3)
        effects += _EFFECT_SIZE * _standardised(SHAPES[effect](modifiers))
    truth = Truth(y0, y0 + effects, EmpiricalDistribution(effects[:, np.newaxis]))
    test_rows = round(_TEST_SHARE * len(x))
    return Replication.split(x, t, truth, train=np.arange(test_rows, len(x)), test=np.arange(test_rows))


def _prognostic_score(side: Observed, x: Array) -> Array:
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    score = make_pipeline(StandardScaler(), Ridge(alpha=10)).fit(side.x, side.y).predict(x)
    return score.round(6)  # so that equal rows tie on every processor


def _standardised(values: Array) -> Array:
    """Centre each column, and scale it to an SD of 1 unless it is constant."""
    sd = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(sd > 0, sd, 1)
