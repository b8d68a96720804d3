"""CEVAE: Louizos et al., Causal Effect Inference with Deep Latent-Variable Models, NeurIPS 2017."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from noflite.arrays import Array
from noflite.data.scaling import Scaling
from noflite.observed import Observed, dense
from noflite.rules import SIZE, WEIGHT, Rule
from noflite.training.batches import Draw, column, row_mean, take
from noflite.training.layers import MLP, SOFTPLUS_INVERSE_OF_ONE, Tensors, Weight, cross_entropy, layout_of, of_arm
from noflite.training.network import Network, Stage, Update
from noflite.training.optimizers import Optimizer

from .sampling import SamplingEstimator

_LEAST_SCALE = 1e-4
_LEAST_X_SCALE = 0.05  # or a column that is nearly constant has unbounded likelihood
# An outcome's SD is a single weight, which at the networks' rate would need thousands of steps to come down from 1.
_NOISE_LR_FACTOR = 10
_SCALAR_DRAWS = 4  # besides z, a sample draws t, y, and the noise of the two potential outcomes


def _scale(raw: Tensor) -> Tensor:
    """Turn a raw output into an SD. It is 1 at zero, so that q(z | x, t, y) starts at the prior."""
    return functional.softplus(raw + SOFTPLUS_INVERSE_OF_ONE) + _LEAST_SCALE


def _normal_loss(values: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    """Compute minus a normal log density, without its constant."""
    return ((values - mean) / scale).square() / 2 + scale.log()


@dataclass(frozen=True)
class CevaeNetwork(Network):
    """A variational autoencoder in which a latent confounder z ~ N(0, I) explains x, t and y.

    The networks named p generate: p(x | z), p(t | z) and p(y | z, t). Those named q infer: q(t | x), q(y | x, t) and
    q(z | x, t, y). A network that depends on t has a copy for each arm.

    Attributes
    ----------
    columns : int
        The number of covariates.
    hidden : int
        The width of the hidden layers.
    latent : int
        The number of dimensions of z.
    """

    columns: int
    hidden: int
    latent: int

    @cached_property
    def _nets(self) -> dict[str, MLP]:
        def hidden(depth: int) -> tuple[int, ...]:
            return (self.hidden,) * depth

        nets = [
            MLP("net.p_x", (self.latent,), (*hidden(3), 2 * self.columns)),
            MLP("net.p_t", (self.latent,), (*hidden(2), 1)),
            MLP("net.p_y", (self.latent,), (*hidden(4), 1), copies=2),
            MLP("net.q_t", (self.columns,), (*hidden(2), 1)),
            MLP("net.q_y_trunk", (self.columns,), hidden(4), activate_last=True),
            MLP("net.q_y", (self.hidden,), (1,), copies=2),
            MLP("net.q_z_trunk", (self.columns, 1), hidden(4), activate_last=True),
            MLP("net.q_z", (self.hidden,), (2 * self.latent,), copies=2),
        ]
        return {net.name.removeprefix("net."): net for net in nets}

    def layout(self) -> dict[str, Weight]:
        """Describe the networks' weights, and each arm's raw SD of y under p and under q."""
        return layout_of(*self._nets.values()) | {"noise.p_y": Weight((2, 1, 1)), "noise.q_y": Weight((2, 1, 1))}

    def stages(self) -> list[Stage]:
        """Train all the weights on `loss`, by Adam."""
        draws = {"rows": Draw("rows", (2, self.arm_batch)), "z_draws": Draw("normal", (2, self.latent, self.arm_batch))}
        return [[Update(self.loss, {"net": Optimizer(l2="l2"), "noise": Optimizer(lr="noise_lr")}, draws)]]

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Compute minus the evidence lower bound, and minus the log-likelihood of the auxiliary q(t, y | x).

        That is the mean over rows of KL(q(z | x, t, y) ‖ p(z)) - log p(x, t, y | z) - log q(t, y | x), with one
        reparameterised draw of z for each row.
        """
        nets = self._nets
        x = take(batch, "x").mT
        y = column(batch, "y")
        t = column(batch, "t")
        z_mean, z_raw = nets["q_z"](weights, nets["q_z_trunk"](weights, x, y)).chunk(2, dim=2)
        z_scale = _scale(z_raw)
        z = z_mean + z_scale * batch["z_draws"]
        divergence = (z_mean.square() + z_scale.square() - 1) / 2 - z_scale.log()
        x_loss = self._covariate_loss(weights, batch, x, z)
        y_guess = nets["q_y"](weights, nets["q_y_trunk"](weights, x))
        row_losses = (
            divergence.sum(2, keepdim=True)
            + x_loss.sum(2, keepdim=True)
            + cross_entropy(nets["p_t"](weights, z), t)
            + _normal_loss(y, nets["p_y"](weights, z), _scale(weights["noise.p_y"]))
            + cross_entropy(nets["q_t"](weights, x), t)
            + _normal_loss(y, y_guess, _scale(weights["noise.q_y"]))
        )
        return row_mean(batch, row_losses)

    def sample(self, weights: Tensors, x: Tensor, noise: Tensor) -> list[Tensor]:
        """Draw t and y from q(t, y | x), then z given those, then both potential outcomes from that z.

        The noise is standard normal. `SamplingEstimator` gives the shapes.
        """
        nets = self._nets
        arms = [of_arm(weights, arm) for arm in (0, 1)]
        t_noise, y_noise, *outcome_noises, z_noise = noise.split([1, 1, 1, 1, self.latent], dim=2)
        is_treated = torch.special.ndtr(t_noise) < nets["q_t"](weights, x).sigmoid()

        y_features = nets["q_y_trunk"](weights, x)
        y_control, y_treated = (nets["q_y"](arm, y_features) + _scale(arm["noise.q_y"]) * y_noise for arm in arms)
        y = torch.where(is_treated, y_treated, y_control)

        z_features = nets["q_z_trunk"](weights, x, y)
        z_control, z_treated = (nets["q_z"](arm, z_features) for arm in arms)
        z_mean, z_raw = torch.where(is_treated, z_treated, z_control).chunk(2, dim=2)
        z = z_mean + _scale(z_raw) * z_noise
        return [
            nets["p_y"](arm, z) + _scale(arm["noise.p_y"]) * outcome_noise
            for arm, outcome_noise in zip(arms, outcome_noises, strict=True)
        ]

    def _covariate_loss(self, weights: Tensors, batch: Tensors, x: Tensor, z: Tensor) -> Tensor:
        """Compute -log p(x | z) for each column. A binary column's first output is a logit, and any other's a mean."""
        location, raw_scale = self._nets["p_x"](weights, z).chunk(2, dim=2)
        is_binary = batch["binary"][:, None, :, None] > 0
        is_high = x > batch["middle"][:, None, :, None]
        normal = _normal_loss(x, location, _scale(raw_scale) + _LEAST_X_SCALE)
        return torch.where(is_binary, cross_entropy(location, is_high.to(x.dtype)), normal)


