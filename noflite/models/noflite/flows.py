"""Flow layers: increasing maps of the whole real line onto itself.

A layer holds no weights. It maps values (..., 1, batch) under raw parameters (..., size, batch or 1), which may be any
real numbers, and also gives the log of its slope.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor
from torch.nn import functional

from noflite.arrays import Array
from noflite.distributions.rational_quadratic import rise
from noflite.distributions.roots import Increasing, invert

_RAW_ONE = float(np.log(np.e - 1))  # softplus of it is 1
_LEAST_SLOPE = 1e-4
_LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))


@dataclass(frozen=True)
class Layer(ABC):
    units: int

    @abstractmethod
    def start(self) -> Array:
        """Raw parameters under which the layer is close to the identity."""

    @abstractmethod
    def __call__(self, values: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]: ...

    def _centres(self) -> Array:
        return ndtri((np.arange(self.units) + 0.5) / self.units)


class Sigmoidal(Layer):
    """logit(sum_j w_j sigmoid(a_j y + b_j)): Huang et al., Neural Autoregressive Flows, 2018."""

    def start(self) -> Array:
        # Units that start alike get the same gradient and part only slowly, so the shifts are spread a little.
        return np.r_[np.full(self.units, _RAW_ONE), 0.3 * self._centres(), np.zeros(self.units)]

    def __call__(self, values: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        slopes, shifts, logits = raw.chunk(3, dim=-2)
        below, above, density = _logistic_mixture(values, slopes, shifts, logits - _log_sum(logits))
        return below - above, density - below - above


class Gaussianization(Layer):
    """Phi^-1 of the CDF of an equal mixture of logistic distributions: Meng et al., Gaussianization Flows, 2020."""

    def start(self) -> Array:
        spread = self._centres() * 0.7
        slope = np.pi / np.sqrt(3 * (1 - spread.var()))  # gives the mixture a variance of 1
        return np.r_[np.full(self.units, np.log(np.expm1(slope))), slope * spread]

    def __call__(self, values: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        slopes, shifts = raw.chunk(2, dim=-2)
        below, above, density = _logistic_mixture(values, slopes, shifts, -float(np.log(self.units)))
        lower = below < above
        tail = torch.where(lower, below, above)
        score, hazard = _lower_score(tail)
        return torch.where(lower, score, -score), density - tail - hazard


class Spline(Layer):
    """A rational-quadratic spline of `units` bins on [-4, 4], and the identity outside: Durkan et al., 2019."""

    bound = 4.0

    def start(self) -> Array:
        return np.r_[np.zeros(2 * self.units), np.full(self.units - 1, _RAW_ONE)]

    def bins(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Their widths and heights, and the slopes at their ends."""
        parts = raw.split([self.units, self.units, self.units - 1], dim=-2)
        widths, heights = (2 * self.bound * (0.01 / self.units + 0.99 * part.softmax(-2)) for part in parts[:2])
        end = torch.ones_like(raw[..., :1, :])
        return widths, heights, torch.cat([end, functional.softplus(parts[2]) + _LEAST_SLOPE, end], dim=-2)

    def __call__(self, values: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        widths, heights, slopes = self.bins(raw)
        inner = values.clamp(-self.bound, self.bound)
        rights = widths.cumsum(-2) - self.bound
        bins = torch.arange(self.units, device=raw.device)[:, None]
        chosen = bins == (rights[..., :-1, :] <= inner).sum(-2, keepdim=True)

        def pick(table: Tensor) -> Tensor:
            return (table * chosen).sum(-2, keepdim=True)

        width, height = pick(widths), pick(heights)
        secant = height / width
        place = ((inner - pick(rights)) / width + 1).clamp(0, 1)
        share, slope = rise(place, pick(slopes[..., :-1, :]) / secant, pick(slopes[..., 1:, :]) / secant)
        top = pick(heights.cumsum(-2)) - self.bound
        return top - height * (1 - share) + (values - inner), (slope * secant).log()


class Residual(Layer):
    """y + sum_j c_j tanh(a_j y + b_j), with sum |c_j a_j| below 0.98: Behrmann et al., Invertible ResNets, 2019."""

    def start(self) -> Array:
        return np.r_[np.ones(self.units), self._centres(), np.zeros(self.units)]

    def __call__(self, values: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        slopes, shifts, gains = raw.chunk(3, dim=-2)
        gains = gains / ((gains * slopes).abs().sum(-2, keepdim=True) / 0.98).clamp(min=1)
        hidden = torch.tanh(slopes * values + shifts)
        extra_slope = (gains * slopes * (1 - hidden * hidden)).sum(-2, keepdim=True)
        return values + (gains * hidden).sum(-2, keepdim=True), extra_slope.log1p()


LAYERS: dict[str, type[Layer]] = {
    "sigmoidal": Sigmoidal,
    "spline": Spline,
    "gaussianization": Gaussianization,
    "residual": Residual,
}


@dataclass(frozen=True)
class Flow:
    """`depth` layers of one kind, each reading its own block of the raw parameters."""

    layer: Layer
    depth: int

    def start(self) -> Array:
        return np.tile(self.layer.start(), self.depth)

    def __call__(self, values: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        log_slope = torch.zeros_like(values)
        for block in raw.chunk(self.depth, dim=-2) if self.depth else ():
            values, gain = self.layer(values, block)
            log_slope = log_slope + gain
        return values, log_slope

    def of_rows(self, raw: Array) -> Increasing:
        """The flow as a NumPy function, given each row's raw parameters, (rows, size)."""

        def forward(rows: Array, points: Array) -> tuple[Array, Array]:
            values, log_slope = self(
                torch.tensor(points, device="cpu")[:, None], torch.from_numpy(raw[rows])[:, :, None]
            )
            return values[:, 0].numpy(), log_slope[:, 0].numpy()

        return forward

    def inverse(self, latents: Array, raw: Array, tolerance: float = 1e-9) -> Array:
        """The values, (rows, k), that each row's flow maps to these latents."""
        return invert(self.of_rows(raw), latents, latents, 1 + np.abs(latents), tolerance)


def _log_sum(terms: Tensor) -> Tensor:
    """logsumexp over the units, written so that its gradient reuses the exponentials."""
    peak = terms.detach().amax(-2, keepdim=True)
    return peak + (terms - peak).exp().sum(-2, keepdim=True).log()


def _logistic_mixture(
    values: Tensor, raw_slopes: Tensor, shifts: Tensor, log_weights: Tensor | float
) -> tuple[Tensor, Tensor, Tensor]:
    """The logs of the CDF, of its complement and of the density. Nothing is clipped, so the tails stay exact."""
    slopes = functional.softplus(raw_slopes) + _LEAST_SLOPE
    scores = slopes * values + shifts
    below, above = functional.logsigmoid(scores), functional.logsigmoid(-scores)
    weighted = log_weights + below
    return _log_sum(weighted), _log_sum(log_weights + above), _log_sum(weighted + above + slopes.log())


def _lower_score(log_tail: Tensor) -> tuple[Tensor, Tensor]:
    """z <= 0 with log Phi(z) = log_tail, however small the tail, and log(phi(z) / Phi(z))."""

    def hazard(score: Tensor) -> Tensor:
        return np.log(2) - _LOG_ROOT_TWO_PI - torch.special.erfcx(-score / 2**0.5).log()

    fixed = log_tail.detach()
    depth = -2 * fixed.clamp(max=-30)
    score = torch.where(fixed > -30, torch.special.ndtri(fixed.exp()), -(depth - (2 * np.pi * depth).log()).sqrt())
    for target in (fixed, log_tail):  # Newton steps; the last carries the gradient
        log_hazard = hazard(score)
        score = score + (target + score * score / 2 + _LOG_ROOT_TWO_PI + log_hazard) * (-log_hazard).exp()
    return score, hazard(score)
