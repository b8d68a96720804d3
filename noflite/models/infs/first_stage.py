"""The first stage of INFs and of their neural comparators: each row's distribution in each arm, and its propensity."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from noflite.arrays import Array, Matrix
from noflite.data.observed import Observed
from noflite.data.scaling import Scaling
from noflite.distributions import Continuous
from noflite.errors import InputError
from noflite.models.infs.heads import Head, box_of
from noflite.models.neural import NeuralEstimator
from noflite.rules import SIZE, WEIGHT, WEIGHT_OR_AUTO, Rule, one_of
from noflite.training.batches import Draw, column, covariates, row_mean, setting
from noflite.training.layers import MLP, Inputs, Tensors, Weight, column_penalty, cross_entropy, layout_of, linear
from noflite.training.network import Network, Update
from noflite.training.optimizers import Optimizer

_LEAST_VALUES = 11
_AUTO_NOISE = {"noise_r": 5.0, "noise_y": 0.6}  # times sqrt(columns / rows); chosen on held-out factual rows


def require_continuous(table: Observed, model: object) -> None:
    if (count := len(np.unique(table.y))) < _LEAST_VALUES:
        raise InputError(
            f"{type(model).__name__} estimates densities, but the outcome has only {count} values. Use AutoNoflite."
        )


@dataclass(frozen=True)
class NuisanceNetwork(Network):
    """x -> trunk -> a representation and a propensity logit; (representation, t) -> the head's raw numbers."""

    columns: int
    hidden: int
    head: Head
    rule: Literal["adam", "sgd"]
    sparse: bool

    @cached_property
    def _nets(self) -> tuple[MLP, MLP]:
        trunk = MLP("net.trunk", (self.columns,), (self.hidden, self.hidden + 1), activation="relu")
        inputs = (self.hidden,) if self.head.per_arm else (self.hidden, 1)
        return trunk, MLP("net.head", inputs, (self.hidden, self.head.outputs), 1 + self.head.per_arm, "relu")

    def layout(self) -> dict[str, Weight]:
        free = {"net.free": Weight((1 + self.head.per_arm, self.head.free, 1))} if self.head.free else {}
        trend = {"net.trend": Weight((2, self.columns, 1))} if self.head.shifted else {}
        return layout_of(*self._nets) | free | trend

    def stages(self) -> list[list[Update]]:
        half = self.arm_batch
        draws = {"rows": Draw("rows", (2, half)), "draws": Draw("normal", (2, self.hidden + 1, half))}
        optimizer = Optimizer(self.rule, clip=10.0, anneal=self.rule == "adam")
        return [[Update(self.loss, {"net": optimizer}, draws)]]

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """The negative log-likelihood under fresh noise, plus `alpha` times the propensity's cross-entropy."""
        x = covariates(batch)
        code, logit = self._nets[0](weights, x).split([self.hidden, 1], dim=2)
        code_noise, y_noise = batch["draws"].split([self.hidden, 1], dim=2)
        y, t = column(batch, "y") + setting(batch, "noise_y") * y_noise, column(batch, "t")
        raw = self._raw(weights, x, code + setting(batch, "noise_r") * code_noise, t)
        fit = self.head.log_density(y, *raw, batch["box"])
        loss = row_mean(batch, setting(batch, "alpha") * cross_entropy(logit, t) - fit)
        first_layers = [self._nets[0].weight_name(0), *["net.trend"] * self.head.shifted]
        return sum((column_penalty(weights[name], batch) for name in first_layers), loss) if self.sparse else loss

    def parameters(self, weights: Tensors, x: Inputs) -> Tensor:
        """(rows, arms, raw numbers)."""
        code = self._nets[0](weights, x)[:, :, :-1].expand(-1, 2, -1, -1)
        t = torch.arange(2, device=code.device, dtype=code.dtype).view(1, 2, 1, 1).expand_as(code[:, :, :1])
        parts = [part.expand(-1, 2, -1, code.shape[-1]) for part in self._raw(weights, x, code, t)]
        return torch.cat(parts, dim=2)[0].permute(2, 0, 1)

    def logit(self, weights: Tensors, x: Inputs) -> Tensor:
        return self._nets[0](weights, x)[0, 0, -1]

    def _raw(self, weights: Tensors, x: Inputs, code: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self._nets[1](weights, code) if self.head.per_arm else self._nets[1](weights, code, t)
        if self.head.shifted:
            outputs = torch.cat([outputs[:, :, :-1], outputs[:, :, -1:] + linear(weights["net.trend"], x)], dim=2)
        return outputs, weights["net.free"] if self.head.free else outputs[:, :, :0]


class FirstStage(NeuralEstimator):
    """`noise_r` and `noise_y` are the SDs of training noise on the representation and the standardised outcome.

    With `auto` they grow with the columns and shrink with the rows, as the room to overfit does.
    """

    rules: ClassVar[dict[str, Rule]] = NeuralEstimator.rules | {
        "hidden": SIZE,
        "noise_r": WEIGHT_OR_AUTO,
        "noise_y": WEIGHT_OR_AUTO,
        "sparsity": WEIGHT,
        "optimizer": one_of("adam", "sgd"),
    }
    for_populations = shares_members = True
    standardize = True
    hidden: int
    sparsity: float = 0.0
    noise_r: float | str
    noise_y: float | str
    optimizer: Literal["adam", "sgd"]
    network_: NuisanceNetwork

    @abstractmethod
    def _head(self) -> Head: ...

    def _needs_propensity(self) -> bool:
        return False

    def _scaling(self, table: Observed) -> Scaling:
        require_continuous(table, self)
        return super()._scaling(table)

    def _network(self, table: Observed) -> NuisanceNetwork:
        return NuisanceNetwork(
            self.batch_size, table.x.shape[1], self.hidden, self._head(), self.optimizer, self.sparsity > 0
        )

    def _settings(self, table: Observed, scaling: Scaling) -> dict[str, Array | float]:
        room = min(table.x.shape[1] / len(table), 0.1) ** 0.5
        noises = {name: getattr(self, name) for name in _AUTO_NOISE}
        noises |= {name: factor * room for name, factor in _AUTO_NOISE.items() if noises[name] == "auto"}
        penalty = {"sparsity": self.sparsity / len(table), "knee": 0.05}
        return {"alpha": float(self._needs_propensity()), "box": box_of(table.y), **noises, **penalty}

    def _outcomes(self, x: Matrix) -> tuple[Continuous, Continuous]:
        raw, box = self._predict(self.network_.parameters, x), np.asarray(self.settings_["box"])
        distributions = (self.network_.head.distribution(raw[:, arm], box) for arm in (0, 1))
        control, treated = (
            distribution.rescaled(self.scaling_.y_shift, self.scaling_.y_scale) for distribution in distributions
        )
        return control, treated

    def _propensity(self, x: Matrix) -> Array:
        return expit(self._predict(self.network_.logit, x))
