"""GANITE: Yoon, Jordon and van der Schaar, Estimation of Individualized Treatment Effects using GANs, ICLR 2018."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array
from noflite.data.scaling import Scaling
from noflite.observed import Observed
from noflite.rules import SIZE, WEIGHT, Rule
from noflite.training.batches import Draw, column, covariates
from noflite.training.layers import MLP, Inputs, Tensors, Weight, cross_entropy, layout_of, of_arm
from noflite.training.network import Network, Stage, Update
from noflite.training.optimizers import Optimizer

from .sampling import SamplingEstimator

_NOISE_INPUTS = 2
_DISCRIMINATOR_REPEATS = 2


def _mean(terms: Tensor) -> Tensor:
    """Average activations over all but the members' axis."""
    return terms.mean((1, 2, 3))


@dataclass(frozen=True)
class GaniteNetwork(Network):
    """Two generative adversarial networks, trained one after the other.

    In the paper's counterfactual block, an *imputer* reads (x, t, y) and noise, and fills in each row's missing
    outcome. Its discriminator guesses which outcome of the completed pair is the real one. In the ITE block, a
    *generator* reads x and noise, and gives both outcomes. Its discriminator tells those from the completed pairs.

    A batch is drawn from the whole table, so its arms axis has size 1.

    Attributes
    ----------
    columns : int
        The number of covariates.
    hidden : int
        The width of the hidden layers.
    """

    columns: int
    hidden: int

    @cached_property
    def _nets(self) -> dict[str, MLP]:
        net = partial(MLP, activation="relu", start="glorot")
        hidden = self.hidden
        nets = [
            net("imputer.trunk", (self.columns, 2 + _NOISE_INPUTS), (hidden, hidden), activate_last=True),
            net("imputer.heads", (hidden,), (hidden, 1), copies=2),
            net("arm_discriminator.net", (self.columns, 2), (hidden, hidden, 1)),
            net("generator.trunk", (self.columns, _NOISE_INPUTS), (hidden, hidden), activate_last=True),
            net("generator.heads", (hidden,), (hidden, 1), copies=2),
            net("pair_discriminator.net", (self.columns, 2), (hidden, hidden, 1)),
        ]
        return {net.name: net for net in nets}

    def layout(self) -> dict[str, Weight]:
        """Describe the weights. Each of the four networks is a group of its own."""
        return layout_of(*self._nets.values())

    def stages(self) -> list[Stage]:
        """Train the imputer and then the generator, by Adam. Each one's discriminator takes two steps to its one."""
        noise = Draw("uniform", (1, _NOISE_INPUTS, self.batch_size))
        imputer_draws = {"rows": Draw("rows", (1, self.batch_size)), "imputer_noise": noise}
        generator_draws = imputer_draws | {"generator_noise": noise}

        def discriminator(group: str, loss: Callable[[Tensors, Tensors], Tensor], draws: dict[str, Draw]) -> Update:
            return Update(loss, {group: Optimizer()}, draws, repeats=_DISCRIMINATOR_REPEATS)

        counterfactual_block = [
            discriminator("arm_discriminator", self.arm_discriminator_loss, imputer_draws),
            Update(self.imputer_loss, {"imputer": Optimizer()}, imputer_draws),
        ]
        ite_block = [
            discriminator("pair_discriminator", self.pair_discriminator_loss, generator_draws),
            Update(self.generator_loss, {"generator": Optimizer()}, generator_draws),
        ]
        return [counterfactual_block, ite_block]

    def arm_discriminator_loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Compute the cross-entropy of guessing t from x and the completed pair."""
        discriminator_loss, _ = self._counterfactual_losses(weights, batch)
        return discriminator_loss

    def imputer_loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Compute alpha times the mean squared error on the factual outcome, less `arm_discriminator_loss`."""
        discriminator_loss, factual_error = self._counterfactual_losses(weights, batch)
        return batch["alpha"] * factual_error - discriminator_loss

    def pair_discriminator_loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Compute the cross-entropy of telling completed pairs from generated ones."""
        discriminator_loss, _ = self._ite_losses(weights, batch)
        return discriminator_loss

    def generator_loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Compute beta times the mean squared error on the completed pair, less `pair_discriminator_loss`."""
        discriminator_loss, pair_error = self._ite_losses(weights, batch)
        return batch["beta"] * pair_error - discriminator_loss

    def sample(self, weights: Tensors, x: Tensor, noise: Tensor) -> list[Tensor]:
        """Generate both potential outcomes from noise that is uniform on (-1, 1). `SamplingEstimator` gives shapes."""
        features = self._nets["generator.trunk"](weights, x, noise)
        return [self._nets["generator.heads"](of_arm(weights, arm), features) for arm in (0, 1)]

    def _counterfactual_losses(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensor]:
        """Give the first discriminator's cross-entropy, and the imputer's mean squared error."""
        x = covariates(batch)
        completed, factual_error = self._complete(weights, batch, x)
        logits = self._nets["arm_discriminator.net"](weights, x, completed)
        return _mean(cross_entropy(logits, column(batch, "t"))), factual_error

    def _ite_losses(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensor]:
        """Give the second discriminator's cross-entropy, and the generator's mean squared error."""
        x = covariates(batch)
        completed, _ = self._complete(weights, batch, x)
        generated = self._pair("generator", weights, x, 2 * batch["generator_noise"] - 1)
        both = torch.cat([completed, generated], dim=1)  # on the spare arms axis, so that one pass judges both
        real, fake = self._nets["pair_discriminator.net"](weights, x, both).chunk(2, dim=1)
        discriminator_loss = _mean(cross_entropy(real, 1.0) + cross_entropy(fake, 0.0))
        return discriminator_loss, _mean((generated - completed).square())

    def _complete(self, weights: Tensors, batch: Tensors, x: Inputs) -> tuple[Tensor, Tensor]:
        """Give the imputer's pair with the factual outcome put back in, and its mean squared error on that outcome."""
        t = column(batch, "t")
        y = column(batch, "y")
        pair = self._pair("imputer", weights, x, torch.cat([t, y, 2 * batch["imputer_noise"] - 1], dim=2))
        is_factual = torch.cat([1 - t, t], dim=2)
        residual = is_factual * (y - pair)
        return pair + residual, _mean(residual.square().sum(2, keepdim=True))

    def _pair(self, name: str, weights: Tensors, x: Inputs, extra: Tensor) -> Tensor:
        """Run the imputer or the generator, and give both outcomes on the features axis."""
        features = self._nets[f"{name}.trunk"](weights, x, extra)
        return self._nets[f"{name}.heads"](weights, features).transpose(1, 2)


