"""The estimators that the stacked trainer fits."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.errors import Diverged
from noflite.estimator import Estimator, recording_error
from noflite.observed import Observed
from noflite.parallel import cores
from noflite.rules import N_JOBS, RATE, SIZE, SWITCH, Rule
from noflite.scaling import Scaling
from noflite.training.batches import covariate_tables
from noflite.training.inference import Network, evaluate
from noflite.training.learner import Learner, Member
from noflite.training.stack import Weights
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
    def _learner(self, table: Observed) -> Learner: ...

    @abstractmethod
    def _settings(self, table: Observed, scaling: Scaling) -> dict[str, Array | float]:
        """The numbers that the losses and optimizers read, given the scaled table."""

    def _scaling(self, table: Observed) -> Scaling:
        return Scaling.of(table, x=self.standardize, y=True)

    def _tables(self, table: Observed) -> dict[str, Array]:
        return {**covariate_tables(table.x), "t": table.t, "y": table.y}

    def _fit(self, table: Observed) -> None:
        if error := self._fit_many([self], [table])[0]:
            raise error

    @classmethod
    def _fit_many(cls, estimators: Sequence[Self], tables: Sequence[Observed]) -> list[Exception | None]:
        errors: list[Exception | None] = [None] * len(estimators)
        members = {}
        for index, (estimator, table) in enumerate(zip(estimators, tables, strict=True)):
            with recording_error(errors, index):
                estimator.scaling_ = estimator._scaling(table)
                members[index] = estimator._member(table, estimator.scaling_, estimator.seed_)
        for index, weights in cls._train(estimators, members, errors).items():
            estimator, member = estimators[index], members[index]
            estimator.learner_, estimator.settings_, estimator.weights_ = member.learner, member.settings, weights
        return errors

    @classmethod
    def _train(
        cls, estimators: Sequence[Self], members: Mapping[int, Member], errors: list[Exception | None]
    ) -> dict[int, Weights]:
        """Train members, keyed by their estimators' places. One that diverges goes into `errors` and has no weights."""
        n_jobs = min((cores(estimators[index].n_jobs) for index in members), default=1)
        results = train(list(members.values()), [estimators[index].curves_ for index in members], n_jobs)
        trained = {}
        for index, result in zip(members, results, strict=True):
            if isinstance(result, Diverged):
                errors[index] = result
            else:
                trained[index] = result
        return trained

    def fits_at_once(self, table: Observed, count: int) -> int:
        return stack_size(self._member(table, self._scaling(table), 0), count, self.n_jobs)

    def _member(self, table: Observed, scaling: Scaling, seed: int) -> Member:
        scaled = scaling.table(table.controls_first())
        return Member(
            learner=self._learner(table),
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

    def _predict(self, network: Network, x: Matrix, rows: int = 1024, dtype: type = np.float64) -> Array:
        return evaluate(network, self.weights_, x, self.scaling_.covariates, rows, dtype)

    scaling_: Scaling
    weights_: dict[str, Array]
    settings_: Mapping[str, Array | float]
    learner_: Any
