"""NOFLITE's network and loss: Vanderschueren, Berrevoets and Verbeke, TMLR 2023."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array
from noflite.distributions import Normal, SplineDistribution
from noflite.distributions.base import blocks
from noflite.distributions.spline import FIRST_SCORES
from noflite.models.noflite.flows import Flow
from noflite.models.noflite.priors import NormalPrior, Prior
from noflite.training.batches import Draw, column, covariates, row_mean, setting
from noflite.training.layers import MLP, Inputs, Tensors, Weight, layout_of, linear, projected_noise
from noflite.training.network import Network, Update
from noflite.training.optimizers import Optimizer

_LOG_SCALE_LIMIT = 15.0


@dataclass(frozen=True)
class NofliteNetwork(Network):
    """x -> balancer -> phi -> encoder -> the prior's mean and log scale; (phi, t) -> conditioner -> the flow.

    A batch holds as many control as treated rows, on the arms axis, and the loss weights each arm by its share of the
    table. So no row passes through the other arm's weights, and every table gives the same shapes.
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

    @cached_property
    def _balancer(self) -> MLP:
        return MLP("net.balancer", (self.columns,), (self.hidden,) * self.balancer_layers, activate_last=True)

    @cached_property
    def _encoder(self) -> MLP:
        inputs = (self.hidden,) if self.per_arm else (self.hidden, 1)
        return MLP("net.encoder", inputs, (self.hidden,) * self.encoder_layers, 1 + self.per_arm, activate_last=True)

    @cached_property
    def _heads(self) -> tuple[MLP, MLP]:
        inputs = self._encoder.widths[-1:] or (sum(self._encoder.inputs),)
        mean = MLP("net.mean", inputs, (self.hidden,) * (self.prior_layers - 1) + (1,), 1 + self.per_arm)
        return mean, replace(mean, name="net.log_scale")

    @cached_property
    def _conditioner(self) -> MLP:
        """A flow that is told the treatment is shared by the arms."""
        inputs = {"x": (self.hidden,), "xt": (self.hidden, 1), "t": (1,), "none": ()}[self.conditioning]
        copies = 1 + (self.per_arm and "t" not in self.conditioning)
        return MLP("net.conditioner", inputs, (*self.conditioner, len(self.flow.start())), copies, "relu")

    def layout(self) -> dict[str, Weight]:
        layout = layout_of(self._balancer, self._encoder, *self._heads)
        if self.flow.depth:
            net, last = self._conditioner, len(self.conditioner)
            if net.inputs:
                layout |= net.layout()
                for part in range(1 if last else len(net.inputs)):
                    name = net.weight_name(last, part)
                    layout[name] = replace(layout[name], spread=layout[name].spread / 10)
            layout[f"{net.name}.{last}.bias"] = Weight((net.copies, net.widths[-1], 1))
        return layout

    def stages(self) -> list[list[Update]]:
        half = self.arm_batch
        draws = {"rows": Draw("rows", (2, half)), "y_draws": Draw("normal", (2, 1, half))}
        if self.noisy_x:
            draws["x_draws"] = Draw("normal", (2, min(self.columns, self.hidden), half))
        optimizer = Optimizer("adam", l1="l1", l2="l2", clip=10.0, anneal=self.anneal)
        return [[Update(self.loss, {"net": optimizer}, draws)]]

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """The negative log-likelihood, plus the squared distance between the arms' mean representations."""
        noise = None
        if self.noisy_x:
            spread = projected_noise if self.columns > self.hidden else linear
            noise = spread(weights[self._balancer.weight_name(0)], setting(batch, "noise_x") * batch["x_draws"])
        phi = self._balancer(weights, covariates(batch), offset=noise)
        y = column(batch, "y") + setting(batch, "noise_y") * batch["y_draws"]
        log_density = self._log_density(y, *self._outputs(weights, phi))
        centres = phi.mean(-1)
        imbalance = (centres[:, 1] - centres[:, 0]).square().sum(-1)
        return batch["mmd"] * imbalance - row_mean(batch, log_density)

    def parameters(self, weights: Tensors, x: Inputs) -> Tensor:
        """(rows, arms, 2 + flow's size): the prior's mean and log scale, and the flow's raw parameters."""
        phi = self._balancer(weights, x).expand(-1, 2, -1, -1)
        parts = [part.expand(-1, 2, -1, phi.shape[-1]) for part in self._outputs(weights, phi)]
        return torch.cat(parts, dim=2)[0].permute(2, 0, 1)

    def distribution(self, parameters: Array) -> Normal | SplineDistribution:
        """The outcome's distribution in one arm, given that arm's slice of `parameters`."""
        mean, raw = parameters[:, :1], parameters[:, 2:]
        log_scale = parameters[:, 1:2].clip(-_LOG_SCALE_LIMIT, _LOG_SCALE_LIMIT)
        scale = np.exp(log_scale)
        if not self.flow.depth and isinstance(self.prior, NormalPrior):
            return Normal(mean[:, 0], scale[:, 0])
        forward = self.flow.of_rows(raw)

        def score(rows: Array, points: Array) -> tuple[Array, Array]:
            latents, log_slope = forward(rows, points)
            scores, gain = self.prior.score((latents - mean[rows]) / scale[rows])
            return scores, log_slope + gain - log_scale[rows]

        latents = mean + scale * self.prior.latent(FIRST_SCORES)
        knots = np.vstack([self.flow.inverse(latents[rows], raw[rows], 1e-2) for rows in blocks(len(raw), 36)])
        return SplineDistribution.trace(score, np.sort(knots))

    def _log_density(self, y: Tensor, mean: Tensor, log_scale: Tensor, raw: Tensor) -> Tensor:
        latent, log_slope = self.flow(y, raw)
        return self.prior.log_density((latent - mean) * (-log_scale).exp()) - log_scale + log_slope

    def _outputs(self, weights: Tensors, phi: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        t = torch.arange(2, device=phi.device, dtype=phi.dtype).view(1, 2, 1, 1).expand_as(phi[:, :, :1])
        code = self._encoder(weights, phi) if self.per_arm else self._encoder(weights, phi, t)
        mean, log_scale = (head(weights, code) for head in self._heads)
        if not self.flow.depth:
            return mean, log_scale, mean[:, :, :0]
        context = {"x": (phi,), "xt": (phi, t), "t": (t[..., :1],), "none": ()}[self.conditioning]
        net = self._conditioner
        offsets = net(weights, *context) if context else weights[f"{net.name}.{len(self.conditioner)}.bias"]
        # Offsets from the identity, so that the penalties pull towards it.
        return mean, log_scale, offsets + _start(self.flow, phi.dtype, phi.device)


@cache
def _start(flow: Flow, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Made once, since a CUDA graph can't capture a copy from the host."""
    return torch.tensor(flow.start(), dtype=dtype, device=device)[:, None]
