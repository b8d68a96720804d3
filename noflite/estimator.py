"""The interface that every model has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from noflite.arrays import Array, Matrix
from noflite.data.arguments import read_arguments
from noflite.data.design import KEYWORDS, require_honoured, require_plausible
from noflite.data.ordering import arrange, arrange_covariates
from noflite.data.preparing import Columns, numbers_for_rows, prepare
from noflite.distributions import Distribution, average, difference
from noflite.distributions.copula import check_rho
from noflite.errors import InputError, Unsupported
from noflite.io import saving, schema
from noflite.nuisance.crossfitting import HeldOutPredictions, InGivenOrder
from noflite.nuisance.overlap import Overlap, TreatmentAssignment
from noflite.nuisance.r_loss import r_loss
from noflite.observed import Observed, representative_rows
from noflite.rules import PROBABILITY, Rule, require
from noflite.training.threads import one_thread

_POPULATION_ROWS = 50_000
_EFFECT_STREAM = 2  # each arm's draws come from the random stream of its own number
_FITTED_ATTRIBUTES = (
    "training_columns_",
    "n_features_in_",
    "feature_names_in_",
    "populations_",
    "_plug_in_populations",
    "held_out_",
    "assignment_",
    "overlap_",
)


class Estimator(BaseEstimator, ABC):
    """A scikit-learn estimator of the distribution of each row's potential outcomes and treatment effect.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns that it was fitted to.
    feature_names_in_ : ndarray of str
        Their names, if they had any.
    training_columns_ : Columns
        How those columns are encoded, and the labels of the arms.
    seed_ : int
        The seed that the fit drew from `random_state`.
    populations_ : tuple of Distribution or None
        The population's distributions under control and treatment, if the fit estimates them itself. A loaded
        model always has them, as it lacks the training rows to average over.
    held_out_ : HeldOutPredictions or None
        Its predictions for its own training rows, in their given order, if the fit cross-fits. They aren't saved.

    Notes
    -----
    To write a model, subclass this. Store each setting in ``__init__`` under its own name, and write two methods:

    ``_fit(self, table)``
        Learn from an `Observed`: ``table.x`` is numeric and may be sparse, ``table.t`` is True for the treated, and
        ``table.y`` is the outcome. The rows come shuffled, in an order that doesn't depend on the user's. Draw any
        random numbers from ``self.seed_``.
    ``_outcomes(self, x)``
        Give two `Distribution` objects, for the control and the treated outcome, each with one row for each row of
        the numeric covariates ``x``.

    Override ``_effect(self, x, rho)`` only if the model couples the two outcomes itself. If it knows the error
    of its mean effects, write ``_effect_interval(self, x, level)``, which gives the arrays ``(low, high)``. If it has
    its mean effects without a distribution, write ``_mean_effect(self, x)``. These class attributes describe a model to
    the rest of noflite:

    ``rules``
        What each setting may be.
    ``honours``
        Which of "sample_weight", "groups" and "propensity" `fit` accepts. They reach ``_fit`` as ``table.weight``,
        ``table.cluster`` and ``table.propensity``. The default is "groups", which only asks a model that holds rows
        out to keep each cluster whole.
    ``for_individuals``, ``for_populations``
        What it was made for, and so what benchmarks score it on.
    ``cross_fits``
        Whether ``_fit`` sets ``held_out_``, so that `assess` needs a single fit.
    ``single_threaded``
        Whether it runs on one thread a process, so that ``n_jobs`` alone says how many cores it takes.
    ``prediction_settings``
        The settings that change a fitted model's answers at once. The others wait for the next fit.
    """

    rules: ClassVar[dict[str, Rule]] = {}
    honours: ClassVar[frozenset[str]] = frozenset({"groups"})
    for_individuals: ClassVar[bool] = True
    for_populations: ClassVar[bool] = False
    cross_fits: ClassVar[bool] = False
    single_threaded: ClassVar[bool] = False
    prediction_settings: ClassVar[tuple[str, ...]] = ()

    # With scikit-learn's metadata routing on, a Pipeline or a search passes these on without being asked to.
    __metadata_request__fit: ClassVar[dict[str, bool]] = dict.fromkeys(["treatment", "control", *KEYWORDS], True)
    __metadata_request__score: ClassVar[dict[str, bool]] = dict.fromkeys(["treatment", *KEYWORDS], True)

    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None

    seed_: int
    training_columns_: Columns
    populations_: tuple[Distribution, ...] | None = None
    held_out_: HeldOutPredictions | None = None
    assignment_: TreatmentAssignment | None = None
    """The training covariates and arms. A loaded model lacks them, and has `overlap_` in their place."""
    overlap_: Overlap | None = None
    _plug_in_populations: tuple[Distribution, ...] | None = None

    @abstractmethod
    def _fit(self, table: Observed) -> None: ...

    @abstractmethod
    def _outcomes(self, x: Matrix) -> tuple[Distribution, Distribution]: ...

    def _effect(self, x: Matrix, rho: float | None) -> Distribution:
        control, treated = self._outcomes(x)
        return difference(treated, control, rho or 0.0)

    def _mean_effect(self, x: Matrix) -> Array:
        return self._effect(x, None).mean()

    def _effect_interval(self, x: Matrix, level: float) -> tuple[Array, Array] | None:
        return None

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        treatment: ArrayLike,
        control: object = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        propensity: ArrayLike | None = None,
    ) -> Self:
        """Learn the distribution of each potential outcome given the covariates.

        The covariates must precede the treatment and hold every confounder (unconfoundedness), and every kind of row
        must occur in both arms (overlap). The order of the rows doesn't matter.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (rows, columns)
            The covariates. They may hold numbers, truth values, dates, categories and gaps, and need no scaling.
        y : array-like of shape (rows,)
            The outcome that each row had: numbers, or truth values such as yes and no. It may have no gaps.
        treatment : array-like of shape (rows,)
            The arm that each row was in, as two labels: 0 and 1, false and true, no and yes, control and treated, or
            any two with `control`.
        control : label, optional
            Which label is the control, where the labels don't say.
        sample_weight : array-like of shape (rows,), optional
            Sampling weights: how much of the population each row stands for. Their scale means nothing, so they aren't
            counts of repeated rows. Rows of weight 0 are left out.
        groups : array-like of shape (rows,), optional
            The label of each row's cluster, such as its school or its patient. A cluster is held out whole. By
            default only exact copies of a row form a cluster.
        propensity : float or array-like of shape (rows,), optional
            The probability of treatment, strictly between 0 and 1, where the design fixes it, as in a trial.

        Returns
        -------
        Estimator
            This model, fitted.

        Raises
        ------
        InputError
            If the data can't be read, no effect can be learned from it, or the model can't honour one of the last
            three arguments. The message names the cause.

        Warns
        -----
        WildValueWarning
            If a few outcomes or covariates lie far beyond all the others. It gives their positions.

        Examples
        --------
        >>> import numpy as np
        >>> from noflite import AutoNoflite
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(300, 3))
        >>> arm = rng.choice(["placebo", "drug"], 300)
        >>> y = X[:, 0] + 2 * (arm == "drug") + rng.normal(size=300)
        >>> model = AutoNoflite(effort=0.1, random_state=0).fit(X, y, treatment=arm, control="placebo")
        >>> round(model.effect(X).mean())
        2
        """
        self.check_settings()
        with self._threads():
            table, columns = prepare(
                X, y, treatment, control, sample_weight=sample_weight, groups=groups, propensity=propensity
            )
        return self.fit_observed(table, columns)

    def fit_observed(self, table: Observed, columns: Columns | None = None) -> Self:
        """Fit to rows that are already numbers, as a benchmark's are.

        Parameters
        ----------
        table : Observed
        columns : Columns, optional
            How the rows were encoded, if new ones are to be encoded in the same way.

        Returns
        -------
        Estimator
            This model, fitted.
        """
        self.check_settings()
        table = self._start_fit(table)
        with self._training():
            self._fit(table)
        self._finish_fit(table, columns)
        return self

    def effect(self, X: Any) -> Array:
        """Predict each row's mean effect, the conditional average treatment effect (CATE) E[Y(1) - Y(0) | x].

        Parameters
        ----------
        X : data frame, array or sparse matrix
            With the columns that the model was fitted to.

        Returns
        -------
        ndarray of shape (rows,)
        """
        with self._threads():
            return self._mean_effect(self._encode(X)[0])

    def effect_interval(self, X: Any, level: float = 0.95) -> tuple[Array, Array]:
        """Say how well each row's mean effect (CATE) is known.

        This interval narrows as the study grows. One person's own effect varies far more, as `effect_distribution`
        shows.

        Parameters
        ----------
        X : data frame, array or sparse matrix
            With the columns that the model was fitted to.
        level : float, default=0.95
            The share of rows whose true mean effect it is meant to hold.

        Returns
        -------
        low, high : ndarray of shape (rows,)

        Raises
        ------
        Unsupported
            If the model doesn't estimate its own error.
        """
        require(PROBABILITY, "level", level)
        with self._threads():
            interval = self._effect_interval(self._encode(X)[0], level)
        if interval is None:
            raise Unsupported(f"{type(self).__name__} doesn't estimate the error of its means. AutoNoflite does.")
        return interval

    def predict(self, X: Any) -> Array:
        """Predict each row's mean effect. This is `effect`, under the name that scikit-learn's tools call."""
        return self.effect(X)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        *,
        treatment: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        propensity: ArrayLike | None = None,
    ) -> float:
        """Score the predicted mean effects by minus the R-loss (Nie and Wager, 2021). Higher is better.

        Parameters
        ----------
        X, y, treatment, sample_weight, groups, propensity
            As for `fit`, but of rows that the model never saw. Any model can be scored with the last three.

        Returns
        -------
        float
            Minus the mean of (y - m(x) - (t - e(x)) effect(x))², where the outcome's mean m and the propensity e are
            cross-fitted on these rows. It compares models on the same rows, and means nothing alone.

        Notes
        -----
        ``GridSearchCV`` passes `treatment` here only after ``sklearn.set_config(enable_metadata_routing=True)``.
        Each fold needs both arms, so shuffle a table that is sorted by arm.
        """
        check_is_fitted(self)
        if treatment is None:
            raise InputError(
                "score needs treatment=. For GridSearchCV or cross_validate to pass it on, first call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        given = read_arguments(X, y, treatment, sample_weight, groups, propensity)
        table = self.training_columns_.observe(given)
        return -float(np.average(r_loss(table, self.effect(given.x)), weights=table.weight))

    def effect_distribution(self, X: Any, rho: float | None = None) -> Distribution:
        """Predict the distribution of each row's individual treatment effect (ITE), Y(1) - Y(0).

        Parameters
        ----------
        X : data frame, array or sparse matrix
            With the columns that the model was fitted to.
        rho : float, optional
            The correlation, from -1 to 1, of a Gaussian copula that couples a row's two outcomes. No data can tell
            it. By default the model's own assumption holds, which for most models is independence.

        Returns
        -------
        Distribution
            One distribution a row.
        """
        with self._threads():
            return self._seeded(self._effect(self._encode(X)[0], rho), stream=_EFFECT_STREAM)

    def outcome_distribution(self, X: Any, treatment: object) -> Distribution:
        """Predict the distribution of each row's potential outcome in one arm.

        Parameters
        ----------
        X : data frame, array or sparse matrix
            With the columns that the model was fitted to.
        treatment : label, {"control", "treated"} or {0, 1}
            The arm. 0 is the control and 1 the treated, but either is refused if it is the other arm's label.

        Returns
        -------
        Distribution
            One distribution a row.
        """
        arm = self._arm(treatment)
        with self._threads():
            return self._seeded(self._outcomes(self._encode(X)[0])[arm], stream=arm)

    def interventional_distribution(self, treatment: object, X: Any = None) -> Distribution:
        """Estimate the distribution of the outcome if everyone were put in one arm.

        Parameters
        ----------
        treatment : label, {"control", "treated"} or {0, 1}
            The arm. 0 is the control and 1 the treated, but either is refused if it is the other arm's label.
        X : data frame, array or sparse matrix, optional
            The population, whose rows' distributions are averaged. By default it is the training rows, with
            their weights.

        Returns
        -------
        Distribution
            With a single row.
        """
        arm = self._arm(treatment)
        with self._threads():
            if X is None:
                distribution = self._populations()[arm]
            else:
                distribution = average(self._outcomes(arrange_covariates(self._encode(X)[0]))[arm])
        return self._seeded(distribution, stream=arm)

    def quantile_effect(self, level: ArrayLike) -> Array:
        """Estimate the quantile treatment effect: how far treating everyone moves the population's quantiles.

        It is no quantile of anyone's own effect.

        Parameters
        ----------
        level : float or array-like
            Between 0 and 1.

        Returns
        -------
        float or ndarray
            One value a level.
        """
        with self._threads():
            control, treated = (population.quantile(level)[0] for population in self._populations())
        return treated - control

    def recommend(
        self,
        X: Any,
        utility: Callable[[Array], ArrayLike] | None = None,
        cost: ArrayLike = 0.0,
        rho: float | None = None,
    ) -> Array:
        """Recommend treatment where E[utility(effect - cost)] exceeds utility(0).

        Parameters
        ----------
        X : data frame, array or sparse matrix
            With the columns that the model was fitted to.
        utility : callable, optional
            Applied to arrays, element by element. By default it is the identity, so only the mean effect counts.
        cost : float or array-like of shape (rows,), default=0
            Of treating, in the outcome's units.
        rho : float, optional
            As for `effect_distribution`.

        Returns
        -------
        ndarray of int
            1 where treatment is recommended, and else 0.
        """
        if utility is None:
            check_rho(rho or 0.0)
            means = self.effect(X)
            return (means > numbers_for_rows(cost, "cost", X, len(means))).astype(int)
        effect = self.effect_distribution(X, rho)
        costs = numbers_for_rows(cost, "cost", X, len(effect))[:, np.newaxis]
        with self._threads():
            untreated = np.asarray(utility(np.zeros((len(effect), 1))))[:, 0]
            return (effect.expected_utility(lambda values: utility(values - costs)) > untreated).astype(int)

    def outside_overlap(self, X: Any) -> Array:
        """Tell which rows the training data can't speak for.

        Parameters
        ----------
        X : data frame, array or sparse matrix
            With the columns that the model was fitted to.

        Returns
        -------
        ndarray of bool
            True for a row with an extreme propensity, with values unlike any training row's, or with a level or a gap
            that training never had.
        """
        x, unfamiliar = self._encode(X)
        with self._threads():
            return unfamiliar | self._overlap().outside(x)

    def summary(self, X: Any, rho: float | None = None, cost: ArrayLike = 0.0) -> pd.DataFrame:
        """Give the usual answers for each row, as `noflite predict` writes them.

        Parameters
        ----------
        X : data frame, array or sparse matrix
            With the columns that the model was fitted to.
        rho : float, optional
            As for `effect_distribution`.
        cost : float or array-like of shape (rows,), default=0
            Of treating, in the outcome's units.

        Returns
        -------
        pandas.DataFrame
            The effect's ``mean``, ``sd``, ``q05``, ``q50`` and ``q95``; ``p_positive`` with its bounds
            ``p_positive_low`` and ``p_positive_high``; ``recommended``; and ``outside_overlap``. A model that has an
            `effect_interval` adds its ends at 95%, as ``mean_low`` and ``mean_high``.
        """
        x, unfamiliar = self._encode(X)
        with self._threads():
            effect = self._effect(x, rho)
            answers = {"mean": effect.mean(), "sd": effect.std()}
            answers["q05"], answers["q50"], answers["q95"] = effect.quantile([0.05, 0.5, 0.95]).T
            chance, low, high = effect.prob_positive_and_bounds()
            answers |= {"p_positive": chance, "p_positive_low": low, "p_positive_high": high}
            answers["recommended"] = (answers["mean"] > numbers_for_rows(cost, "cost", X, len(effect))).astype(int)
            answers["outside_overlap"] = (unfamiliar | self._overlap().outside(x)).astype(int)
            if (interval := self._effect_interval(x, 0.95)) is not None:
                answers["mean_low"], answers["mean_high"] = interval
        return pd.DataFrame(answers, index=X.index if isinstance(X, pd.DataFrame) else None)

    def save(self, path: str | Path) -> None:
        """Write the model and its preprocessing to one file, for `noflite.load`. The file holds no training rows.

        Parameters
        ----------
        path : str or Path

        Raises
        ------
        Unsupported
            If this kind of model can't be saved.
        """
        check_is_fitted(self)
        schema.tag_of(self)  # refuses a model that the schema lacks
        # What is otherwise worked out from the training rows on demand must be worked out now.
        complete = copy(self)
        if self.assignment_ is not None:
            complete.overlap_ = self._overlap()
            complete.populations_ = self._populations()
        saving.save(complete, path)

    def set_params(self, **params: Any) -> Self:
        """Change settings.

        Parameters
        ----------
        **params
            New values, by the names that the constructor takes.

        Returns
        -------
        Estimator
            This model. If it is fitted, only its ``prediction_settings`` take effect before the next fit.
        """
        before = [getattr(self, name) for name in self.prediction_settings]
        super().set_params(**params)
        for name in ("_plug_in_populations", "held_out_"):
            self.__dict__.pop(name, None)
        changed = before != [getattr(self, name) for name in self.prediction_settings]
        if changed and self.assignment_ is None:  # a loaded model has the averages, but not the rows to remake them
            self.__dict__.pop("populations_", None)
        return self

    def check_settings(self) -> None:
        """Raise an `InputError` that names the first setting that breaks its rule."""
        for name, rule in self.rules.items():
            require(rule, f"{type(self).__name__}'s {name}", getattr(self, name))

    def check_design(self, table: Observed) -> None:
        """Raise an `InputError` if a table has weights, clusters or a propensity that this model can't honour."""
        require_honoured(table, self.honours, type(self).__name__)

    def is_fitted_to(self, table: Observed) -> bool:
        """Tell whether the last fit was to exactly this arranged table, with its weights, clusters and propensity."""
        return self.assignment_ is not None and self.assignment_.is_of(table)

    def draw_seed(self) -> int:
        """Draw a seed from `random_state`. An integer gives the same seed each time."""
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    @cached_property
    def n_features_in_(self) -> int:
        """The number of columns that the model was fitted to."""
        return self.training_columns_.encoder.width

    @cached_property
    def feature_names_in_(self) -> Array:
        """The names of the columns that the model was fitted to, if they had any."""
        if not self.training_columns_.encoder.named:
            raise AttributeError("The columns that this model was fitted to have no names.")
        return np.array([column.name for column in self.training_columns_.encoder.columns], object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "training_columns_")

    def _start_fit(self, table: Observed) -> Observed:
        """Forget the last fit, and give the table as models see it. The model is unfitted until `_finish_fit`."""
        for name in _FITTED_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.seed_ = self.draw_seed()
        Observed.checked(table.x, table.y, table.t)
        self.check_design(table)
        table.require_clusters(2, "any model")
        arranged, self._given_positions = arrange(table)
        require_plausible(arranged)
        self.assignment_ = TreatmentAssignment(arranged)
        return arranged

    def _finish_fit(self, table: Observed, columns: Columns | None = None) -> None:
        """Complete a fit to the table that `_start_fit` gave."""
        if self.held_out_ is not None:
            self.held_out_ = InGivenOrder(self.held_out_, np.argsort(self._given_positions))
        del self._given_positions
        self._population_rows = representative_rows(len(table), table.weight, _POPULATION_ROWS)
        self.training_columns_ = columns or Columns.numeric(table.x.shape[1])

    @classmethod
    def _threads(cls) -> AbstractContextManager[None]:
        return one_thread() if cls.single_threaded else nullcontext()

    @classmethod
    @contextmanager
    def _training(cls) -> Iterator[None]:
        """Training needs gradients and full precision, whatever mode the caller is in."""
        with cls._threads(), torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            yield

    def _encode(self, x: Any) -> tuple[Matrix, Array]:
        check_is_fitted(self)
        return self.training_columns_.encoder.encode(x)

    def _arm(self, treatment: object) -> int:
        check_is_fitted(self)
        return self.training_columns_.arms.number_of(treatment)

    def _overlap(self) -> Overlap:
        if self.assignment_ is not None:
            return self.assignment_.overlap
        if self.overlap_ is None:
            raise Unsupported("This model was saved without what it needs to judge the overlap. Fit it again.")
        return self.overlap_

    def _populations(self) -> tuple[Distribution, ...]:
        """Give the fit's own estimates, or else the plug-in ones, which average the training rows' distributions."""
        check_is_fitted(self)
        if self.populations_ is not None:
            return self.populations_
        if self.assignment_ is None:
            raise Unsupported(
                "This model was saved without its population's distributions for these settings. Give those rows as X."
            )
        if self._plug_in_populations is None:
            with self._threads():
                outcomes = self._outcomes(self.assignment_.x[self._population_rows])
                self._plug_in_populations = tuple(map(average, outcomes))
        return self._plug_in_populations

    def _seeded(self, distribution: Distribution, stream: int) -> Distribution:
        return replace(distribution, rng=np.random.default_rng([self.seed_, stream]))
