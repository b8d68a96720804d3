"""The estimators that the stacked trainer fits."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.errors import Diverged
from noflite.estimator import Estimator
from noflite.observed import Observed
from noflite.rules import RATE, SIZE, SWITCH, Rule
from noflite.scaling import Scaling
from noflite.training.batches import covariate_tables
from noflite.training.inference import Network, evaluate
from noflite.training.learner import Learner, Member
from noflite.training.trainer import resolve_device, stack_size, train


class NeuralEstimator(Estimator):
    rules: ClassVar[dict[str, Rule]] = {
        "lr": RATE,
        "batch_size": SIZE,
        "steps": SIZE,
        "compile": SWITCH,
        "standardize": SWITCH,
    }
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
        members = []
        for estimator, table in zip(estimators, tables, strict=True):
            estimator.scaling_ = estimator._scaling(table)
            members.append(estimator._member(table, estimator.scaling_, estimator.seed_))
        errors: list[Exception | None] = []
        trained = train(members, [estimator.curves_ for estimator in estimators])
        for estimator, member, result in zip(estimators, members, trained, strict=True):
            errors.append(result if isinstance(result, Diverged) else None)
            if not isinstance(result, Diverged):
                estimator.learner_, estimator.settings_, estimator.weights_ = member.learner, member.settings, result
        return errors

    def fits_at_once(self, table: Observed, count: int) -> int:
        return stack_size(self._member(table, self._scaling(table), 0), count)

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
        """On the GPU if there is one, unless the model is for the CPU. So a saved model runs anywhere."""
        device = resolve_device("cpu" if self.device == "cpu" else "auto")
        return evaluate(network, self.weights_, x, self.scaling_.covariates, rows, dtype, device)

    scaling_: Scaling
    weights_: dict[str, Array]
    settings_: Mapping[str, Array | float]
    learner_: Any
