"""The interface that every model has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from noflite.arrays import Array, Matrix
from noflite.distributions import Law, difference
from noflite.errors import InputError
from noflite.observed import Observed, checked_covariates, column_names

Rule = tuple[str, Any]
"""What a setting must be, in words and as a test."""

COUNT: Rule = ("a whole number, at least 0", lambda value: isinstance(value, Integral) and int(value) >= 0)
SIZE: Rule = ("a whole number, at least 1", lambda value: isinstance(value, Integral) and int(value) >= 1)
WEIGHT: Rule = ("a number, at least 0", lambda value: isinstance(value, Real) and 0 <= float(value) < np.inf)
RATE: Rule = ("a number above 0", lambda value: isinstance(value, Real) and 0 < float(value) < np.inf)
SWITCH: Rule = ("true or false", lambda value: isinstance(value, bool | np.bool_))
TAIL: Rule = ("at least 0 and below 0.5", lambda value: isinstance(value, Real) and 0 <= float(value) < 0.5)


def one_of(*choices: str) -> Rule:
    return f"one of {', '.join(choices)}", lambda value: value in choices


class Estimator(BaseEstimator, ABC):
    """A scikit-learn estimator of the law of each row's outcomes and effect.

    A subclass stores its settings in `__init__`, and implements `_fit` and `_outcomes`. It overrides `_effect` if it
    couples the outcomes itself, and `_fit_many` if it can fit several tables faster than one by one.
    """

    rules: ClassVar[dict[str, Rule]] = {}
    random_state: int | np.random.RandomState | None = None

    @abstractmethod
    def _fit(self, table: Observed) -> None: ...

    @abstractmethod
    def _outcomes(self, x: Matrix) -> tuple[Law, Law]:
        """The laws of the control and the treated outcome."""

    def _effect(self, x: Matrix, rho: float | None) -> Law:
        control, treated = self._outcomes(x)
        return difference(treated, control, rho or 0.0)

    def fit(self, X: Any, y: ArrayLike, *, treatment: ArrayLike) -> Self:
        (error,) = self.fit_many([self], [Observed.checked(X, y, treatment)])
        if error:
            raise error
        return self

    @classmethod
    def fit_many(cls, estimators: Sequence[Self], tables: Sequence[Observed]) -> list[Exception | None]:
        """Fit each estimator to its table. A fit that fails gives its error here and leaves the others intact."""
        for estimator in estimators:
            estimator.check_settings()
            estimator.seed_ = int(check_random_state(estimator.random_state).randint(2**31 - 1))
            estimator.__dict__.pop("n_features_in_", None)  # unfitted until this fit succeeds
        errors = cls._fit_many(estimators, tables)
        for estimator, table, error in zip(estimators, tables, errors, strict=True):
            if error is None:
                estimator.n_features_in_, estimator.columns_ = table.x.shape[1], table.names
        return errors

    @classmethod
    def _fit_many(cls, estimators: Sequence[Self], tables: Sequence[Observed]) -> list[Exception | None]:
        errors: list[Exception | None] = []
        for estimator, table in zip(estimators, tables, strict=True):
            try:
                estimator._fit(table)
                errors.append(None)
            except Exception as error:
                errors.append(error)
        return errors

    def fits_at_once(self, table: Observed, count: int) -> int:
        """How many of `count` tables like this one are best given to one call of `fit_many`."""
        return 1

    def check_settings(self) -> None:
        for name, (words, holds) in self.rules.items():
            if not holds(getattr(self, name)):
                raise InputError(f"{type(self).__name__}'s {name} must be {words}, not {getattr(self, name)!r}.")

    def effect(self, X: Any) -> Array:
        """Each row's mean effect."""
        return self.effect_distribution(X).mean()

    def effect_distribution(self, X: Any, rho: float | None = None) -> Law:
        """Each row's law of Y(1) - Y(0).

        No data can tell how the two outcomes are coupled. `rho` couples them by a Gaussian copula; by default the
        model's own assumption holds, which for most models is independence.
        """
        return self._seeded(self._effect(self._covariates(X), rho), 2)

    def outcome_distribution(self, X: Any, treatment: int) -> Law:
        """Each row's law of the outcome under control (0) or treatment (1)."""
        if np.ndim(treatment) or treatment not in (0, 1):
            raise InputError(f"treatment must be 0 or 1, not {treatment!r}.")
        return self._seeded(self._outcomes(self._covariates(X))[int(treatment)], int(treatment))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _seeded(self, law: Law, stream: int) -> Law:
        return replace(law, rng=np.random.default_rng([self.seed_, stream]))

    def _covariates(self, x: Any) -> Matrix:
        """The covariates in the order of the fit. A data frame's columns are found by name."""
        check_is_fitted(self)
        names = column_names(x)
        if self.columns_ and names and names != self.columns_:
            if unclear := [name for name in self.columns_ if names.count(name) != 1 or self.columns_.count(name) != 1]:
                raise InputError(f"X must have exactly one column of each of these names: {', '.join(unclear)}.")
            x = x[[x.columns[names.index(name)] for name in self.columns_]]
        matrix = checked_covariates(x)
        if matrix.shape[1] != self.n_features_in_:
            raise InputError(f"X has {matrix.shape[1]} columns, but the model was fitted to {self.n_features_in_}.")
        return matrix

    seed_: int
    n_features_in_: int
    columns_: tuple[str, ...] | None
