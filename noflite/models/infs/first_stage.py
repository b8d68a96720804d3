"""The first stage of INFs and their neural comparators: each row's distribution in each arm, and its propensity."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from noflite.arrays import Array, Matrix
from noflite.data.scaling import Scaling
from noflite.distributions import Continuous
from noflite.models.continuity import require_continuous
from noflite.models.infs.heads import Head, box_of
from noflite.models.neural import NeuralEstimator
from noflite.observed import Observed
from noflite.rules import SIZE, WEIGHT, WEIGHT_OR_AUTO, Rule, one_of
from noflite.training.batches import Draw, column, covariates, row_mean, setting
from noflite.training.layers import (
    MLP,
    Inputs,
    Tensors,
    Weight,
    arm_indicator,
    by_row,
    column_penalty,
    cross_entropy,
    layout_of,
    linear,
)
from noflite.training.network import Network, Stage, Update
from noflite.training.optimizers import Optimizer

_GRADIENT_CLIP = 10.0
_PENALTY_KNEE = 0.05
# An SD of "auto" is one of these times sqrt(columns / rows). They were chosen on held-out factual rows.
_AUTO_NOISE_R = 5.0
_AUTO_NOISE_Y = 0.6
_MOST_COLUMNS_A_ROW = 0.1
# With a shift, squared weights have these penalties against the summed log-likelihood.
_RIDGE = 2.0
_SHAPE_RIDGE = 30.0


@dataclass(frozen=True)
class NuisanceNetwork(Network):
    """One network for both nuisance functions: the outcome's conditional distribution and the propensity.

    Its parts are connected like this::

        x -> trunk -+-> representation -> head network (with t, or one for each arm) -> the head's raw parameters
                    +-> the propensity's logit

    Attributes
    ----------
    columns : int
        The number of covariates.
    hidden : int
        The width of the representation and of the hidden layers.
    head : Head
        The family of the outcome's distributions.
    rule : {"adam", "sgd"}
        The optimizer. Only Adam's learning rate is annealed.
    sparse : bool
        Whether the weights that read the covariates have the `column_penalty`.
    """

    columns: int
    hidden: int
    head: Head
    rule: Literal["adam", "sgd"]
    sparse: bool

    @cached_property
    def _trunk(self) -> MLP:
        return MLP("net.trunk", (self.columns,), (self.hidden, self.hidden + 1), activation="relu")

    @cached_property
    def _head_network(self) -> MLP:
        widths = (self.hidden, self.head.outputs)
        if self.head.per_arm:
            return MLP("net.head", (self.hidden,), widths, copies=2, activation="relu")
        return MLP("net.head", (self.hidden, 1), widths, activation="relu")

    def layout(self) -> dict[str, Weight]:
        """Describe the two networks' weights, the head's free parameters and each arm's linear trend."""
        layout = layout_of(self._trunk, self._head_network)
        if self.head.free:
            layout["net.free"] = Weight((self._head_network.copies, self.head.free, 1))
        if self.head.shifted:
            layout["net.trend"] = Weight((2, self.columns, 1))
        return layout

    def stages(self) -> list[Stage]:
        """Train all the weights on `loss`."""
        draws = {
            "rows": Draw("rows", (2, self.arm_batch)),
            "noise": Draw("normal", (2, self.hidden + 1, self.arm_batch)),
        }
        optimizer = Optimizer(self.rule, clip=_GRADIENT_CLIP, anneal=self.rule == "adam")
        return [[Update(self.loss, {"net": optimizer}, draws)]]

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Compute -E[log p(y | x, t)] - alpha E[log P(t | x)], with fresh noise on the representation and on y."""
        x = covariates(batch)
        representation, logit = self._trunk(weights, x).split([self.hidden, 1], dim=2)
        representation_noise, y_noise = batch["noise"].split([self.hidden, 1], dim=2)
        y = column(batch, "y") + setting(batch, "noise_y") * y_noise
        t = column(batch, "t")
        noisy = representation + setting(batch, "noise_r") * representation_noise
        outputs, free = self._raw_parameters(weights, x, noisy, t)
        log_density = self.head.log_density(y, outputs, free, batch["box"])
        loss = row_mean(batch, setting(batch, "alpha") * cross_entropy(logit, t) - log_density)
        if self.sparse:
            loss = loss + column_penalty(self._covariate_weights(weights), batch)
        if self.head.shifted:
            loss = loss + self._ridge_penalty(weights, batch)
        return loss

    def parameters(self, weights: Tensors, x: Inputs) -> Tensor:
        """Predict the head's raw parameters, (rows, 2, outputs + free), from covariates (1, 1, columns, rows)."""
        representation = self._trunk(weights, x)[:, :, :-1].expand(-1, 2, -1, -1)
        raw = self._raw_parameters(weights, x, representation, arm_indicator(representation))
        return by_row(raw, rows=representation.shape[-1])

    def logit(self, weights: Tensors, x: Inputs) -> Tensor:
        """Predict the propensity's logit, (rows,), from covariates (1, 1, columns, rows)."""
        return self._trunk(weights, x)[0, 0, -1]

    def _covariate_weights(self, weights: Tensors) -> Tensor:
        """Join all the weights that read each covariate, so that one which the trunk uses has its trends for free."""
        first_layer = weights[self._trunk.weight_name(0)]
        if not self.head.shifted:
            return first_layer
        return torch.cat([first_layer, weights["net.trend"].transpose(1, 3)], dim=3)

    def _ridge_penalty(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Pull each arm towards one shape of distribution that follows its linear trend.

        Where an arm has few rows, the network could otherwise put a narrow peak on each. The other arm's rows there
        would all inherit those peaks, which would be spikes in the population's density.
        """
        last_layer = weights[self._head_network.weight_name(1)]
        layers = (weights[self._trunk.weight_name(1)], weights[self._head_network.weight_name(0)], last_layer)
        squares = sum(layer.square().sum((1, 2, 3)) for layer in layers)
        shape_squares = last_layer[..., :-1].square().sum((1, 2, 3))
        return batch["ridge"] * squares + batch["shape_ridge"] * shape_squares

    def _raw_parameters(self, weights: Tensors, x: Inputs, representation: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        """Give the head's outputs and its free parameters."""
        inputs = (representation,) if self.head.per_arm else (representation, t)
        outputs = self._head_network(weights, *inputs)
        if self.head.shifted:
            shape = outputs[:, :, :-1]
            shift = outputs[:, :, -1:] + linear(weights["net.trend"], x)
            outputs = torch.cat([shape, shift], dim=2)
        if self.head.free:
            return outputs, weights["net.free"]
        return outputs, outputs[:, :, :0]


class FirstStage(NeuralEstimator):
    """An estimator whose network is a `NuisanceNetwork`. It is the base of `INFs` and of their neural comparators.

    Notes
    -----
    A subclass has the settings `hidden`, `noise_r`, `noise_y` and `optimizer`, and perhaps `sparsity`, which `INFs`
    describes. It writes ``_head(self)``, which gives the `Head`. If it corrects the average of the rows' distributions,
    it also overrides ``_needs_propensity(self)``, or else the propensity isn't trained.
    """

    rules: ClassVar[dict[str, Rule]] = NeuralEstimator.rules | {
        "hidden": SIZE,
        "noise_r": WEIGHT_OR_AUTO,
        "noise_y": WEIGHT_OR_AUTO,
        "sparsity": WEIGHT,
        "optimizer": one_of("adam", "sgd"),
    }
    for_populations = True
    shares_members = True
    standardize = True

    hidden: int
    sparsity: float = 0.0
    noise_r: float | str
    noise_y: float | str
    optimizer: Literal["adam", "sgd"]
    network_: NuisanceNetwork

    @abstractmethod
    def _head(self) -> Head:
        """Give the family of the outcome's distributions."""

    def _needs_propensity(self) -> bool:
        return False

    def _start_fit(self, table: Observed) -> Observed:
        table = super()._start_fit(table)
        require_continuous(table, self)
        return table

    def _network(self, table: Observed) -> NuisanceNetwork:
        return NuisanceNetwork(
            batch_size=self.batch_size,
            columns=table.x.shape[1],
            hidden=self.hidden,
            head=self._head(),
            rule=self.optimizer,
            sparse=self.sparsity > 0,
        )

    def _settings(self, table: Observed, scaling: Scaling) -> dict[str, Array | float]:
        # The risk of overfitting grows with the columns and shrinks with the rows, and so does the automatic noise.
        noise_unit = min(table.x.shape[1] / len(table), _MOST_COLUMNS_A_ROW) ** 0.5
        return {
            "alpha": 1.0 if self._needs_propensity() else 0.0,
            "box": box_of(table.y),
            "noise_r": _AUTO_NOISE_R * noise_unit if self.noise_r == "auto" else float(self.noise_r),
            "noise_y": _AUTO_NOISE_Y * noise_unit if self.noise_y == "auto" else float(self.noise_y),
            "sparsity": self.sparsity / len(table),
            "knee": _PENALTY_KNEE,
            "ridge": _RIDGE / len(table),
            "shape_ridge": _SHAPE_RIDGE / len(table),
        }

    def _outcomes(self, x: Matrix) -> tuple[Continuous, Continuous]:
        raw = self._predict(self.network_.parameters, x)
        return self._outcome(raw[:, 0]), self._outcome(raw[:, 1])

    def _outcome(self, raw: Array) -> Continuous:
        """Build one arm's distributions, in the outcome's own units."""
        standardised = self.network_.head.distribution(raw, np.asarray(self.settings_["box"]))
        return standardised.rescaled(self.scaling_.y_shift, self.scaling_.y_scale)

    def _propensity(self, x: Matrix) -> Array:
        return expit(self._predict(self.network_.logit, x))
