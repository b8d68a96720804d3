"""How far a model can be trusted on one table, without ground truth: every row is scored by a fit that never saw it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from noflite.arrays import Array
from noflite.distributions import Discrete, Law
from noflite.errors import InputError
from noflite.estimator import Estimator
from noflite.features import Features
from noflite.inputs.preparing import prepare
from noflite.metrics.validation import factual_log_density
from noflite.observed import Observed
from noflite.parallel import spread
from noflite.threads import one_thread
from noflite.training.trainer import resolve_device, workers_on

SMALLEST_ARM = 20
_LEAST_EVENTS = 10
_LEAST_PROPENSITY = 0.01
_MANY_ROWS = 5000
_CELLS = 20


@dataclass(frozen=True)
class PopulationAverageEffect:
    """The mean effect over the table's population, by augmented inverse propensity weighting.

    Its interval is the uncertainty of that mean. One person's effect varies far more widely.
    """

    estimate: float
    standard_error: float

    def confidence_interval(self, level: float = 0.95) -> tuple[float, float]:
        half = float(special.ndtri((1 + level) / 2)) * self.standard_error
        return self.estimate - half, self.estimate + half


@dataclass(frozen=True)
class Assessment:
    """One held-out value a row."""

    treated: Array
    outcome: Array
    means: Array
    """(rows, arms)."""
    propensity: Array
    ranks: Array
    """The outcome's place in its predicted law, at random within a point mass. Uniform if the laws are right."""
    log_likelihood: Array
    blind_log_likelihood: Array
    """Under each arm's own law of outcomes, which ignores the covariates."""

    def coverage(self, level: float = 0.9, arm: int | None = None) -> float:
        """The share of outcomes inside their predicted central interval, in one arm or in both."""
        ranks = self.ranks if arm is None else self.ranks[self.treated == arm]
        return float(np.mean(np.abs(ranks - 0.5) <= level / 2))

    @property
    def population_average_effect(self) -> PopulationAverageEffect:
        chances = np.column_stack([1 - self.propensity, self.propensity]).clip(_LEAST_PROPENSITY)
        weights = np.column_stack([~self.treated, self.treated]) / chances
        corrected = self.means + weights / weights.mean(axis=0) * (self.outcome[:, None] - self.means)
        effects = corrected[:, 1] - corrected[:, 0]
        return PopulationAverageEffect(float(effects.mean()), float(stats.sem(effects)))


def assess(
    model: Estimator, X: Any, y: Any, *, treatment: Any, control: object = None, n_jobs: int | None = None
) -> Assessment:
    """Cross-fit copies of a model: four folds, or two beyond 5,000 rows.

    Parameters
    ----------
    model : Estimator
        It needn't be fitted, and isn't changed.
    X, y, treatment, control
        As for the model's `fit`.
    n_jobs : int, optional
        The most processes to use. By default the model's own `n_jobs`, or else one for each core.

    Returns
    -------
    Assessment
        Each row's scores under the fit that never saw it.
    """
    model.check_settings()
    device = resolve_device(getattr(model, "device", "cpu"))
    workers = workers_on(device, model.n_jobs if n_jobs is None else n_jobs)
    with one_thread():
        table = prepare(X, y, treatment, control)[0]
    table.require_arms(SMALLEST_ARM, "checking a model")
    if (varying := len(table) - np.unique(table.y, return_counts=True)[1].max()) < _LEAST_EVENTS:
        raise InputError(
            f"The outcome is the same in all but {varying} rows. Checking a model needs {_LEAST_EVENTS} that differ."
        )
    rng, folds = np.random.default_rng(model.draw_seed()), 4 if len(table) <= _MANY_ROWS else 2
    order = rng.permutation(len(table))
    held_out = [order[rows] for rows in table[order].folds(folds)]
    parts = spread(partial(_hold_out, model, table), held_out, "Checking on held-out rows", workers=workers)
    scores = np.hstack(parts)[:, np.argsort(np.concatenate(held_out))]
    mean0, mean1, below, up_to, log_likelihood, blind, *propensities = scores
    propensity = max(propensities, key=lambda p: np.log(np.where(table.t, p, 1 - p).clip(1e-6)).sum())
    ranks = below + rng.random(len(table)) * (up_to - below)
    return Assessment(table.t, table.y, np.column_stack([mean0, mean1]), propensity, ranks, log_likelihood, blind)


def _hold_out(model: Estimator, table: Observed, rows: Array) -> Array:
    train, held, fitted = table[np.delete(np.arange(len(table)), rows)], table[rows], clone(model)
    if error := type(fitted).fit_many([fitted], [train])[0]:
        raise error
    scores = np.empty((6, len(rows)))
    for arm in (0, 1):
        law, own = fitted.outcome_distribution(held.x, arm), held.t == arm
        scores[arm] = law.mean()
        scores[2:, own] = _judge(law[own], held.y[own], train.y[train.t == arm], train.y)
    features = Features.of(train, 0)
    boosted = HistGradientBoostingClassifier(max_depth=3, learning_rate=0.05, early_stopping=False, random_state=0)
    models = (kind.fit(features(train.x), train.t) for kind in (LogisticRegression(C=0.3, max_iter=1000), boosted))
    return np.vstack([scores, *(kind.predict_proba(features(held.x))[:, 1] for kind in models)])


def _judge(law: Law, y: Array, arm: Array, pooled: Array) -> tuple[Array, ...]:
    """P(Y < y), P(Y <= y), and the log-likelihoods under the law and under the arm's training outcomes alone."""
    below, up_to = law.cdf(y - 1e-9 * np.abs(pooled).max()), law.cdf(y)
    if isinstance(law, Discrete):  # masses of cells, since a held-out value may be new
        edges = np.unique(np.quantile(pooled, np.linspace(0, 1, _CELLS + 1), method="lower"))[:-1]
        edges = np.r_[-np.inf, edges if edges.size else pooled.min(), np.inf]
        cell = np.searchsorted(edges, y)
        counts = np.bincount(np.searchsorted(edges, arm), minlength=len(edges))[1:] + 0.5
        mass = law.cdf(edges[cell]) - law.cdf(edges[cell - 1])
        return below, up_to, np.log(mass.clip(0.01 / len(pooled))), np.log(counts / counts.sum())[cell - 1]
    own = factual_log_density(law, y, 500, 0)
    # A KDE, with a little of a heavy-tailed law so that one outlier doesn't make it easy to beat.
    smooth = stats.gaussian_kde(np.r_[arm[:: -(-len(arm) // 2000)], pooled.mean()]).logpdf(y)
    return (
        below,
        up_to,
        own,
        np.logaddexp(np.log(0.98) + smooth, np.log(0.02) + stats.t.logpdf(y, 2, arm.mean(), pooled.std())),
    )
