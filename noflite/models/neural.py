"""The estimators that the stacked trainer fits."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.data.observed import Observed
from noflite.data.scaling import Scaling
from noflite.errors import Diverged
from noflite.estimator import Estimator
from noflite.rules import N_JOBS, RATE, SIZE, SWITCH, Rule
from noflite.training.batches import covariate_tables
from noflite.training.inference import Forward, evaluate
from noflite.training.network import Member, Network
from noflite.training.parallel import cores
from noflite.training.stack import LossCurve, Weights
from noflite.training.trainer import resolve_device, stack_size, train


class NeuralEstimator(Estimator):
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

    @abstractmethod
    def _network(self, table: Observed) -> Network: ...

    @abstractmethod
    def _settings(self, table: Observed, scaling: Scaling) -> dict[str, Array | float]:
        """The numbers that the losses and optimizers read, given the scaled table."""

    def _scaling(self, table: Observed) -> Scaling:
        return Scaling.of(table, x=self.standardize, y=True)

    def _tables(self, table: Observed) -> dict[str, Array]:
        return {**covariate_tables(table.x), "t": table.t, "y": table.y}

    def _fit(self, table: Observed) -> None:
        if error := self._fit_many([self], [table], None)[0]:
            raise error

    @classmethod
    def fit_stacked(
        cls, estimators: Sequence[Self], tables: Sequence[Observed], cache: Path | None
    ) -> list[Exception | None]:
        """Fit each estimator to its own table, with their networks in shared stacks. `batch.fit_many` calls this."""
        errors: list[Exception | None] = [None] * len(estimators)
        for index, (estimator, table) in enumerate(zip(estimators, tables, strict=True)):
            with recording_error(errors, index):
                estimator._start_fit(table)
        usable = [index for index, error in enumerate(errors) if error is None]
        with cls._training():
            found = cls._fit_many([estimators[index] for index in usable], [tables[index] for index in usable], cache)
        for index, error in zip(usable, found, strict=True):
            errors[index] = error
            if error is None:
                estimators[index]._finish_fit(tables[index])
        return errors

    @classmethod
    def _fit_many(
        cls, estimators: Sequence[Self], tables: Sequence[Observed], cache: Path | None
    ) -> list[Exception | None]:
        errors: list[Exception | None] = [None] * len(estimators)
        members = {}
        for index, (estimator, table) in enumerate(zip(estimators, tables, strict=True)):
            estimator.curves_ = []
            with recording_error(errors, index):
                estimator.scaling_ = estimator._scaling(table)
                members[index] = estimator._member(table, estimator.scaling_, estimator.seed_)
        for index, weights in cls._train(estimators, members, errors, cache).items():
            estimator, member = estimators[index], members[index]
            estimator.network_, estimator.settings_, estimator.weights_ = member.network, member.settings, weights
        return errors

    @classmethod
    def _train(
        cls,
        estimators: Sequence[Self],
        members: Mapping[int, Member],
        errors: list[Exception | None],
        cache: Path | None = None,
    ) -> dict[int, Weights]:
        """Train members, keyed by their estimators' places. One that diverges goes into `errors` and has no weights."""
        n_jobs = min((cores(estimators[index].n_jobs) for index in members), default=1)
        results = train(list(members.values()), [estimators[index].curves_ for index in members], n_jobs, cache)
        trained = {}
        for index, result in zip(members, results, strict=True):
            if isinstance(result, Diverged):
                errors[index] = result
            else:
                trained[index] = result
        return trained

    def stack_size(self, table: Observed, count: int) -> int:
        """Choose how many of `count` tables like this one to train as one stack."""
        return stack_size(self._member(table, self._scaling(table), 0), count, self.n_jobs)

    def _member(self, table: Observed, scaling: Scaling, seed: int) -> Member:
        scaled = scaling.table(table.controls_first())
        return Member(
            network=self._network(table),
            steps=self.steps,
            seed=seed,
            arm_sizes=table.arm_sizes,
            tables=self._tables(scaled),
            settings={
                "lr": self.lr,
                "shares": np.array(table.arm_sizes) / len(table),
                **self._settings(scaled, scaling),
            },
            device=resolve_device(self.device),
            compile=self.compile,
            shared=self.shares_members,
        )

    def _predict(self, network: Forward, x: Matrix, rows: int = 1024, dtype: type = np.float64) -> Array:
        return evaluate(network, self.weights_, x, self.scaling_.covariates, rows, dtype)

    scaling_: Scaling
    weights_: dict[str, Array]
    settings_: Mapping[str, Array | float]
    network_: Any
    curves_: list[LossCurve]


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
