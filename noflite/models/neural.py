"""The estimators that the stacked trainer fits."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.data.scaling import Scaling
from noflite.errors import Diverged
from noflite.estimator import Estimator
from noflite.observed import Observed
from noflite.rules import N_JOBS, RATE, SIZE, SWITCH, Rule
from noflite.training.batches import covariate_tables
from noflite.training.inference import ROWS_AT_ONCE, Forward, evaluate
from noflite.training.network import Member, Network
from noflite.training.parallel import cores
from noflite.training.stack import LossCurve, Weights
from noflite.training.trainer import resolve_device, stack_size, train


class NeuralEstimator(Estimator):
    """An estimator that is one `Network`. Many of them can be fitted together, in shared stacks.

    Attributes
    ----------
    scaling_ : Scaling
        How the covariates and the outcome were standardised for training.
    network_ : Network
        The structure that was trained.
    settings_ : mapping of str to float or ndarray
        The numbers that its losses and optimizers read.
    weights_ : dict of str to ndarray
        The trained weights, by name.
    curves_ : list of LossCurve
        The course of each training loss. They aren't saved.

    Notes
    -----
    To write a neural model, write its `Network` and subclass this, as ``baselines/ccn.py`` does. It must have the
    settings `lr`, `batch_size`, `steps`, `standardize`, `compile` and `device`, and usually has `n_jobs` and
    `random_state`. ``_fit`` is already written. Write these three methods:

    ``_network(self, table)``
        Give the `Network` for an `Observed` table.
    ``_settings(self, table, scaling)``
        Give the numbers that the network's losses and optimizers read, by name. The table is already standardised, by
        this `Scaling`. The learning rate "lr" and the arms' "shares" are added for you.
    ``_outcomes(self, x)``
        Give the two arms' distributions, as for any `Estimator`. ``self._predict(function, x)`` standardises ``x`` and
        runs a function of the trained weights on it. Use ``self.scaling_`` to return to the outcome's own units.

    Override these only if their defaults don't suit:

    ``_scaling(self, table)``
        Give the `Scaling`. By default the outcome is standardised, and with `standardize` so are the covariates.
    ``_tables(self, table)``
        Give the arrays that batches are drawn from, given the standardised table with its control rows first. By
        default they are the covariates, "t" and "y".
    ``_fit_many(cls, estimators, tables, cache)``
        Extend this class method to add a second stage, as `INFs` does.
    ``shares_members``
        Set this class attribute if other models train the very same network, so that a benchmark trains it once.
    """

    rules: ClassVar[dict[str, Rule]] = {
        "lr": RATE,
        "batch_size": SIZE,
        "steps": SIZE,
        "compile": SWITCH,
        "standardize": SWITCH,
        "n_jobs": N_JOBS,
    }
    single_threaded = True
    shares_members: ClassVar[bool] = False

    lr: float
    batch_size: int
    steps: int
    device: str
    compile: bool
    standardize: bool

    scaling_: Scaling
    network_: Any
    settings_: Mapping[str, Array | float]
    weights_: Weights
    curves_: list[LossCurve]

    @abstractmethod
    def _network(self, table: Observed) -> Network:
        """Give the network to train on this table."""

    @abstractmethod
    def _settings(self, table: Observed, scaling: Scaling) -> dict[str, Array | float]:
        """Give the numbers that the losses and optimizers read. The table is already standardised by `scaling`."""

    def _scaling(self, table: Observed) -> Scaling:
        return Scaling.of(table, x=self.standardize, y=True)

    def _tables(self, table: Observed) -> dict[str, Array]:
        return {**covariate_tables(table.x), "t": table.t, "y": table.y}

    @classmethod
    def fit_stacked(
        cls, estimators: Sequence[Self], tables: Sequence[Observed], cache: Path | None
    ) -> list[Exception | None]:
        """Fit each estimator to its own table, with their networks in shared stacks. `batch.fit_many` calls this.

        Parameters
        ----------
        estimators : sequence of NeuralEstimator
            Of this class, with valid settings.
        tables : sequence of Observed
            One for each estimator.
        cache : Path or None
            A folder for the networks that several models train alike.

        Returns
        -------
        list of Exception or None
            The error of each fit that failed.
        """
        errors: list[Exception | None] = [None] * len(estimators)
        arranged = {}
        for index, (estimator, table) in enumerate(zip(estimators, tables, strict=True)):
            with recording_error(errors, index):
                arranged[index] = estimator._start_fit(table)
        with cls._training():
            found = cls._fit_many([estimators[index] for index in arranged], list(arranged.values()), cache)
        for index, error in zip(arranged, found, strict=True):
            errors[index] = error
            if error is None:
                estimators[index]._finish_fit(arranged[index])
        return errors

    def stack_size(self, table: Observed, count: int) -> int:
        """Choose how many of `count` tables like this one to train as one stack."""
        member = self._member(table, self._scaling(table), seed=0)
        return stack_size(member, count, self.n_jobs)

    def _fit(self, table: Observed) -> None:
        (error,) = self._fit_many([self], [table], cache=None)
        if error is not None:
            raise error

    @classmethod
    def _fit_many(
        cls, estimators: Sequence[Self], tables: Sequence[Observed], cache: Path | None
    ) -> list[Exception | None]:
        """Do the work of `_fit` for several estimators at once, and give each one's error instead of raising it."""
        errors: list[Exception | None] = [None] * len(estimators)
        members = {}
        for index, (estimator, table) in enumerate(zip(estimators, tables, strict=True)):
            estimator.curves_ = []
            with recording_error(errors, index):
                estimator.scaling_ = estimator._scaling(table)
                members[index] = estimator._member(table, estimator.scaling_, estimator.seed_)
        for index, weights in cls._train(estimators, members, errors, cache).items():
            estimator = estimators[index]
            estimator.network_ = members[index].network
            estimator.settings_ = members[index].settings
            estimator.weights_ = weights
        return errors

    @classmethod
    def _train(
        cls,
        estimators: Sequence[Self],
        members: Mapping[int, Member],
        errors: list[Exception | None],
        cache: Path | None = None,
    ) -> dict[int, Weights]:
        """Train members, keyed by their estimators' indices. One that diverges gets no weights, but an error."""
        n_jobs = min((cores(estimators[index].n_jobs) for index in members), default=1)
        curves = [estimators[index].curves_ for index in members]
        results = train(list(members.values()), curves, n_jobs, cache)
        trained = {}
        for index, result in zip(members, results, strict=True):
            if isinstance(result, Diverged):
                errors[index] = result
            else:
                trained[index] = result
        return trained

    def _member(self, table: Observed, scaling: Scaling, seed: int) -> Member:
        """Describe this estimator's training on a table to the trainer."""
        scaled = scaling.table(table.controls_first())
        shares = np.array(table.arm_sizes) / len(table)
        return Member(
            network=self._network(table),
            steps=self.steps,
            seed=seed,
            arm_sizes=table.arm_sizes,
            tables=self._tables(scaled),
            settings={"lr": self.lr, "shares": shares, **self._settings(scaled, scaling)},
            device=resolve_device(self.device),
            compile=self.compile,
            shared=self.shares_members,
        )

    def _predict(self, network: Forward, x: Matrix, rows: int = ROWS_AT_ONCE, dtype: type = np.float64) -> Array:
        """Standardise covariates and run a function of the trained weights on them, as `evaluate` describes."""
        return evaluate(network, self.weights_, x, self.scaling_.covariates, rows, dtype)


@contextmanager
def recording_error(errors: list[Exception | None], index: int) -> Iterator[None]:
    """Record an error in one of several fits instead of raising it, so that the others go on.

    Parameters
    ----------
    errors : list of Exception or None
        One entry for each fit.
    index : int
        The index of this fit's entry.
    """
    try:
        yield
    except Exception as error:
        errors[index] = error