class CEVAE(SamplingEstimator):
    """The causal effect variational autoencoder, which treats the covariates as noisy proxies of a latent confounder.

    Covariates with two values are modelled as Bernoulli, and the others as normal. It draws both outcomes together, so
    its distributions have no density and it takes no `rho`.

    Parameters
    ----------
    hidden : int, default=64
        The width of the hidden layers.
    latent : int, default=20
        The number of dimensions of the latent confounder.
    l2 : float, default=1e-4
        Adam's coupled weight decay.
    lr : float, default=1e-3
        The learning rate.
    batch_size : int, default=100
        The number of rows in a batch, half from each arm.
    steps : int, default=4000
        The number of gradient steps.
    draws : int, default=500
        The number of pairs of outcomes that make up each row's predicted distribution.
    standardize : bool, default=True
        Whether to standardise the covariates. The outcome always is.
    compile, device, n_jobs, random_state
        As for `Noflite`.

    References
    ----------
    Louizos, Shalit, Mooij, Sontag, Zemel and Welling (2017). Causal Effect Inference with Deep Latent-Variable Models.
    NeurIPS.
    """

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
        low = x.min(axis=0)
        high = x.max(axis=0)
        return {
            "l2": self.l2,
            "noise_lr": _NOISE_LR_FACTOR * self.lr,
            "binary": ((x == low) | (x == high)).all(axis=0),
            "middle": (low + high) / 2,
        }

    def _noise(self, rng: np.random.Generator) -> Array:
        return rng.standard_normal((_SCALAR_DRAWS + self.latent, self.draws))
