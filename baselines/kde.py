"""Doubly robust kernel density estimation: Kim, Kim and Kennedy (2018)."""

from dataclasses import dataclass
from typing import Literal

from noflite.distributions import SplineDistribution
from noflite.models.infs.correction import Histogram
from noflite.observed import Observed

from .smoothing import TwoStage, kernel_estimate
from .tarnet import NormalHead


@dataclass(kw_only=True, eq=False, repr=False)
class KDE(TwoStage):
    """Each arm's one-step estimate, smoothed by a Gaussian kernel k. It is made for populations only.

    With m(x) = E[k(Y - y) | x, a], the density of Y(a) at y is the mean over rows of::

        m(x_i) + 1[t_i = a] / P(a | x_i) * (k(y_i - y) - m(x_i))

    The conditional mean m is taken under a `TARNet`. The bandwidth follows Silverman's rule.

    Parameters
    ----------
    hidden : int, default=10
        The width of the representation and of the hidden layers.
    noise_r : float, default=0
        The SD of the training noise on the representation.
    noise_y : float, default=0
        The SD of the training noise on the standardised outcome.
    optimizer : {"adam", "sgd"}, default="adam"
        Adam's learning rate falls to 0 along a cosine. SGD has a momentum of 0.9.
    lr : float, default=0.001
        The learning rate.
    batch_size : int, default=32
        The number of rows in a batch, half from each arm.
    steps : int, default=10000
        The number of gradient steps.
    compile, device, n_jobs, random_state
        As for `Noflite`.

    References
    ----------
    Kim, Kim and Kennedy (2018). Causal Effects Based on Distributional Distances.
    """

    noise_r: float = 0.0
    noise_y: float = 0.0
    optimizer: Literal["adam", "sgd"] = "adam"
    lr: float = 0.001
    batch_size: int = 32
    steps: int = 10_000

    def _head(self) -> NormalHead:
        return NormalHead()

    def _smooth(self, histogram: Histogram, arm: int, table: Observed) -> SplineDistribution:
        points, masses = histogram.points()
        return kernel_estimate(points, masses, table.y[table.t == arm], table.y)
