"""Each row's held-out predictions, on which every analysis rests."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
from scipy import stats
from sklearn.base import clone

from noflite.arrays import Array, Matrix
from noflite.data.outliers import is_wild
from noflite.distributions import Discrete, Distribution, average
from noflite.estimator import Estimator
from noflite.metrics.validation import factual_log_density
from noflite.nuisance.crossfitting import HeldOutPredictions, InGivenOrder, cross_fit, default_folds
from noflite.nuisance.overlap import TreatmentAssignment
from noflite.nuisance.trimming import Trimming
from noflite.observed import Observed, representative_rows
from noflite.training.parallel import cores
from noflite.training.trainer import resolve_device, workers_on

_BINS = 20
_KDE_ROWS = 2000
_AVERAGED_ROWS = 500
_DRAWS = 500
_ROWS_AT_ONCE = 8192  # a distribution with a flow takes several kB a row
_EVALUATION = np.dtype(
    [("means", float, 2), ("cdf_below", float), ("cdf", float), ("log_likelihood", float), ("baselines", float, 2)]
)

_Predictor = Callable[[Array], tuple[Distribution, Distribution]]
"""Gives the distributions of both outcomes, for the rows with these numbers."""


@dataclass(frozen=True)
class HeldOut:
    """A table's rows, each with the predictions of fits that never saw it. Every array has one entry a row.

    Indexing by row numbers or by a mask gives those rows.

    Attributes
    ----------
    covariates : ndarray or sparse array of shape (rows, columns)
        As the model encodes them.
    treated : ndarray of bool
    outcome : ndarray
    means : ndarray of shape (rows, 2)
        The predicted mean of the control and of the treated outcome.
    propensity : ndarray
        The probability of treatment: the known one, or else the predicted one.
    pit : ndarray
        The probability integral transform: the predicted CDF at the outcome, at a random place within a point mass.
        It is uniform if the predictions are calibrated.
    log_likelihood : ndarray
        Of the outcome, under its predicted distribution.
    baseline_log_likelihood : ndarray
        The same with the covariates ignored, under whichever of two distributions does better over all rows: that of
        the arm's training outcomes, or the average of the model's own predictions for that arm. So a model that merely
        fits the outcome's shape well shows no gain.
    weight, cluster : ndarray or None
        The sampling weights and the clusters' codes. Copies of a row are a cluster, unless clusters were given.
    propensity_is_known : bool
        Whether the design fixed the propensity.
    """

    covariates: Matrix
    treated: Array
    outcome: Array
    means: Array
    propensity: Array
    pit: Array
    log_likelihood: Array
    baseline_log_likelihood: Array
    weight: Array | None = None
    cluster: Array | None = None
    propensity_is_known: bool = False

    def __getitem__(self, rows: Array) -> HeldOut:
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        return replace(self, **{name: values[rows] for name, values in parts.items() if hasattr(values, "shape")})

    @property
    def trimming(self) -> Trimming:
        """The bounds on an estimated propensity, at these rows' treated share."""
        return Trimming(float(np.average(self.treated, weights=self.weight)))


def predict_held_out(model: Estimator, table: Observed, n_jobs: int | None) -> HeldOut:
    """Predict each row from fits that never saw it, reusing whatever the model's own fit has kept.

    Parameters
    ----------
    model : Estimator
        It isn't changed. If it doesn't cross-fit as it trains, a copy is fitted to each fold.
    table : Observed
        As `ordering.arrange` gives it.
    n_jobs : int or None
        The most processes to use.

    Returns
    -------
    HeldOut
    """
    unfitted = clone(model)
    if "n_jobs" in unfitted.get_params(deep=False):
        unfitted.set_params(n_jobs=n_jobs)
    seen = table if "groups" in model.honours else replace(table, cluster=None)  # it may have found copies
    fitted = model if model.is_fitted_to(table) else None
    if model.cross_fits and (fitted is None or fitted.held_out_ is None):
        fitted = unfitted.fit_observed(seen)
    assignment = fitted.assignment_ if fitted is not None and fitted.assignment_ else TreatmentAssignment(table)

    if fitted is not None and isinstance(fitted.held_out_, InGivenOrder):
        predictor_from = partial(_look_up, fitted.held_out_.arranged)
        workers = cores(n_jobs)
        fitted.held_out_.arranged.prepare(workers)
    else:
        predictor_from = partial(_refit, unfitted, seen)
        workers = workers_on(resolve_device(getattr(model, "device", "cpu")), n_jobs)
    rng = np.random.default_rng(model.draw_seed())
    folds = default_folds(table.t, rng, table.cluster)
    usual = ~is_wild(table.y)
    evaluate = partial(_evaluate_fold, predictor_from, table, usual)
    columns = cross_fit(evaluate, folds, "Checking on held-out rows", workers)
    weight = None if table.weight is None else table.weight[usual]
    better_baseline = np.average(columns["baselines"][usual], axis=0, weights=weight).argmax()
    return HeldOut(
        covariates=table.x,
        treated=table.t,
        outcome=table.y,
        means=columns["means"],
        propensity=assignment.held_out_propensity,
        pit=columns["cdf_below"] + rng.random(len(table)) * (columns["cdf"] - columns["cdf_below"]),
        log_likelihood=columns["log_likelihood"],
        baseline_log_likelihood=columns["baselines"][:, better_baseline],
        weight=table.weight,
        cluster=table.cluster,
        propensity_is_known=table.propensity is not None,
    )


