"""CCN in its adjusted form, FCCN: Zhou, Carson and Carlson, Collaborating Causal Networks, TMLR 2022."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from noflite.arrays import Array, Matrix
from noflite.data.observed import Observed
from noflite.data.scaling import Scaling
from noflite.distributions import Continuous, SplineDistribution, truncate
from noflite.models.neural import NeuralEstimator
from noflite.rules import RATE, SWITCH, TAIL, WEIGHT, Rule
from noflite.training.batches import Draw, column, covariates, row_mean, setting
from noflite.training.layers import MLP, Inputs, Tensors, Weight, cross_entropy, layout_of, of_arm
from noflite.training.network import Network, Update
from noflite.training.optimizers import Optimizer

_CODE = 25
_GRID_POINTS = 512
_SCORES = np.linspace(-3.3, 3.3, 45)


@dataclass(frozen=True)
class CcnNetwork(Network):
    """Each arm's CDF at u is a classifier of y < u. It reads a balanced code, a selection code and the propensity."""

    columns: int
    tiny_start: bool

    @cached_property
    def _nets(self) -> dict[str, MLP]:
        nets = [
            MLP("encoder.balanced", (self.columns,), (100, _CODE)),
            MLP("encoder.selection", (self.columns,), (100, _CODE)),
            MLP("head.propensity", (_CODE,), (1,)),
            MLP("head.cdf", (2 * _CODE + 1, 1), (100, 80, 1), copies=2, start="tiny" if self.tiny_start else "pytorch"),
            MLP("critic.critic", (_CODE,), (50, 1)),
        ]
        return {net.name.partition(".")[2]: net for net in nets}

    def layout(self) -> dict[str, Weight]:
        return layout_of(*self._nets.values())

    def stages(self) -> list[list[Update]]:
        rows = {"rows": Draw("rows", (2, self.arm_batch))}
        optimizers = {"encoder": Optimizer("rmsprop", "encoder_lr"), "head": Optimizer()}
        main = Update(self.loss, optimizers, rows | {"levels": Draw("uniform", (2, 1, self.arm_batch))})
        critic = Update(self.critic_loss, {"critic": Optimizer("rmsprop", "critic_lr", bound=0.01)}, rows, repeats=5)
        return [[main, critic]]

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        balanced, propensity, code = self._encode(weights, covariates(batch))
        u = torch.lerp(setting(batch, "low"), setting(batch, "high"), batch["levels"])
        below = (column(batch, "y") < u).to(u.dtype)
        terms = cross_entropy(self._nets["cdf"](weights, code, u), below)
        terms = terms + setting(batch, "beta") * cross_entropy(propensity, column(batch, "t"))
        return row_mean(batch, terms) + batch["alpha"] * self._wasserstein(weights, balanced)

    def critic_loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        return -self._wasserstein(weights, self._nets["balanced"](weights, covariates(batch)))

    def quantiles(self, grid: Array, weights: Tensors, x: Tensor) -> Tensor:
        """(rows, arms, scores): where each CDF, its values sorted along the grid, meets the scores."""
        code = self._encode(weights, x)[2].transpose(1, 3)
        u = x.new_tensor(grid).view(1, 1, 1, -1)
        logits = torch.cat([self._nets["cdf"](of_arm(weights, arm), code, u) for arm in (0, 1)], dim=2)[0]
        cdfs = np.sort(logits.double().sigmoid().cpu().numpy())
        cdfs[..., 0], cdfs[..., -1] = 0, 1
        levels = ndtr(_SCORES)
        return torch.from_numpy(np.array([[np.interp(levels, cdf, grid) for cdf in row] for row in cdfs]))

    def _encode(self, weights: Tensors, x: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        balanced, selection = self._nets["balanced"](weights, x), self._nets["selection"](weights, x)
        propensity = self._nets["propensity"](weights, selection)
        return balanced, propensity, torch.cat([balanced, selection, propensity.sigmoid()], dim=2)

    def _wasserstein(self, weights: Tensors, balanced: Tensor) -> Tensor:
        means = self._nets["critic"](weights, balanced).mean((2, 3))
        return means[:, 1] - means[:, 0]


class CCN(NeuralEstimator):
    """`alpha` weights the balance of the arms and `beta` the propensity's loss. `standardize` concerns x alone."""

    rules: ClassVar[dict[str, Rule]] = NeuralEstimator.rules | {
        "alpha": WEIGHT,
        "beta": WEIGHT,
        "encoder_lr": RATE,
        "critic_lr": RATE,
        "tiny_start": SWITCH,
        "truncation": TAIL,
    }
    prediction_settings = ("truncation",)
    network_: CcnNetwork

    def __init__(
        self,
        *,
        alpha: float = 5e-4,
        beta: float = 1e-5,
        lr: float = 1e-4,
        encoder_lr: float = 1e-4,
        critic_lr: float = 1e-3,
        tiny_start: bool = True,
        batch_size: int = 128,
        steps: int = 20_000,
        truncation: float = 0.0,
        standardize: bool = True,
        compile: bool = False,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.lr = lr
        self.encoder_lr = encoder_lr
        self.critic_lr = critic_lr
        self.tiny_start = tiny_start
        self.batch_size = batch_size
        self.steps = steps
        self.truncation = truncation
        self.standardize = standardize
        self.compile = compile
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _network(self, table: Observed) -> CcnNetwork:
        return CcnNetwork(self.batch_size, table.x.shape[1], self.tiny_start)

    def _settings(self, table: Observed, scaling: Scaling) -> dict[str, Array | float]:
        ends = {"low": table.y.min() - 1, "high": table.y.max() + 1}
        rates = {"encoder_lr": self.encoder_lr, "critic_lr": self.critic_lr}
        return {"alpha": self.alpha, "beta": self.beta, **rates, **ends}

    def _outcomes(self, x: Matrix) -> tuple[Continuous, Continuous]:
        grid = np.linspace(self.settings_["low"], self.settings_["high"], _GRID_POINTS)
        quantiles = self._predict(partial(self.network_.quantiles, grid), x, rows=8, dtype=np.float32)
        control, treated = (
            truncate(SplineDistribution.through(self.scaling_.outcomes(quantiles[:, arm]), _SCORES), self.truncation)
            for arm in (0, 1)
        )
        return control, treated
