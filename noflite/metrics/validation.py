"""The score for tuning, which needs no truth."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from noflite.arrays import Array
from noflite.distributions import Continuous, Discrete, Law, truncate
from noflite.metrics.rows import kde_log_density
from noflite.observed import Observed
from noflite.scaling import Scaling

METRIC = "validation_ll"
_LEAST_PROPENSITY = 0.05


def factual_log_density(law: Law, y: Array, draws: int, seed: int) -> Array:
    """By the law's own untruncated density or masses, or else by a KDE of its draws."""
    if isinstance(law, Continuous):
        return truncate(law, 0).log_prob(y)
    if isinstance(law, Discrete) and not law.binned:
        return law.log_prob(y)
    return kde_log_density(law.sample(draws, seed), y)


def weighted_log_likelihood(laws: Sequence[Law], train: Observed, held: Observed, draws: int, seed: int) -> float:
    """Of the held-out outcomes, each weighted by the inverse of its arm's logistic propensity. One law an arm."""
    scaling = Scaling.of(train, x=True, y=False)
    model = LogisticRegression(max_iter=1000).fit(scaling.covariates(train.x), train.t)
    chances = model.predict_proba(scaling.covariates(held.x))[np.arange(len(held)), 1 * held.t]
    log_density = np.empty(len(held))
    for arm, law in enumerate(laws):
        log_density[held.t == arm] = factual_log_density(law, held.y[held.t == arm], draws, seed)
    return float(np.average(log_density, weights=1 / chances.clip(_LEAST_PROPENSITY)))
