"""The propensity score e(x) = P(T = 1 | X = x) (Rosenbaum and Rubin, 1983)."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from noflite.arrays import Array, Matrix
from noflite.data.features import MOST_COLUMNS
from noflite.data.scaling import LinearInputs
from noflite.nuisance.crossfitting import cross_fit, default_folds
from noflite.observed import Observed
from noflite.training.threads import one_thread

_MOST_ROWS = 50_000
_MOST_WEIGHT = 3.0  # of one member, which keeps the stack finite where held-out arms are separable
_MOST_LOG_ODDS = 30.0


class Propensity(ABC):
    """A fitted propensity model. Calling it on its inputs, (rows, features), gives each row's e(x)."""

    @abstractmethod
    def log_odds(self, features: Array) -> Array:
        """Give log(e / (1 - e)) for each row of features."""

    def __call__(self, features: Array) -> Array:
        """Give the probability of treatment for each row of features."""
        return expit(self.log_odds(features))


@dataclass(frozen=True)
class LogisticPropensity(Propensity):
    """A logistic regression with a ridge penalty.

    Attributes
    ----------
    intercept : float
    coefficients : ndarray
    bends : bool
        Whether each feature's absolute value is a regressor too, which lets its effect bend at its mean.
    """

    intercept: float
    coefficients: Array
    bends: bool = False

    @classmethod
    def fit(
        cls, features: Matrix, t: Array, weight: Array | None = None, *, penalty: float = 1 / 0.3, bends: bool = False
    ) -> LogisticPropensity:
        """Fit it to scaled features, each row's arm and its weight. `penalty` is a coefficient's prior precision."""
        model = LogisticRegression(C=1 / penalty, max_iter=1000).fit(_regressors(features, bends), t, weight)
        return cls(float(model.intercept_[0]), model.coef_[0], bends)

    def log_odds(self, features: Array) -> Array:
        """Give log(e / (1 - e)) for each row of features."""
        return self.intercept + _regressors(features, self.bends) @ self.coefficients


@dataclass(frozen=True)
class BoostedPropensity(Propensity):
    """Gradient-boosted trees, held as arrays so that they can be saved without pickle.

    The nodes of all the trees lie end to end, and a leaf is its own child.

    Attributes
    ----------
    intercept : float
    roots : ndarray of int
        Each tree's first node.
    depth : int
        That of the deepest leaf.
    feature, threshold : ndarray of shape (nodes,)
        A row goes to the second child where this feature exceeds this threshold.
    children : ndarray of shape (nodes, 2)
    value : ndarray of shape (nodes,)
        What a leaf adds to the log-odds.
    """

    intercept: float
    roots: Array
    depth: int
    feature: Array
    threshold: Array
    children: Array
    value: Array

    @classmethod
    def fit(cls, features: Array, t: Array, weight: Array | None = None) -> BoostedPropensity:
        """Fit 60 trees of depth 3 to features, each row's arm and its weight."""
        from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

        model = HistGradientBoostingClassifier(
            max_iter=60, max_depth=3, max_bins=63, early_stopping=False, random_state=0
        )
        model.fit(features, t, weight)
        # scikit-learn has no public access to these trees. A test compares the copy's predictions with its own.
        trees = [predictors[0].nodes for predictors in model._predictors]
        sizes = np.array([len(tree) for tree in trees])
        roots = np.cumsum(sizes) - sizes
        nodes = np.concatenate(trees)
        children = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, np.newaxis]
        leaves = np.flatnonzero(nodes["is_leaf"])
        children[leaves] = leaves[:, np.newaxis]
        return cls(
            intercept=model._baseline_prediction.item(),
            roots=roots,
            depth=int(nodes["depth"].max()),
            feature=nodes["feature_idx"].astype(int),
            threshold=nodes["num_threshold"].copy(),
            children=children,
            value=nodes["value"].copy(),
        )

    def log_odds(self, features: Array) -> Array:
        """Give log(e / (1 - e)) for each row of features."""
        parts = []
        for block in np.array_split(features, math.ceil(len(features) / 1024)):
            nodes = np.broadcast_to(self.roots, (len(block), len(self.roots)))
            for _ in range(self.depth):
                exceeds = np.take_along_axis(block, self.feature[nodes], axis=1) > self.threshold[nodes]
                nodes = self.children.take(2 * nodes + exceeds)
            parts.append(self.value[nodes].sum(axis=1))
        return self.intercept + np.concatenate(parts)


