"""GANITE: Yoon, Jordon and van der Schaar, Estimation of Individualized Treatment Effects using GANs, ICLR 2018."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array
from noflite.data.observed import Observed
from noflite.data.scaling import Scaling
from noflite.rules import SIZE, WEIGHT, Rule
from noflite.training.batches import Draw, column, covariates
from noflite.training.layers import MLP, Inputs, Tensors, Weight, cross_entropy, layout_of, of_arm
from noflite.training.network import Network, Update
from noflite.training.optimizers import Optimizer

from .sampling import SamplingEstimator


def _mean(terms: Tensor) -> Tensor:
    return terms.mean((1, 2, 3))


@dataclass(frozen=True)
class GaniteNetwork(Network):
    """Two GANs in turn. The imputer fills in each row's missing outcome; the generator then learns the pairs from x."""

    columns: int
    hidden: int

    @cached_property
    def _nets(self) -> dict[str, MLP]:
        x, h = self.columns, self.hidden

        def net(name: str, inputs: tuple[int, ...], widths: tuple[int, ...], copies: int = 1) -> MLP:
            return MLP(name, inputs, widths, copies, "relu", activate_last=name.endswith("trunk"), start="glorot")

        nets = [
            net("imputer.trunk", (x, 4), (h, h)),
            net("imputer.heads", (h,), (h, 1), copies=2),
            net("arm_critic.net", (x, 2), (h, h, 1)),
            net("generator.trunk", (x, 2), (h, h)),
            net("generator.heads", (h,), (h, 1), copies=2),
            net("pair_critic.net", (x, 2), (h, h, 1)),
        ]
        return {net.name: net for net in nets}

    def layout(self) -> dict[str, Weight]:
        return layout_of(*self._nets.values())

    def stages(self) -> list[list[Update]]:
        noise = Draw("uniform", (1, 2, self.batch_size))
        first = {"rows": Draw("rows", (1, self.batch_size)), "imputer_noise": noise}
        second = first | {"generator_noise": noise}
        return [
            [
                Update(self.arm_critic_loss, {"arm_critic": Optimizer()}, first, repeats=2),
                Update(self.imputer_loss, {"imputer": Optimizer()}, first),
            ],
            [
                Update(self.pair_critic_loss, {"pair_critic": Optimizer()}, second, repeats=2),
                Update(self.generator_loss, {"generator": Optimizer()}, second),
            ],
        ]

    def arm_critic_loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        return self._first_game(weights, batch)[0]

    def imputer_loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        critic_loss, factual_error = self._first_game(weights, batch)
        return batch["alpha"] * factual_error - critic_loss

    def pair_critic_loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        return self._second_game(weights, batch)[0]

    def generator_loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        critic_loss, pair_error = self._second_game(weights, batch)
        return batch["beta"] * pair_error - critic_loss

    def sample(self, weights: Tensors, x: Tensor, noise: Tensor) -> list[Tensor]:
        code = self._nets["generator.trunk"](weights, x, noise)
        return [self._nets["generator.heads"](of_arm(weights, arm), code) for arm in (0, 1)]

    def _first_game(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensor]:
        """The critic guesses which outcome of the completed pair is the real one."""
        x = covariates(batch)
        pair, factual_error = self._complete(weights, batch, x)
        logits = self._nets["arm_critic.net"](weights, x, pair)
        return _mean(cross_entropy(logits, column(batch, "t"))), factual_error

    def _second_game(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensor]:
        """The critic tells completed pairs from generated ones."""
        x = covariates(batch)
        completed, _ = self._complete(weights, batch, x)
        generated = self._pair("generator", weights, x, 2 * batch["generator_noise"] - 1)
        real, fake = self._nets["pair_critic.net"](weights, x, torch.cat([completed, generated], dim=1)).chunk(2, dim=1)
        return _mean(cross_entropy(real, 1.0) + cross_entropy(fake, 0.0)), _mean((generated - completed).square())

    def _complete(self, weights: Tensors, batch: Tensors, x: Inputs) -> tuple[Tensor, Tensor]:
        t, y = column(batch, "t"), column(batch, "y")
        pair = self._pair("imputer", weights, x, torch.cat([t, y, 2 * batch["imputer_noise"] - 1], dim=2))
        factual = torch.cat([1 - t, t], dim=2)
        miss = factual * (y - pair)
        return pair + miss, _mean(miss.square().sum(2, keepdim=True))

    def _pair(self, name: str, weights: Tensors, x: Inputs, extra: Tensor) -> Tensor:
        """Both outcomes, on the features axis."""
        return self._nets[f"{name}.heads"](weights, self._nets[f"{name}.trunk"](weights, x, extra)).transpose(1, 2)


class GANITE(SamplingEstimator):
    """`steps` counts the iterations of each stage. `standardize` concerns x alone."""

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
        return rng.uniform(-1, 1, (2, self.draws))
