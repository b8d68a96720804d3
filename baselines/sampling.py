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
_NOISE_STREAM = 3  # `Estimator` seeds its distributions with the streams 0 to 2


class SamplingEstimator(NeuralEstimator):
    """A generative model, whose distributions are the empirical ones of `draws` joint draws of both outcomes.

    Every row is given the same random inputs, so its distribution doesn't depend on the rows beside it.

    Notes
    -----
    A subclass writes ``_network`` and ``_settings``, as any `NeuralEstimator` does, and ``_noise``. Its network has a
    method ``sample(weights, x, noise)``. That takes covariates of shape (1, rows, columns, 1) and noise of shape
    (1, 1, inputs, draws), and gives the control and the treated outcomes, each of shape (1, rows, 1, draws).
    """

    rules: ClassVar[dict[str, Rule]] = NeuralEstimator.rules | {"draws": SIZE}
    prediction_settings = ("draws",)
    draws: int

    @abstractmethod
    def _noise(self, rng: np.random.Generator) -> Array:
        """Draw the random inputs of the network's ``sample``, with shape (inputs, draws)."""

    def _joint_draws(self, x: Matrix) -> tuple[Array, Array]:
        """Draw each row's control and treated outcomes in pairs. Both arrays have the shape (rows, draws)."""
        rng = np.random.default_rng([self.seed_, _NOISE_STREAM])
        noise = torch.from_numpy(self._noise(rng))[None, None]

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
