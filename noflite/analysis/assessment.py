"""How far a model can be trusted on one table, without ground truth: every row is judged by fits that never saw it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from noflite.analysis import calibration
from noflite.analysis.average_effect import AverageEffect, average_effect
from noflite.analysis.held_out import HeldOut, predict_held_out
from noflite.arrays import Array
from noflite.data.columns.cells import Cells
from noflite.data.frames import as_column
from noflite.data.ordering import arrange
from noflite.data.preparing import prepare
from noflite.errors import InputError
from noflite.estimator import Estimator
from noflite.observed import Observed
from noflite.training.threads import one_thread

_LEAST_ROWS_AN_ARM = 20
_LEAST_CLUSTERS_AN_ARM = 4
_LEAST_EVENTS = 10


@dataclass(frozen=True)
class Assessment:
    """What `assess` gives: the held-out predictions, with a method or a property for each question that they answer.

    Attributes
    ----------
    rows : HeldOut
        In the order in which models see them. The answers come from these, so sorting a table changes none.
    order : ndarray of int
        The position at which each of them was given, among the rows that have any weight.
    """

    rows: HeldOut
    order: Array

    @cached_property
    def held_out(self) -> HeldOut:
        """The rows and their held-out predictions in their given order, without any of weight 0."""
        return self.rows[np.argsort(self.order)]

    def coverage(self, level: float = 0.9, arm: int | None = None) -> float:
        """Give the weighted share of outcomes inside their predicted central interval.

        Parameters
        ----------
        level : float, default=0.9
            The probability that the interval is meant to hold.
        arm : {0, 1}, optional
            By default both arms count.

        Returns
        -------
        float
        """
        return calibration.coverage(self.rows, level, arm)[0]

    @property
    def population_average_effect(self) -> AverageEffect:
        """The doubly robust estimate of the average treatment effect (ATE), with its confidence interval."""
        return average_effect(self.rows)


def assess(
    model: Estimator,
    X: Any,
    y: Any,
    *,
    treatment: Any,
    control: object = None,
    sample_weight: Any = None,
    groups: Any = None,
    propensity: Any = None,
    n_jobs: int | None = None,
) -> Assessment:
    """Check a model on held-out rows, and estimate the average effect.

    `AutoNoflite` cross-fits as it trains, so it takes one fit, or none if it is already fitted to these rows. Any other
    model is fitted to four folds, or to two beyond 5,000 rows.

    Parameters
    ----------
    model : Estimator
        It needn't be fitted, and isn't changed.
    X, y, treatment, control
        As for the model's `fit`. A model that was fitted to the same two labels knows which is the control.
    sample_weight, groups, propensity
        As for the model's `fit`. Every average is weighted, a cluster is held out whole and counts once in standard
        errors, and a known propensity is used as it is.
    n_jobs : int, optional
        The most processes to use. By default the model's own `n_jobs`, or else one for each core.

    Returns
    -------
    Assessment

    Raises
    ------
    InputError
        If `fit` would refuse the data, if an arm has under 20 rows or lies in under 4 clusters, or if the outcome
        hardly varies.

    Examples
    --------
    >>> import numpy as np
    >>> from noflite import AutoNoflite, assess
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 3))
    >>> t = rng.normal(size=400) < 0.5 * X[:, 0]
    >>> y = X[:, 0] + 2 * t + rng.normal(size=400)
    >>> checks = assess(AutoNoflite(effort=0.1, random_state=0), X, y, treatment=t)
    >>> low, high = checks.population_average_effect.confidence_interval()
    >>> low < 2 < high
    True
    """
    if not isinstance(model, Estimator):
        raise InputError(f"assess takes one of noflite's models, not a {type(model).__name__}.")
    model.check_settings()
    if control is None and hasattr(model, "training_columns_"):
        arms = model.training_columns_.arms
        if arms.are_those_of(Cells("treatment", as_column(treatment, "The treatment"))):
            control = arms.control
    with one_thread():
        table, _ = prepare(X, y, treatment, control, sample_weight=sample_weight, groups=groups, propensity=propensity)
    model.check_design(table)
    table, order = arrange(table)
    check_assessable(table)
    return Assessment(predict_held_out(model, table, model.n_jobs if n_jobs is None else n_jobs), order)


def check_assessable(table: Observed) -> None:
    """Raise an `InputError` if an arm is too small, or the outcome varies in too few rows, to hold rows out."""
    table.require_arms(_LEAST_ROWS_AN_ARM, "checking a model")
    table.require_clusters(_LEAST_CLUSTERS_AN_ARM, "checking a model")
    varying = len(table) - np.unique(table.y, return_counts=True)[1].max()
    if varying < _LEAST_EVENTS:
        raise InputError(
            f"The outcome is the same in all but {varying} rows. Checking a model needs {_LEAST_EVENTS} that differ."
        )
