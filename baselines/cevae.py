"""CEVAE: Louizos et al., Causal Effect Inference with Deep Latent-Variable Models, NeurIPS 2017."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from noflite.arrays import Array
from noflite.data.observed import Observed, dense
from noflite.data.scaling import Scaling
from noflite.rules import SIZE, WEIGHT, Rule
from noflite.training.batches import Draw, column, row_mean, take
from noflite.training.layers import MLP, Tensors, Weight, cross_entropy, layout_of, of_arm
from noflite.training.network import Network, Update
from noflite.training.optimizers import Optimizer

from .sampling import SamplingEstimator

_RAW_ONE = math.log(math.e - 1)
_LEAST_X_SCALE = 0.05  # or a column that is nearly constant has unbounded likelihood


def _scale(raw: Tensor) -> Tensor:
    """1 at the start, so that q(z | x, y, t) begins at the prior."""
    return functional.softplus(raw + _RAW_ONE) + 1e-4


def _normal_loss(values: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    return ((values - mean) / scale).square() / 2 + scale.log()


@dataclass(frozen=True)
class CevaeNetwork(Network):
    """A latent confounder z ~ N(0, I) explains x, t and y. Networks named p generate, and those named q infer."""

    columns: int
    hidden: int
    latent: int

    @cached_property
    def _nets(self) -> dict[str, MLP]:
        x, z, h = self.columns, self.latent, (self.hidden,)
        nets = [
            MLP("net.p_x", (z,), (*h * 3, 2 * x)),
            MLP("net.p_t", (z,), (*h * 2, 1)),
            MLP("net.p_y", (z,), (*h * 4, 1), copies=2),
            MLP("net.q_t", (x,), (*h * 2, 1)),
            MLP("net.q_y_trunk", (x,), h * 4, activate_last=True),
            MLP("net.q_y", h, (1,), copies=2),
            MLP("net.q_z_trunk", (x, 1), h * 4, activate_last=True),
            MLP("net.q_z", h, (2 * z,), copies=2),
        ]
        return {net.name.removeprefix("net."): net for net in nets}

    def layout(self) -> dict[str, Weight]:
        return layout_of(*self._nets.values()) | {f"noise.{part}": Weight((2, 1, 1)) for part in ("p_y", "q_y")}

    def stages(self) -> list[list[Update]]:
        draws = {"rows": Draw("rows", (2, self.arm_batch)), "z_draws": Draw("normal", (2, self.latent, self.arm_batch))}
        return [[Update(self.loss, {"net": Optimizer(l2="l2"), "noise": Optimizer(lr="noise_lr")}, draws)]]

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Minus the evidence lower bound, with one reparameterised z a row, and minus log q(t, y | x)."""
        nets = self._nets
        x, y, t = take(batch, "x").mT, column(batch, "y"), column(batch, "t")
        mean, raw = nets["q_z"](weights, nets["q_z_trunk"](weights, x, y)).chunk(2, dim=2)
        scale = _scale(raw)
        z = mean + scale * batch["z_draws"]
        divergence = (mean.square() + scale.square() - 1) / 2 - scale.log()

        x_mean, x_raw = nets["p_x"](weights, z).chunk(2, dim=2)
        binary, middle = (batch[name][:, None, :, None] for name in ("binary", "middle"))
        continuous = _normal_loss(x, x_mean, _scale(x_raw) + _LEAST_X_SCALE)
        x_loss = torch.where(binary > 0, cross_entropy(x_mean, (x > middle).to(x.dtype)), continuous)

        y_guess = nets["q_y"](weights, nets["q_y_trunk"](weights, x))
        terms = (
            divergence.sum(2, keepdim=True)
            + x_loss.sum(2, keepdim=True)
            + cross_entropy(nets["p_t"](weights, z), t)
            + _normal_loss(y, nets["p_y"](weights, z), _scale(weights["noise.p_y"]))
            + cross_entropy(nets["q_t"](weights, x), t)
            + _normal_loss(y, y_guess, _scale(weights["noise.q_y"]))
        )
        return row_mean(batch, terms)

    def sample(self, weights: Tensors, x: Tensor, noise: Tensor) -> list[Tensor]:
        """Draw t and y from q(t, y | x), then z given those, then both outcomes from that z."""
        nets, arms = self._nets, [of_arm(weights, arm) for arm in (0, 1)]
        for_t, for_y, *for_arms, for_z = noise.split([1, 1, 1, 1, self.latent], dim=2)
        treated = torch.special.ndtr(for_t) < nets["q_t"](weights, x).sigmoid()
        code = nets["q_y_trunk"](weights, x)
        y0, y1 = (nets["q_y"](arm, code) + _scale(arm["noise.q_y"]) * for_y for arm in arms)
        code = nets["q_z_trunk"](weights, x, torch.where(treated, y1, y0))
        mean, raw = torch.where(treated, nets["q_z"](arms[1], code), nets["q_z"](arms[0], code)).chunk(2, dim=2)
        z = mean + _scale(raw) * for_z
        return [nets["p_y"](arm, z) + _scale(arm["noise.p_y"]) * e for arm, e in zip(arms, for_arms, strict=True)]


class CEVAE(SamplingEstimator):
    """Columns with two values are modelled as Bernoulli and the rest as normal. `standardize` concerns x alone."""

    rules: ClassVar[dict[str, Rule]] = SamplingEstimator.rules | {"hidden": SIZE, "latent": SIZE, "l2": WEIGHT}

    def __init__(
        self,
        *,
        hidden: int = 64,
        latent: int = 20,
        l2: float = 1e-4,
        lr: float = 1e-3,
        batch_size: int = 100,
        steps: int = 4000,
        draws: int = 500,
        standardize: bool = True,
        compile: bool = False,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.hidden = hidden
        self.latent = latent
        self.l2 = l2
        self.lr = lr
        self.batch_size = batch_size
        self.steps = steps
        self.draws = draws
        self.standardize = standardize
        self.compile = compile
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _network(self, table: Observed) -> CevaeNetwork:
        return CevaeNetwork(self.batch_size, table.x.shape[1], self.hidden, self.latent)

    def _tables(self, table: Observed) -> dict[str, Array]:
        return {"x": dense(table.x), "t": table.t, "y": table.y}  # every entry is reconstructed, zeros too

    def _settings(self, table: Observed, scaling: Scaling) -> dict[str, Array | float]:
        x = dense(table.x)
        low, high = x.min(axis=0), x.max(axis=0)
        binary = ((x == low) | (x == high)).all(axis=0)
        # An SD is a single weight, which at the networks' rate would need thousands of steps to come down from 1.
        return {"l2": self.l2, "noise_lr": 10 * self.lr, "binary": binary, "middle": (low + high) / 2}

    def _noise(self, rng: np.random.Generator) -> Array:
        return rng.standard_normal((4 + self.latent, self.draws))
