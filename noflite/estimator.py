"""The interface that every model has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from noflite import saving
from noflite.arrays import Array, Matrix
from noflite.distributions import Law, average, difference
from noflite.errors import InputError, Unsupported
from noflite.inputs.arms import Arms
from noflite.inputs.encoding import Encoder
from noflite.inputs.preparing import prepare
from noflite.observed import Observed
from noflite.overlap import Overlap
from noflite.rules import Rule, require
from noflite.threads import one_thread

_POPULATION_ROWS = 50_000


class Estimator(BaseEstimator, ABC):
    """A scikit-learn estimator of the law of each row's outcomes and effect.

    A subclass stores its settings in `__init__`, and implements `_fit` and `_outcomes`. It overrides `_effect` if it
    couples the outcomes itself, and `_fit_many` if it can fit several tables faster than one by one. Its fit sets
    `populations_` if it has a better law for the population than the average of its rows' laws.
    """

    rules: ClassVar[dict[str, Rule]] = {}
    for_individuals: ClassVar[bool] = True
    for_populations: ClassVar[bool] = False
    """What it was made for, and so what benchmarks score it on by default."""
    single_threaded: ClassVar[bool] = False
    """Whether it fits and predicts on one thread a process, so that `n_jobs` alone says how many cores it takes."""
    prediction_settings: ClassVar[tuple[str, ...]] = ()
    """The settings that change a fitted model's distributions at once. The others wait for the next fit."""
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None

    @abstractmethod
    def _fit(self, table: Observed) -> None: ...

    @abstractmethod
    def _outcomes(self, x: Matrix) -> tuple[Law, Law]:
        """The laws of the control and the treated outcome."""

    def _effect(self, x: Matrix, rho: float | None) -> Law:
        control, treated = self._outcomes(x)
        return difference(treated, control, rho or 0.0)

    def fit(self, X: Any, y: ArrayLike, *, treatment: ArrayLike, control: object = None) -> Self:
        """`control` names the control's label, where the labels don't say which it is."""
        self.check_settings()
        with self._threads():
            table, encoder, arms = prepare(X, y, treatment, control)
            if error := self.fit_many([self], [table])[0]:
                raise error
            self.encoder_, self.arms_, self.overlap_ = encoder, arms, Overlap.fit(table)
        self.n_features_in_, self.rows_ = encoder.width, copy(self.rows_)  # the caller may yet change X
        return self

    @classmethod
    def fit_many(cls, estimators: Sequence[Self], tables: Sequence[Observed]) -> list[Exception | None]:
        """Fit each estimator to its own table.

        Parameters
        ----------
        estimators : sequence of Estimator
            Of this class. Their settings may differ.
        tables : sequence of Observed
            One for each estimator.

        Returns
        -------
        list of Exception or None
            The error of each fit that failed. Such an estimator is left unfitted, and the others are unaffected.
        """
        errors: list[Exception | None] = [None] * len(estimators)
        for index, (estimator, table) in enumerate(zip(estimators, tables, strict=True)):
            estimator.check_settings()
            estimator._start_fit()
            with recording_error(errors, index):
                Observed.checked(table.x, table.y, table.t)
        usable = [index for index, error in enumerate(errors) if error is None]
        if not usable:
            return errors
        # Training needs gradients and full precision, whatever mode the caller is in.
        with cls._threads(), torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            found = cls._fit_many([estimators[index] for index in usable], [tables[index] for index in usable])
        for index, error in zip(usable, found, strict=True):
            errors[index] = error
        for estimator, table, error in zip(estimators, tables, errors, strict=True):
            if error is None:
                estimator.n_features_in_ = table.x.shape[1]
                estimator.encoder_, estimator.overlap_ = Encoder(table.x.shape[1], (), False), None
                estimator.rows_ = table.sample(_POPULATION_ROWS).x
        return errors

    @classmethod
    def _fit_many(cls, estimators: Sequence[Self], tables: Sequence[Observed]) -> list[Exception | None]:
        errors: list[Exception | None] = [None] * len(estimators)
        for index, (estimator, table) in enumerate(zip(estimators, tables, strict=True)):
            with recording_error(errors, index):
                estimator._fit(table)
        return errors

    def _start_fit(self) -> None:
        """Forget the last fit's answers. The model is unfitted until this fit succeeds."""
        for name in ("n_features_in_", "arms_", "_row_averages"):
            self.__dict__.pop(name, None)
        self.seed_ = self.draw_seed()
        self.populations_ = None
        self.curves_ = []

    @classmethod
    def _threads(cls) -> AbstractContextManager[None]:
        return one_thread() if cls.single_threaded else nullcontext()

    def set_params(self, **params: Any) -> Self:
        """Change settings, and forget the population distributions that were averaged under the old ones.

        Parameters
        ----------
        **params
            New values, by the names that the constructor takes.

        Returns
        -------
        Estimator
            This model. If it is fitted, only its `prediction_settings` take effect before the next fit.
        """
        before = [getattr(self, name) for name in self.prediction_settings]
        super().set_params(**params)
        self.__dict__.pop("_row_averages", None)
        changed = before != [getattr(self, name) for name in self.prediction_settings]
        if changed and self.rows_ is None:  # a loaded model has the averages, but not the rows to remake them
            self.populations_ = None
        return self

    def fits_at_once(self, table: Observed, count: int) -> int:
        """How many of `count` tables like this one are best given to one call of `fit_many`."""
        return 1

    def draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def check_settings(self) -> None:
        for name, rule in self.rules.items():
            require(rule, f"{type(self).__name__}'s {name}", getattr(self, name))

    def effect(self, X: Any) -> Array:
        """Each row's mean effect."""
        with self._threads():
            return self.effect_distribution(X).mean()

    def effect_distribution(self, X: Any, rho: float | None = None) -> Law:
        """Each row's law of Y(1) - Y(0).

        No data can tell how the two outcomes are coupled. `rho` couples them by a Gaussian copula; by default the
        model's own assumption holds, which for most models is independence.
        """
        with self._threads():
            return self._seeded(self._effect(self._covariates(X), rho), 2)

    def outcome_distribution(self, X: Any, treatment: int) -> Law:
        """Each row's law of the outcome under control (0) or treatment (1)."""
        arm = _arm(treatment)
        with self._threads():
            return self._seeded(self._outcomes(self._covariates(X))[arm], arm)

    def interventional_distribution(self, treatment: int, X: Any = None) -> Law:
        """One law: that of the outcome if everyone got control (0) or treatment (1).

        Everyone is the training rows. With X, it is the average of those rows' laws.
        """
        arm = _arm(treatment)
        with self._threads():
            law = self._populations()[arm] if X is None else average(self.outcome_distribution(X, arm))
        return self._seeded(law, arm)

    def quantile_effect(self, level: ArrayLike) -> Array:
        """How far treating everyone moves the population's quantiles. It is no quantile of anyone's own effect."""
        with self._threads():
            control, treated = (self.interventional_distribution(arm).quantile(level)[0] for arm in (0, 1))
        return treated - control

    def recommend(
        self,
        X: Any,
        utility: Callable[[Array], ArrayLike] | None = None,
        cost: ArrayLike = 0.0,
        rho: float | None = None,
    ) -> Array:
        """1 where E[utility(effect - cost)] exceeds utility(0), else 0. By default the utility is the effect itself."""
        law, costs = self.effect_distribution(X, rho), np.reshape(cost, (-1, 1))
        with self._threads():
            if utility is None:
                return (law.mean() > costs[:, 0]).astype(int)
            untreated = np.asarray(utility(np.zeros((len(law), 1))))[:, 0]
            return (law.expected_utility(lambda effect: utility(effect - costs)) > untreated).astype(int)

    def outside_overlap(self, X: Any) -> Array:
        """True for rows that the training data can't speak for: unlike one arm, or unlike all of it."""
        check_is_fitted(self)
        with self._threads():
            return self._outside(*self.encoder_.encode(X))

    def summary(self, X: Any, rho: float | None = None, cost: float = 0.0) -> pd.DataFrame:
        """The usual answers for each row, as `noflite predict` writes them."""
        check_is_fitted(self)
        x, novel = self.encoder_.encode(X)
        with self._threads():
            law = self._effect(x, rho)
            answers = {"mean": law.mean(), "sd": law.std()}
            answers |= zip(("q05", "q50", "q95"), law.quantile([0.05, 0.5, 0.95]).T, strict=True)
            chances = law.prob_positive_and_bounds()
            answers |= zip(("p_positive", "p_positive_low", "p_positive_high"), chances, strict=True)
            answers |= {"recommended": 1 * (answers["mean"] > cost), "outside_overlap": 1 * self._outside(x, novel)}
        return pd.DataFrame(answers, index=X.index if isinstance(X, pd.DataFrame) else None)

    def save(self, path: str | Path) -> None:
        """Write the model and its preprocessing, for `noflite.load`."""
        check_is_fitted(self)
        saving.check_savable(self)
        without_rows = copy(self)
        without_rows.__dict__.pop("_row_averages", None)
        without_rows.rows_, without_rows.curves_ = None, []
        without_rows.populations_ = self.populations_ if self.rows_ is None else self._populations()
        saving.save(without_rows, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _outside(self, x: Matrix, novel: Array) -> Array:
        if self.overlap_ is None:
            raise Unsupported("The overlap is measured by `fit`, but not by `fit_many`.")
        return novel | self.overlap_.outside(x)

    def _populations(self) -> tuple[Law, ...]:
        """The laws of the control and the treated outcome over the training rows."""
        check_is_fitted(self)
        if self.populations_ is not None:
            return self.populations_
        if self.rows_ is None:
            raise Unsupported(
                "This model was saved without its population's distributions for these settings. Give those rows as X."
            )
        if self._row_averages is None:
            with self._threads():
                self._row_averages = tuple(map(average, self._outcomes(self.rows_)))
        return self._row_averages

    def _seeded(self, law: Law, stream: int) -> Law:
        return replace(law, rng=np.random.default_rng([self.seed_, stream]))

    def _covariates(self, x: Any) -> Matrix:
        check_is_fitted(self)
        return self.encoder_.encode(x)[0]

    seed_: int
    n_features_in_: int
    encoder_: Encoder
    arms_: Arms
    overlap_: Overlap | None
    curves_: list[Any]
    """The losses of its networks, as they trained."""
    id_column_: str | None = None
    rows_: Matrix | None = None
    populations_: tuple[Law, ...] | None = None
    _row_averages: tuple[Law, ...] | None = None
    """What stands in for `populations_` if the fit sets none, kept once it has been asked for."""


@contextmanager
def recording_error(errors: list[Exception | None], index: int) -> Iterator[None]:
    """Record an error in one of several fits instead of raising it, so that the others go on.

    Parameters
    ----------
    errors : list of Exception or None
        One entry for each fit.
    index : int
        The place of this fit's entry.
    """
    try:
        yield
    except Exception as error:
        errors[index] = error


def _arm(treatment: int) -> int:
    if np.ndim(treatment) or treatment not in (0, 1):
        raise InputError(f"treatment must be 0 or 1, not {treatment!r}.")
    return int(treatment)