def _look_up(kept: HeldOutPredictions, training: Array) -> _Predictor:
    return kept.outcomes


def _refit(model: Estimator, table: Observed, training: Array) -> _Predictor:
    fitted = clone(model).fit_observed(table[training])
    return lambda rows: (fitted.outcome_distribution(table.x[rows], 0), fitted.outcome_distribution(table.x[rows], 1))


def _evaluate_fold(
    predictor_from: Callable[[Array], _Predictor], table: Observed, usual: Array, training: Array, held_out: Array
) -> Array:
    predictor = predictor_from(training)
    training = training[usual[training]]  # a wild outcome would make the baseline easy to beat
    blocks = np.array_split(held_out, math.ceil(len(held_out) / _ROWS_AT_ONCE))
    return np.concatenate([_evaluate(predictor(rows), table, training, rows) for rows in blocks])


def _evaluate(outcomes: tuple[Distribution, Distribution], table: Observed, training: Array, held_out: Array) -> Array:
    """Give a record of `_EVALUATION` for each held-out row."""
    records = np.empty(len(held_out), _EVALUATION)
    pooled = table.y[training]
    for arm, predicted in enumerate(outcomes):
        records["means"][:, arm] = predicted.mean()
        in_arm = table.t[held_out] == arm
        if not in_arm.any():
            continue
        factual, y = predicted[in_arm], table.y[held_out][in_arm]
        records["cdf_below"][in_arm] = factual.cdf(y - 1e-9 * np.abs(pooled).max())
        records["cdf"][in_arm] = factual.cdf(y)
        arm_rows = training[table.t[training] == arm]
        arm_y = table.y[arm_rows[_representatives(table, arm_rows, len(arm_rows))]]
        averaged = average(factual[_representatives(table, held_out[in_arm], _AVERAGED_ROWS)])
        if isinstance(factual, Discrete):
            edges = _bin_edges(pooled)
            own, of_average = (_log_masses(one, y, edges, 0.01 / len(pooled)) for one in (factual, averaged))
            empirical = _log_frequencies(arm_y, y, edges)
        else:
            own, of_average = (factual_log_density(one, y, _DRAWS, 0) for one in (factual, averaged))
            empirical = _log_kde(arm_y, y, pooled)
        records["log_likelihood"][in_arm] = own
        records["baselines"][in_arm] = np.column_stack([empirical, of_average])
    return records


def _representatives(table: Observed, rows: Array, most: int) -> Array:
    """Give the positions among these rows of an equally weighted sample of them."""
    return representative_rows(len(rows), None if table.weight is None else table.weight[rows], most)


def _bin_edges(y: Array) -> Array:
    """Bin a discrete outcome, since a held-out value may be one that training never had."""
    inner = np.unique(np.quantile(y, np.linspace(0, 1, _BINS + 1), method="lower"))[:-1]
    return np.r_[-np.inf, inner if inner.size else y.min(), np.inf]


def _log_masses(predicted: Distribution, y: Array, edges: Array, least: float) -> Array:
    upper = np.searchsorted(edges, y)
    return np.log((predicted.cdf(edges[upper]) - predicted.cdf(edges[upper - 1])).clip(least))


def _log_frequencies(training_y: Array, y: Array, edges: Array) -> Array:
    counts = np.bincount(np.searchsorted(edges, training_y), minlength=len(edges))[1:] + 0.5
    return np.log(counts / counts.sum())[np.searchsorted(edges, y) - 1]


def _log_kde(training_y: Array, y: Array, pooled: Array) -> Array:
    """Give a KDE's log-density, with a little of a heavy tail so that one outlier doesn't make it easy to beat."""
    kde = stats.gaussian_kde(np.append(training_y[:: math.ceil(len(training_y) / _KDE_ROWS)], pooled.mean()))
    tail = stats.t.logpdf(y, 2, training_y.mean(), pooled.std())
    return np.logaddexp(np.log(0.98) + kde.logpdf(y), np.log(0.02) + tail)
