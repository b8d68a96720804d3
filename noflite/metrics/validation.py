"""The score for tuning, which needs no truth."""

from collections.abc import Sequence

import numpy as np

from noflite.arrays import Array
from noflite.data.features import Features
from noflite.data.observed import Observed
from noflite.distributions import Continuous, Discrete, Distribution, truncate
from noflite.metrics.rows import kde_log_density
from noflite.nuisance.propensity import LogisticPropensity
from noflite.nuisance.trimming import Trimming

METRIC = "validation_ll"


def factual_log_density(distribution: Distribution, y: Array, draws: int, seed: int) -> Array:
    """By the distribution's own untruncated density or masses, or else by a KDE of its draws."""
    if isinstance(distribution, Continuous):
        return truncate(distribution, 0).log_prob(y)
    if isinstance(distribution, Discrete) and not distribution.binned:
        return distribution.log_prob(y)
    return kde_log_density(distribution.sample(draws, seed), y)


def weighted_log_likelihood(
    distributions: Sequence[Distribution], train: Observed, held: Observed, draws: int, seed: int
) -> float:
    """Of the held-out outcomes, each weighted by the inverse of its arm's logistic propensity. One distribution an arm."""
    features = Features.fit(train.x)
    propensity = LogisticPropensity.fit(features(train.x), train.t)(features(held.x))
    log_density = np.empty(len(held))
    for arm, distribution in enumerate(distributions):
        log_density[held.t == arm] = factual_log_density(distribution, held.y[held.t == arm], draws, seed)
    return float(np.average(log_density, weights=Trimming().inverse_weights(held.t, propensity)))
