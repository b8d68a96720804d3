"""NOFLITE's network and loss: Vanderschueren, Berrevoets and Verbeke, TMLR 2023."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array
from noflite.distributions import Normal, SplineDistribution
from noflite.distributions.base import blocks
from noflite.distributions.spline import FIRST_NORMAL_SCORES
from noflite.models.noflite.flows import Flow
from noflite.models.noflite.priors import NormalPrior, Prior
from noflite.training.batches import Draw, column, covariates, row_mean, setting
from noflite.training.layers import (
    MLP,
    Inputs,
    Tensors,
    Weight,
    arm_indicator,
    by_row,
    layout_of,
    linear,
    projected_noise,
)
from noflite.training.network import Network, Stage, Update
from noflite.training.optimizers import Optimizer

_LOG_SCALE_LIMIT = 15.0
_GRADIENT_CLIP = 10.0
_CONDITIONER_SHRINKAGE = 10  # the conditioner's last layer starts this many times smaller than usual
_MEAN_GAIN = 0.25  # the centre of the mean head's last weights; chosen on simulated tables of 60 to 400 rows
_KNOT_TOLERANCE = 1e-2  # the first knots need only lie near their scores, because the score is then evaluated at them
_NUMBERS_A_KNOT = 4  # a rough size, by which the rows are cut into blocks


@dataclass(frozen=True)
class NofliteNetwork(Network):
    """The conditional density p(y | x, t) = prior((f(y) - mean) / scale) f'(y) / scale, where f is a flow.

    Its parts are connected like this::

        x -> balancer -> representation -+-> encoder -> two heads -> the prior's mean and log scale
                                         +-> conditioner          -> the flow's raw parameters

    A batch holds as many control as treated rows, on the arms axis, and the loss weights each arm by its share of the
    table. So no row passes through the other arm's weights, and every table gives the same shapes.

    Attributes
    ----------
    columns : int
        The number of covariates.
    per_arm : bool
        Whether each arm has its own copy of what follows the balancer (a T-learner). Otherwise the encoder reads t.
    hidden, balancer_layers, encoder_layers, prior_layers, conditioning, anneal
        As for `Noflite`.
    prior : NormalPrior or StudentPrior
    flow : Flow
    conditioner : tuple of int
        The widths of the conditioner's hidden layers.
    noisy_x : bool
        Whether noise is added to the covariates in training.
    """

    columns: int
    per_arm: bool
    hidden: int
    balancer_layers: int
    encoder_layers: int
    prior_layers: int
    prior: Prior
    flow: Flow
    conditioning: str
    conditioner: tuple[int, ...]
    noisy_x: bool
    anneal: bool

    @property
    def _copies(self) -> int:
        return 2 if self.per_arm else 1

    @cached_property
    def _balancer(self) -> MLP:
        return MLP("net.balancer", (self.columns,), (self.hidden,) * self.balancer_layers, activate_last=True)

    @cached_property
    def _encoder(self) -> MLP:
        inputs = (self.hidden,) if self.per_arm else (self.hidden, 1)
        return MLP("net.encoder", inputs, (self.hidden,) * self.encoder_layers, self._copies, activate_last=True)

    @cached_property
    def _mean_head(self) -> MLP:
        features = self.hidden if self.encoder_layers else sum(self._encoder.inputs)
        hidden_widths = (self.hidden,) * (self.prior_layers - 1)
        return MLP("net.mean", (features,), (*hidden_widths, 1), self._copies)

    @cached_property
    def _log_scale_head(self) -> MLP:
        return replace(self._mean_head, name="net.log_scale")

    @cached_property
    def _conditioner(self) -> MLP:
        inputs = {"x": (self.hidden,), "xt": (self.hidden, 1), "t": (1,), "none": ()}[self.conditioning]
        copies = 1 if "t" in self.conditioning else self._copies  # one that reads the treatment serves both arms
        return MLP("net.conditioner", inputs, (*self.conditioner, len(self.flow.start())), copies, "relu")

    def layout(self) -> dict[str, Weight]:
        """Describe the weights, which are all in the group "net"."""
        layout = layout_of(self._balancer, self._encoder, self._mean_head, self._log_scale_head)
        if self.flow.depth:
            layout |= self._conditioner_layout()
        return layout

    def stages(self) -> Sequence[Stage]:
        """Train all the weights on `loss`, by Adam."""
        draws = {"rows": Draw("rows", (2, self.arm_batch)), "y_draws": Draw("normal", (2, 1, self.arm_batch))}
        if self.noisy_x:
            draws["x_draws"] = Draw("normal", (2, min(self.columns, self.hidden), self.arm_batch))
        optimizer = Optimizer("adam", l1="l1", l2="l2", clip=_GRADIENT_CLIP, anneal=self.anneal)
        return [[Update(self.loss, {"net": optimizer}, draws)]]

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Compute -E[log p(y | x, t)] + mmd ‖E[φ(x) | t = 1] - E[φ(x) | t = 0]‖², where φ is the representation.

        The second term is the squared maximum mean discrepancy (MMD) between the arms, with a linear kernel. The
        optimizer adds the L1 and L2 penalties, except for an L1 penalty that is given as the setting "centred_l1".
        """
        noise = self._covariate_noise(weights, batch) if self.noisy_x else None
        representation = self._balancer(weights, covariates(batch), offset=noise)
        y = column(batch, "y") + setting(batch, "noise_y") * batch["y_draws"]
        log_density = self._log_density(y, *self._outputs(weights, representation))
        arm_means = representation.mean(-1)
        imbalance = (arm_means[:, 1] - arm_means[:, 0]).square().sum(-1)
        loss = batch["mmd"] * imbalance - row_mean(batch, log_density)
        if "centred_l1" in batch:
            loss = loss + batch["centred_l1"] * self._distance_from_centre(weights)
        return loss

    def parameters(self, weights: Tensors, x: Inputs) -> Tensor:
        """Predict the parameters of each row's distribution in each arm.

        Parameters
        ----------
        weights : mapping of str to Tensor
            Of a stack of one.
        x : Tensor of shape (1, 1, columns, rows)

        Returns
        -------
        Tensor of shape (rows, 2, 2 + size)
            The prior's mean and log scale, and then the flow's raw parameters.
        """
        representation = self._balancer(weights, x).expand(-1, 2, -1, -1)
        return by_row(self._outputs(weights, representation), rows=representation.shape[-1])

    def distribution(self, parameters: Array) -> Normal | SplineDistribution:
        """Build the distributions of the standardised outcome in one arm.

        Parameters
        ----------
        parameters : ndarray of shape (rows, 2 + size)
            That arm's slice of what `parameters` gave.

        Returns
        -------
        Normal or SplineDistribution
            One distribution a row. Unless it is normal, it is a spline through exact points of its normal score.
        """
        mean = parameters[:, :1]
        log_scale = parameters[:, 1:2].clip(-_LOG_SCALE_LIMIT, _LOG_SCALE_LIMIT)
        scale = np.exp(log_scale)
        raw = parameters[:, 2:]
        if not self.flow.depth and isinstance(self.prior, NormalPrior):
            return Normal(mean[:, 0], scale[:, 0])
        forward = self.flow.of_rows(raw)

        def score(rows: Array, points: Array) -> tuple[Array, Array]:
            latents, flow_log_slope = forward(rows, points)
            scores, prior_log_slope = self.prior.score((latents - mean[rows]) / scale[rows])
            return scores, flow_log_slope + prior_log_slope - log_scale[rows]

        latents = mean + scale * self.prior.latent(FIRST_NORMAL_SCORES)
        row_blocks = blocks(len(raw), _NUMBERS_A_KNOT * len(FIRST_NORMAL_SCORES))
        knots = np.vstack([self.flow.inverse(latents[rows], raw[rows], _KNOT_TOLERANCE) for rows in row_blocks])
        return SplineDistribution.trace(score, np.sort(knots))

    def _distance_from_centre(self, weights: Tensors) -> Tensor:
        """Give each member's L1 distance from the `_centre`. The prior's overall mean and scale don't count.

        The mean is a product of several layers' weights. If all are pulled to 0, the likelihood's gradient vanishes
        there and the penalty's doesn't, so a constant prediction is a local minimum however strong the signal is.
        """
        flat = torch.cat([weights[name].flatten(1) for name in self._centre], dim=1)
        centre, counts = _flat_centre(self, flat.dtype, flat.device)
        return ((flat - centre).abs() * counts).sum(1)

    @cached_property
    def _centre(self) -> dict[str, Array]:
        """The weights that "centred_l1" pulls towards, with NaN for those that it leaves free.

        They are 0, except on the path from the balancer's first layer to the mean. There each hidden layer is the
        identity, and the last layer adds up the units.
        """
        centre = {name: np.zeros(weight.shape) for name, weight in self.layout().items()}
        _, *hidden_layers, last_layer = (
            part.weight_name(layer)
            for part in (self._balancer, self._encoder, self._mean_head)
            for layer in range(len(part.widths))
        )
        for name in hidden_layers:
            centre[name][:, : self.hidden] = np.eye(self.hidden)
        centre[last_layer][:, : self.hidden] = _MEAN_GAIN
        for head in (self._mean_head, self._log_scale_head):
            centre[head.bias_name(self.prior_layers - 1)][:] = np.nan
        return centre

    def _conditioner_layout(self) -> dict[str, Weight]:
        """Start the conditioner's output near zero. If it reads nothing, it is only its last bias."""
        conditioner = self._conditioner
        last = len(self.conditioner)
        layout = {}
        if conditioner.inputs:
            layout = conditioner.layout()
            parts = len(conditioner.inputs) if last == 0 else 1
            for part in range(parts):
                name = conditioner.weight_name(last, part)
                layout[name] = replace(layout[name], spread=layout[name].spread / _CONDITIONER_SHRINKAGE)
        layout[conditioner.bias_name(last)] = Weight((conditioner.copies, conditioner.widths[-1], 1))
        return layout

    def _covariate_noise(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Compute what noise on the covariates adds to the balancer's first layer, from as few draws as possible."""
        project = projected_noise if self.columns > self.hidden else linear
        return project(weights[self._balancer.weight_name(0)], setting(batch, "noise_x") * batch["x_draws"])

    def _log_density(self, y: Tensor, mean: Tensor, log_scale: Tensor, raw: Tensor) -> Tensor:
        """Compute log p(y | x, t) from the `_outputs`, by the change of variables."""
        latent, log_slope = self.flow(y, raw)
        return self.prior.log_density((latent - mean) * (-log_scale).exp()) - log_scale + log_slope

    def _outputs(self, weights: Tensors, representation: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Give the prior's mean and log scale, and the flow's raw parameters, as activations."""
        t = arm_indicator(representation)
        encoded = self._encoder(weights, representation) if self.per_arm else self._encoder(weights, representation, t)
        mean = self._mean_head(weights, encoded)
        log_scale = self._log_scale_head(weights, encoded)
        if not self.flow.depth:
            return mean, log_scale, mean[:, :, :0]  # there are no raw parameters
        return mean, log_scale, self._flow_parameters(weights, representation, t)

    def _flow_parameters(self, weights: Tensors, representation: Tensor, t: Tensor) -> Tensor:
        """Add the conditioner's output to the identity's parameters, so that the penalties pull towards that flow."""
        if self.conditioning == "none":
            offsets = weights[self._conditioner.bias_name(len(self.conditioner))]
        else:
            inputs = {"x": (representation,), "xt": (representation, t), "t": (t[..., :1],)}[self.conditioning]
            offsets = self._conditioner(weights, *inputs)
        return offsets + _identity_parameters(self.flow, representation.dtype, representation.device)


@cache
def _flat_centre(network: NofliteNetwork, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """Give a network's centre as one vector, and which of its entries count. A CUDA graph needs them made only once."""
    flat = np.concatenate([part.ravel() for part in network._centre.values()])
    centre = torch.tensor(np.nan_to_num(flat), dtype=dtype, device=device)
    return centre, torch.tensor(np.isfinite(flat), dtype=dtype, device=device)


@cache
def _identity_parameters(flow: Flow, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Make the tensor only once, since a CUDA graph can't capture a copy from the host."""
    return torch.tensor(flow.start(), dtype=dtype, device=device)[:, None]