class GANITE(SamplingEstimator):
    """Generative adversarial networks for individual treatment effects.

    One GAN imputes each training row's counterfactual outcome, and a second learns to generate the completed pairs from
    the covariates alone. The generator tends to ignore its noise, so the distributions are far too narrow. They have no
    density, and it takes no `rho`.

    Parameters
    ----------
    hidden : int, default=30
        The width of the hidden layers.
    alpha : float, default=2
        The weight of the imputer's squared error on the factual outcome.
    beta : float, default=5
        The weight of the generator's squared error on the completed pair.
    lr : float, default=1e-3
        The learning rate, for Adam.
    batch_size : int, default=64
        The number of rows in a batch.
    steps : int, default=10000
        The number of gradient steps of each GAN. Its discriminator takes twice as many.
    draws : int, default=500
        The number of pairs of outcomes that make up each row's predicted distribution.
    standardize : bool, default=True
        Whether to standardise the covariates. The outcome always is.
    compile, device, n_jobs, random_state
        As for `Noflite`.

    References
    ----------
    Yoon, Jordon and van der Schaar (2018). GANITE: Estimation of Individualized Treatment Effects using Generative
    Adversarial Nets. ICLR.
    """

    rules: ClassVar[dict[str, Rule]] = SamplingEstimator.rules | {"hidden": SIZE, "alpha": WEIGHT, "beta": WEIGHT}

    def __init__(
        self,
        *,
        hidden: int = 30,
        alpha: float = 2.0,
        beta: float = 5.0,
        lr: float = 1e-3,
        batch_size: int = 64,
        steps: int = 10_000,
        draws: int = 500,
        standardize: bool = True,
        compile: bool = False,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.hidden = hidden
        self.alpha = alpha
        self.beta = beta
        self.lr = lr
        self.batch_size = batch_size
        self.steps = steps
        self.draws = draws
        self.standardize = standardize
        self.compile = compile
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _network(self, table: Observed) -> GaniteNetwork:
        return GaniteNetwork(self.batch_size, table.x.shape[1], self.hidden)

    def _settings(self, table: Observed, scaling: Scaling) -> dict[str, Array | float]:
        return {"alpha": self.alpha, "beta": self.beta}

    def _noise(self, rng: np.random.Generator) -> Array:
        return rng.uniform(-1, 1, (_NOISE_INPUTS, self.draws))
