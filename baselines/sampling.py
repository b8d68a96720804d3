"""What the two generative baselines share: they give joint draws of the outcomes, and no density."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array, Matrix
from noflite.distributions import EmpiricalDistribution, paired
from noflite.errors import Unsupported
from noflite.models.neural import NeuralEstimator
from noflite.rules import SIZE, Rule
from noflite.training.layers import Tensors

_DRAWS_AT_ONCE = 4096


class SamplingEstimator(NeuralEstimator):
    """Every row is given the same random inputs, so its distribution doesn't depend on the rows beside it."""

    rules: ClassVar[dict[str, Rule]] = NeuralEstimator.rules | {"draws": SIZE}
    prediction_settings = ("draws",)
    draws: int

    @abstractmethod
    def _noise(self, rng: np.random.Generator) -> Array:
        """The random inputs of `network_.sample`, (inputs, draws)."""

    def _joint_draws(self, x: Matrix) -> tuple[Array, Array]:
        noise = torch.from_numpy(self._noise(np.random.default_rng([self.seed_, 3])))[None, None]

        def sample(weights: Tensors, rows: Tensor) -> Tensor:
            # The rows take the arms axis and the draws the batch axis, so that x passes the first layer only once.
            return torch.cat(self.network_.sample(weights, rows.transpose(1, 3), noise), dim=2)[0]

        draws = self.scaling_.outcomes(self._predict(sample, x, rows=max(1, _DRAWS_AT_ONCE // self.draws)))
        return draws[:, 0], draws[:, 1]

    def _outcomes(self, x: Matrix) -> tuple[EmpiricalDistribution, EmpiricalDistribution]:
        control, treated = self._joint_draws(x)
        return EmpiricalDistribution(control), EmpiricalDistribution(treated)

    def _effect(self, x: Matrix, rho: float | None) -> EmpiricalDistribution:
        if rho is not None:
            raise Unsupported(f"{type(self).__name__} draws both outcomes together, so it takes no rho.")
        control, treated = self._joint_draws(x)
        return paired(treated, control)
