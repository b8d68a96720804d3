"""Interventional Normalizing Flows: Melnychuk, Frauen and Feuerriegel, ICML 2023."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np

from noflite.arrays import Array
from noflite.data.observed import Observed
from noflite.models.infs.correction import EDGES, one_step
from noflite.models.infs.first_stage import FirstStage
from noflite.models.infs.heads import SplineHead
from noflite.models.infs.target import TargetFlows
from noflite.models.neural import recording_error
from noflite.rules import RATE, SIZE, SWITCH, WEIGHT, Rule
from noflite.training.network import Member
from noflite.training.trainer import resolve_device


class INFs(FirstStage):
    """The distribution of each potential outcome over a population, right if either the outcome model or the propensity is.

    A nuisance flow learns each row's distributions and its propensity. A target flow for each arm then learns their average,
    with a one-step correction of its bias. The answers for single rows are the nuisance flow's.
    """

    rules: ClassVar[dict[str, Rule]] = FirstStage.rules | {
        **dict.fromkeys(("bins", "target_bins", "target_steps"), SIZE),
        **dict.fromkeys(("correction", "shift"), SWITCH),
        "target_lr": RATE,
        "smoothing": WEIGHT,
    }

    def __init__(
        self,
        *,
        correction: bool = True,
        hidden: int = 16,
        bins: int = 8,
        shift: bool = True,
        sparsity: float = 10.0,
        noise_r: float | str = "auto",
        noise_y: float | str = "auto",
        optimizer: Literal["adam", "sgd"] = "adam",
        lr: float = 0.01,
        batch_size: int = 256,
        steps: int = 2000,
        target_bins: int = 10,
        smoothing: float = 4.0,
        target_lr: float = 0.005,
        target_steps: int = 4000,
        compile: bool = False,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.correction = correction
        self.hidden = hidden
        self.bins = bins
        self.shift = shift
        self.sparsity = sparsity
        self.noise_r = noise_r
        self.noise_y = noise_y
        self.optimizer = optimizer
        self.lr = lr
        self.batch_size = batch_size
        self.steps = steps
        self.target_bins = target_bins
        self.smoothing = smoothing
        self.target_lr = target_lr
        self.target_steps = target_steps
        self.compile = compile
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _head(self) -> SplineHead:
        return SplineHead(self.bins, self.shift)

    def _needs_propensity(self) -> bool:
        return self.correction

    @classmethod
    def _fit_many(
        cls, estimators: Sequence[Self], tables: Sequence[Observed], cache: Path | None
    ) -> list[Exception | None]:
        errors = super()._fit_many(estimators, tables, cache)
        members = {}
        for index, (model, table) in enumerate(zip(estimators, tables, strict=True)):
            if errors[index] is None:
                with recording_error(errors, index):
                    members[index] = model._target(table)
        for index, weights in cls._train(estimators, members, errors).items():
            model = estimators[index]
            with recording_error(errors, index):
                distributions = model._target_flows().distributions(weights, np.asarray(members[index].settings["box"]))
                distributions = distributions.rescaled(model.scaling_.y_shift, model.scaling_.y_scale)
                model.populations_ = distributions[0], distributions[1]
        return errors

    def _target_flows(self) -> TargetFlows:
        return TargetFlows(EDGES, SplineHead(self.target_bins))

    def _target(self, table: Observed) -> Member:
        cells = TargetFlows.settings(one_step(self, table), self.scaling_.y_shift, self.scaling_.y_scale)
        settings: dict[str, Array | float] = {"lr": self.target_lr, "smoothing": self.smoothing / len(table), **cells}
        device = resolve_device(self.device)
        return Member(self._target_flows(), self.target_steps, self.seed_, (0, 0), {}, settings, device, self.compile)
