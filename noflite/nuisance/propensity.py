"""The propensity score e(x) = P(T = 1 | X = x) (Rosenbaum and Rubin, 1983)."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from noflite.arrays import Array
from noflite.nuisance.crossfitting import cross_fit, default_folds
from noflite.training.threads import one_thread

_MOST_ROWS = 50_000


class Propensity(ABC):
    """A fitted propensity model. Calling it on standardised features, (rows, features), gives each row's e(x)."""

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
    def fit(cls, features: Array, t: Array, *, bends: bool = False) -> LogisticPropensity:
        """Fit it to standardised features and each row's arm. With `bends` the penalty is three times as strong."""
        model = LogisticRegression(C=0.1 if bends else 0.3, max_iter=1000).fit(_regressors(features, bends), t)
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
    def fit(cls, features: Array, t: Array) -> BoostedPropensity:
        """Fit 100 trees of depth 3 to features and each row's arm."""
        from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

        model = HistGradientBoostingClassifier(max_depth=3, learning_rate=0.05, early_stopping=False, random_state=0)
        model.fit(features, t)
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


_CANDIDATES: tuple[Callable[[Array, Array], Propensity], ...] = (
    LogisticPropensity.fit,
    partial(LogisticPropensity.fit, bends=True),
    BoostedPropensity.fit,
)


def fit_propensity(features: Array, t: Array, cluster: Array | None = None) -> tuple[Propensity, Array]:
    """Fit the propensity by whichever of two logistic regressions and boosted trees best predicts held-out arms.

    Parameters
    ----------
    features : ndarray of shape (rows, features)
        Standardised.
    t : ndarray of bool
        Each row's arm.
    cluster : ndarray, optional
        Each row's cluster.

    Returns
    -------
    model : Propensity
        The winner, fitted again to all the rows, or to 50,000 of them.
    held_out : ndarray
        Each row's propensity, from a fit of the winner that never saw it.
    """

    def fit(candidate: Callable[[Array, Array], Propensity], rows: Array) -> Propensity:
        rows = _at_most(rows, t)
        return candidate(features[rows], t[rows])

    def fit_and_predict(training: Array, held_out: Array) -> Array:
        return np.column_stack([fit(candidate, training).log_odds(features[held_out]) for candidate in _CANDIDATES])

    with one_thread():
        folds = default_folds(t, np.random.default_rng(0), cluster)
        log_odds = cross_fit(fit_and_predict, folds, "Estimating the propensity")
        log_loss = np.logaddexp(0, np.where(t[:, np.newaxis], -log_odds, log_odds)).sum(axis=0)
        best = int(log_loss.argmin())
        return fit(_CANDIDATES[best], np.arange(len(t))), expit(log_odds[:, best])


def _at_most(rows: Array, t: Array) -> Array:
    """Thin each arm's rows alike, so that its share stays the same and neither is lost."""
    step = math.ceil(len(rows) / _MOST_ROWS)
    return np.concatenate([rows[t[rows] == arm][::step] for arm in (False, True)])


def _regressors(features: Array, bends: bool) -> Array:
    return np.hstack([features, np.abs(features)]) if bends else features