@dataclass(frozen=True)
class StackedPropensity:
    """Several propensity models, stacked on the scale of the log-odds. Calling it gives each row's e(x).

    Attributes
    ----------
    intercept : float
    members : list of Propensity
    weights : ndarray of shape (members,)
        Above 0. They needn't sum to 1, so they also calibrate the members.
    reads_columns : list of bool
        Which members read all the columns of a wide table, and not its features.
    columns : LinearInputs or None
        Scales those columns.
    """

    intercept: float
    members: list[Propensity]
    weights: Array
    reads_columns: list[bool]
    columns: LinearInputs | None

    def __call__(self, features: Array, x: Matrix) -> Array:
        """Give the probability of treatment, from some rows' standardised features and their covariates."""
        columns = x if self.columns is None else self.columns(x)
        log_odds = np.full(len(features), self.intercept)
        for member, weight, reads_columns in zip(self.members, self.weights, self.reads_columns, strict=True):
            log_odds += weight * member.log_odds(columns if reads_columns else features)
        return _probability(log_odds)


_Fit = Callable[[Matrix, Array, Array | None], Propensity]
_ON_FEATURES: tuple[_Fit, ...] = (
    LogisticPropensity.fit,
    partial(LogisticPropensity.fit, penalty=100.0),
    partial(LogisticPropensity.fit, penalty=10.0, bends=True),
    BoostedPropensity.fit,
)
_ON_COLUMNS: _Fit = partial(LogisticPropensity.fit, penalty=1.0)


def fit_propensity(features: Array, table: Observed) -> tuple[StackedPropensity, Array]:
    """Stack three logistic regressions and boosted trees, by how well they predict held-out arms.

    A table of over 200 columns also gets a logistic regression on all of them, since its features lack the rare levels
    of a category.

    Parameters
    ----------
    features : ndarray of shape (rows, features)
        Standardised.
    table : Observed
        The same rows. Their outcomes aren't read.

    Returns
    -------
    model : StackedPropensity
        Its members are fitted again to all the rows, or to 50,000 of them.
    held_out : ndarray
        Each row's propensity, from members that never saw it. If the table gives one propensity for all rows, both
        are that number.
    """
    if table.propensity is not None and not np.ptp(table.propensity):
        return StackedPropensity(float(logit(table.propensity[0])), [], np.zeros(0), [], None), table.propensity

    candidates: list[tuple[_Fit, Matrix]] = [(method, features) for method in _ON_FEATURES]
    columns = None
    if table.x.shape[1] > MOST_COLUMNS:
        columns = LinearInputs.fit(table.x)
        candidates.append((_ON_COLUMNS, columns(table.x)))

    def fit(method: _Fit, inputs: Matrix, rows: Array) -> Propensity:
        rows = _at_most(rows, table.t)
        return method(inputs[rows], table.t[rows], None if table.weight is None else table.weight[rows])

    def fit_and_predict(training: Array, held_out: Array) -> Array:
        return np.column_stack(
            [fit(method, inputs, training).log_odds(inputs[held_out]) for method, inputs in candidates]
        )

    with one_thread():
        folds = default_folds(table.t, np.random.default_rng(0), table.cluster)
        log_odds = cross_fit(fit_and_predict, folds, "Estimating the propensity")
        intercept, weights = _stack(log_odds, table)
        used = np.flatnonzero(weights)
        members = [fit(*candidates[index], np.arange(len(table))) for index in used]
    reads_columns = [bool(index >= len(_ON_FEATURES)) for index in used]
    model = StackedPropensity(intercept, members, weights[used], reads_columns, columns if any(reads_columns) else None)
    return model, _probability(intercept + log_odds @ weights)


def _stack(log_odds: Array, table: Observed) -> tuple[float, Array]:
    """Give the intercept and the non-negative weights of a logistic regression on the members' held-out log-odds."""
    members = log_odds.shape[1]
    centre = log_odds.mean(axis=0)
    design = np.column_stack([np.ones(len(table)), log_odds - centre])
    row_weights = np.ones(len(table)) if table.weight is None else table.weight

    def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        stacked = design @ parameters
        losses = np.logaddexp(0, np.where(table.t, -stacked, stacked))
        return float(row_weights @ losses), (row_weights * (expit(stacked) - table.t)) @ design

    start = np.r_[centre.mean(), np.full(members, 1 / members)]
    bounds = [(None, None)] + [(0, _MOST_WEIGHT)] * members
    best = optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    return float(best[0] - centre @ best[1:]), best[1:]


def _probability(log_odds: Array) -> Array:
    """Give probabilities that don't round to 0 or 1."""
    return expit(log_odds.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS))


def _at_most(rows: Array, t: Array) -> Array:
    """Thin each arm's rows alike, so that its share stays the same and neither is lost."""
    step = math.ceil(len(rows) / _MOST_ROWS)
    return np.concatenate([rows[t[rows] == arm][::step] for arm in (False, True)])


def _regressors(features: Array, bends: bool) -> Array:
    return np.hstack([features, np.abs(features)]) if bends else features
