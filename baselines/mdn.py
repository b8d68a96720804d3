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
    """The means, log variances and logits of so many normal distributions."""

    components: int

    @property
    def outputs(self) -> int:
        return 3 * self.components

    def log_density(self, y: Tensor, outputs: Tensor, free: Tensor, box: Tensor) -> Tensor:
        means, log_variances, logits = outputs.chunk(3, dim=2)
        log_scales = log_variances.clamp(-_LOG_VARIANCE_LIMIT, _LOG_VARIANCE_LIMIT) / 2
        parts = NormalPrior().log_density((y - means) * (-log_scales).exp()) - log_scales
        return (parts + logits).logsumexp(2, keepdim=True) - logits.logsumexp(2, keepdim=True)

    def distribution(self, raw: Array, box: Array) -> NormalMixture:
        means, log_variances, logits = np.split(raw, 3, axis=1)
        scales = np.exp(log_variances.clip(-_LOG_VARIANCE_LIMIT, _LOG_VARIANCE_LIMIT) / 2)
        return NormalMixture(means, scales, log_softmax(logits, axis=1))


@dataclass(kw_only=True, eq=False, repr=False)
class MDN(Comparator):
    rules: ClassVar[dict[str, Rule]] = Comparator.rules | {"components": SIZE}

    components: int = 5

    def _head(self) -> MixtureHead:
        return MixtureHead(self.components)
