"""Mixture density networks (Bishop, 1994), averaged over the training rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import log_softmax
from torch import Tensor

from noflite.arrays import Array
from noflite.distributions import NormalMixture
from noflite.models.infs.heads import Head
from noflite.models.noflite.priors import NormalPrior
from noflite.rules import SIZE, Rule

from .comparator import Comparator

_LOG_VARIANCE_LIMIT = 20.0


@dataclass(frozen=True)
class MixtureHead(Head):
    """A mixture of normal distributions, p(y) = Σ_k w_k N(y; m_k, v_k).

    The outputs are the K means m, the K log variances log v, and K logits whose softmax is the weights w.

    Attributes
    ----------
    components : int
        The number K.
    """

    components: int

    @property
    def outputs(self) -> int:
        """The number of raw parameters, which is three for each component."""
        return 3 * self.components

    def log_density(self, y: Tensor, outputs: Tensor, free: Tensor, box: Tensor) -> Tensor:
        """Compute log Σ_k w_k N(y; m_k, v_k)."""
        means, log_variances, logits = outputs.chunk(3, dim=2)
        log_scales = log_variances.clamp(-_LOG_VARIANCE_LIMIT, _LOG_VARIANCE_LIMIT) / 2
        log_densities = NormalPrior().log_density((y - means) * (-log_scales).exp()) - log_scales
        return (log_densities + logits).logsumexp(2, keepdim=True) - logits.logsumexp(2, keepdim=True)

    def distribution(self, raw: Array, box: Array) -> NormalMixture:
        """Build each row's mixture."""
        means, log_variances, logits = np.split(raw, 3, axis=1)
        scales = np.exp(log_variances.clip(-_LOG_VARIANCE_LIMIT, _LOG_VARIANCE_LIMIT) / 2)
        return NormalMixture(means, scales, log_softmax(logits, axis=1))


@dataclass(kw_only=True, eq=False, repr=False)
class MDN(Comparator):
    """A mixture density network: each row's outcome is a mixture of normal distributions.

    Its population distribution is the plug-in estimate: the average of the training rows' distributions.

    Parameters
    ----------
    components : int, default=5
        The number of normal distributions in the mixture.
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
    Bishop (1994). Mixture Density Networks. Technical report, Aston University.
    """

    rules: ClassVar[dict[str, Rule]] = Comparator.rules | {"components": SIZE}

    components: int = 5

    def _head(self) -> MixtureHead:
        return MixtureHead(self.components)
