"""Each row's held-out predictions, on which every analysis rests."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats
from sklearn.base import clone

from noflite.arrays import Array
from noflite.data.observed import Observed
from noflite.distributions import Discrete, Distribution
from noflite.estimator import Estimator
from noflite.metrics.validation import factual_log_density
from noflite.nuisance.crossfitting import HeldOutPredictions, cross_fit, default_folds
from noflite.nuisance.overlap import TreatmentAssignment
from noflite.training.parallel import cores
from noflite.training.trainer import resolve_device, workers_on

_BINS = 20
_KDE_ROWS = 2000
_DRAWS = 500

_Predictor = Callable[[Array, Array], tuple[Distribution, Distribution]]


@dataclass(frozen=True)
class HeldOut:
    """A table's rows, each with the predictions of fits that never saw it. Every array has one entry a row.

    Attributes
    ----------
    treated : ndarray of bool
    outcome : ndarray
    means : ndarray of shape (rows, 2)
        The predicted mean of the control and of the treated outcome.
    propensity : ndarray
        The predicted probability of treatment.
    pit : ndarray
        The probability integral transform: the predicted CDF at the outcome, at a random place within a point mass.
        It is uniform if the predictions are calibrated.
    log_likelihood : ndarray
        Of the outcome, under its predicted distribution.
    marginal_log_likelihood : ndarray
        The same under its arm's distribution of outcomes, which ignores the covariates.
    """

    treated: Array
    outcome: Array
    means: Array
    propensity: Array
    pit: Array
    log_likelihood: Array
    marginal_log_likelihood: Array


def predict_held_out(model: Estimator, table: Observed, n_jobs: int | None) -> HeldOut:
    """Predict each row from fits that never saw it, reusing whatever the model's own fit has kept.

    Parameters
    ----------
    model : Estimator
        It isn't changed. If it doesn't cross-fit as it trains, a copy is fitted to each fold.
    table : Observed
    n_jobs : int or None
        The most processes to use.

    Returns
    -------
    HeldOut
    """
    unfitted = clone(model)
    if "n_jobs" in unfitted.get_params(deep=False):
        unfitted.set_params(n_jobs=n_jobs)
    is_fitted_to_table = model.assignment_ is not None and model.assignment_.is_of(table)
    if model.cross_fits and not (is_fitted_to_table and model.held_out_):
        model, is_fitted_to_table = unfitted.fit_observed(table), True
    assignment = model.assignment_ if model.assignment_ and is_fitted_to_table else TreatmentAssignment(table)

    if model.cross_fits and model.held_out_:
        predictor, workers = partial(_look_up, model.held_out_), cores(n_jobs)
    else:
        predictor = partial(_refit, unfitted, table)
        workers = workers_on(resolve_device(getattr(model, "device", "cpu")), n_jobs)
    rng = np.random.default_rng(model.draw_seed())
    folds = default_folds(table.t, rng, table.cluster)
    columns = cross_fit(partial(_evaluate_fold, predictor, table), folds, "Checking on held-out rows", workers)
    below, up_to, log_likelihood, marginal = columns[:, 2:].T
    return HeldOut(
        treated=table.t,
        outcome=table.y,
        means=columns[:, :2],
        propensity=assignment.held_out_propensity,
        pit=below + rng.random(len(table)) * (up_to - below),
        log_likelihood=log_likelihood,
        marginal_log_likelihood=marginal,
    )


def _look_up(kept: HeldOutPredictions, training: Array, held_out: Array) -> tuple[Distribution, Distribution]:
    return kept.outcomes(held_out)


def _refit(model: Estimator, table: Observed, training: Array, held_out: Array) -> tuple[Distribution, Distribution]:
    fitted = clone(model).fit_observed(table[training])
    return fitted.outcome_distribution(table.x[held_out], 0), fitted.outcome_distribution(table.x[held_out], 1)


def _evaluate_fold(predictor: _Predictor, table: Observed, training: Array, held_out: Array) -> Array:
    """Give each held-out row's two means, P(Y < y), P(Y <= y), and the model's and the marginal log-likelihood."""
    columns = np.empty((len(held_out), 6))
    pooled = table.y[training]
    for arm, predicted in enumerate(predictor(training, held_out)):
        columns[:, arm] = predicted.mean()
        in_arm = table.t[held_out] == arm
        factual, y = predicted[in_arm], table.y[held_out][in_arm]
        columns[in_arm, 2] = factual.cdf(y - 1e-9 * np.abs(pooled).max())
        columns[in_arm, 3] = factual.cdf(y)
        log_likelihoods = _log_masses if isinstance(factual, Discrete) else _log_densities
        columns[in_arm, 4:] = np.column_stack(log_likelihoods(factual, y, pooled[table.t[training] == arm], pooled))
    return columns


def _log_masses(predicted: Distribution, y: Array, arm: Array, pooled: Array) -> tuple[Array, Array]:
    """Give the model's and the marginal log-mass of each outcome's bin, since training may lack the value itself."""
    inner = np.unique(np.quantile(pooled, np.linspace(0, 1, _BINS + 1), method="lower"))[:-1]
    edges = np.r_[-np.inf, inner if inner.size else pooled.min(), np.inf]
    upper = np.searchsorted(edges, y)
    masses = predicted.cdf(edges[upper]) - predicted.cdf(edges[upper - 1])
    counts = np.bincount(np.searchsorted(edges, arm), minlength=len(edges))[1:] + 0.5
    return np.log(masses.clip(0.01 / len(pooled))), np.log(counts / counts.sum())[upper - 1]


def _log_densities(predicted: Distribution, y: Array, arm: Array, pooled: Array) -> tuple[Array, Array]:
    """Give the model's log-densities and the marginal ones."""
    # A KDE with a little of a heavy tail, so that one outlier doesn't make it easy to beat.
    kde = stats.gaussian_kde(np.append(arm[:: math.ceil(len(arm) / _KDE_ROWS)], pooled.mean()))
    tail = stats.t.logpdf(y, 2, arm.mean(), pooled.std())
    marginal = np.logaddexp(np.log(0.98) + kde.logpdf(y), np.log(0.02) + tail)
    return factual_log_density(predicted, y, _DRAWS, 0), marginal
