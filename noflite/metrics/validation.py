"""The metric for tuning, which needs only factual outcomes."""

from collections.abc import Sequence

import numpy as np

from noflite.arrays import Array
from noflite.data.features import Features
from noflite.distributions import Continuous, Discrete, Distribution, truncate
from noflite.metrics.rows import kde_log_density
from noflite.nuisance.propensity import LogisticPropensity
from noflite.nuisance.trimming import Trimming
from noflite.observed import Observed

METRIC = "validation_ll"
"""The name under which `weighted_log_likelihood` is stored."""


def factual_log_density(distribution: Distribution, y: Array, draws: int, seed: int) -> Array:
    """Give the log-density of each row's observed outcome, whatever kind of distribution predicts it.

    It uses the distribution's own untruncated density or its masses, or else a Gaussian KDE of its draws.

    Parameters
    ----------
    distribution : Distribution
        The predicted distribution of each row's outcome, in the arm that the row was in.
    y : ndarray of shape (rows,)
        The observed outcomes.
    draws, seed : int
        The number of draws for each row's KDE, if one is needed, and their seed.

    Returns
    -------
    ndarray of shape (rows,)
    """
    if isinstance(distribution, Continuous):
        return truncate(distribution, 0).log_prob(y)
    if isinstance(distribution, Discrete) and not distribution.binned:
        return distribution.log_prob(y)
    return kde_log_density(distribution.sample(draws, seed), y)


def weighted_log_likelihood(
    distributions: Sequence[Distribution], train: Observed, held: Observed, draws: int, seed: int
) -> float:
    """Give the inverse-propensity-weighted log-likelihood of held-out outcomes. Higher is better.

    It is sum(w log p(y | x, t)) / sum(w), where w = 1 / P(t | x) comes from a trimmed logistic propensity. The weights
    make each arm stand for all rows, so that a model is also judged where that arm is rare.

    Parameters
    ----------
    distributions : sequence of Distribution
        The predictions of the control outcome for the held-out controls, and of the treated outcome for the treated.
    train : Observed
        The training rows, to which the propensity is fitted.
    held : Observed
        The held-out rows.
    draws, seed : int
        As in `factual_log_density`.

    Returns
    -------
    float
    """
    features = Features.fit(train.x)
    propensity_model = LogisticPropensity.fit(features.winsorised(train.x), train.t)
    propensity = propensity_model(features(held.x))
    log_density = np.empty(len(held))
    for arm, distribution in enumerate(distributions):
        in_arm = held.t == arm
        log_density[in_arm] = factual_log_density(distribution, held.y[in_arm], draws, seed)
    return float(np.average(log_density, weights=Trimming().inverse_weights(held.t, propensity)))
