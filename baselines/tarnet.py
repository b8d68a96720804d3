"""TARNet* (Shalit, Johansson and Sontag, 2017, with normal noise), averaged over the training rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from noflite.arrays import Array
from noflite.distributions import Normal
from noflite.models.infs.heads import Head
from noflite.models.noflite.priors import NormalPrior

from .comparator import Comparator


@dataclass(frozen=True)
class NormalHead(Head):
    """A normal distribution, N(y; m, s²). The output is the mean m, and each arm's free parameter is its log s."""

    free: ClassVar[int] = 1

    @property
    def outputs(self) -> int:
        """The number of outputs: only the mean depends on the row."""
        return 1

    @property
    def per_arm(self) -> bool:
        """Whether each arm has its own network, which it does."""
        return True

    def log_density(self, y: Tensor, outputs: Tensor, free: Tensor, box: Tensor) -> Tensor:
        """Compute log φ((y - m) / s) - log s."""
        return NormalPrior().log_density((y - outputs) * (-free).exp()) - free

    def distribution(self, raw: Array, box: Array) -> Normal:
        """Build each row's normal distribution."""
        return Normal(raw[:, 0], np.exp(raw[:, 1]))


class TARNet(Comparator):
    """A shared representation with a network for each arm's mean, plus normal noise with an SD for each arm.

    Its population distribution is the plug-in estimate: the average of the training rows' distributions. The INFs paper
    calls it TARNet*, because the original predicts only the means.

    Parameters
    ----------
    hidden : int, default=10
        The width of the representation and of the hidden layers.
    noise_r : float, default=0.01
        The SD of the training noise on the representation.
    noise_y : float, default=0.01
        The SD of the training noise on the standardised outcome.
    optimizer : {"adam", "sgd"}, default="sgd"
        Adam's learning rate falls to 0 along a cosine. SGD has a momentum of 0.9.
    lr : float, default=0.005
        The learning rate.
    batch_size : int, default=64
        The number of rows in a batch, half from each arm.
    steps : int, default=5000
        The number of gradient steps.
    compile, device, n_jobs, random_state
        As for `Noflite`.

    References
    ----------
    Shalit, Johansson and Sontag (2017). Estimating Individual Treatment Effect: Generalization Bounds and Algorithms.
    ICML.
    """

    def _head(self) -> NormalHead:
        return NormalHead()
