"""Flow layers: increasing maps of the whole real line onto itself.

A layer holds no weights. A network gives it *raw parameters*, which may be any real numbers, and the layer constrains
them itself. So each row can have its own map.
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
from noflite.training.layers import SOFTPLUS_INVERSE_OF_ONE

_LEAST_SLOPE = 1e-4
_LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))
# Units that start alike get the same gradient and part only slowly, so their initial centres are spread this much.
_SIGMOIDAL_SPREAD = 0.3
_GAUSSIANIZATION_SPREAD = 0.7
_EVEN_SHARE = 0.01  # this much of a spline's range is shared evenly among its bins, so that none vanishes
_LIPSCHITZ_BOUND = 0.98
_FAR_LOG_TAIL = -30  # below this log-probability, the first guess of a normal score is the asymptotic formula's


@dataclass(frozen=True)
class Layer(ABC):
    """A family of increasing maps z = f(y). A subclass writes `start` and ``__call__``, and is listed in `LAYERS`.

    Attributes
    ----------
    units : int
        The number K of its mixture components, bins or hidden units.
    """

    units: int

    @abstractmethod
    def start(self) -> Array:
        """Give raw parameters, of shape (size,), under which the layer is close to the identity."""

    @abstractmethod
    def __call__(self, values: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        """Apply the map.

        Parameters
        ----------
        values : Tensor of shape (..., 1, batch)
        raw : Tensor of shape (..., size, batch) or (..., size, 1)
            The raw parameters of each value, or of all alike.

        Returns
        -------
        latents, log_slope : Tensor of shape (..., 1, batch)
            f(y) and log f'(y).
        """

    def _normal_quantiles(self) -> Array:
        """Give one standard normal quantile for each unit, at evenly spaced levels."""
        return ndtri((np.arange(self.units) + 0.5) / self.units)


class Sigmoidal(Layer):
    """The deep sigmoidal flow's layer, f(y) = logit(Σ_j w_j sigmoid(a_j y + b_j)), of Huang et al. (2018).

    Its 3K raw parameters give the slopes a through a softplus, the shifts b, and the weights w through a softmax.
    """

    def start(self) -> Array:
        """Give slopes of 1, slightly different shifts and equal weights."""
        slopes = np.full(self.units, SOFTPLUS_INVERSE_OF_ONE)
        shifts = _SIGMOIDAL_SPREAD * self._normal_quantiles()
        return np.concatenate([slopes, shifts, np.zeros(self.units)])

    def __call__(self, values: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        """Give f(y) and log f'(y). With F for the mixture's CDF, f' = F' / (F (1 - F))."""
        raw_slopes, shifts, logits = raw.chunk(3, dim=-2)
        log_weights = logits - _log_sum_exp(logits)
        log_cdf, log_survival, log_density = _logistic_mixture(values, raw_slopes, shifts, log_weights)
        return log_cdf - log_survival, log_density - log_cdf - log_survival


class Gaussianization(Layer):
    """The Gaussianization flow's layer, f(y) = Φ⁻¹(Σ_j sigmoid(a_j y + b_j) / K), of Meng et al. (2020).

    Its 2K raw parameters give the slopes a through a softplus, and the shifts b. Φ is the standard normal CDF.
    """

    def start(self) -> Array:
        """Give a mixture with a mean of 0 and a variance of 1."""
        centres = self._normal_quantiles() * _GAUSSIANIZATION_SPREAD
        slope = np.pi / np.sqrt(3 * (1 - centres.var()))  # a logistic distribution's variance is π² / (3 slope²)
        raw_slopes = np.full(self.units, np.log(np.expm1(slope)))
        return np.concatenate([raw_slopes, slope * centres])

    def __call__(self, values: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        """Give f(y) and log f'(y). With F for the mixture's CDF, f' = F' / φ(f)."""
        raw_slopes, shifts = raw.chunk(2, dim=-2)
        log_cdf, log_survival, log_density = _logistic_mixture(values, raw_slopes, shifts, -float(np.log(self.units)))
        # Work in the smaller tail, which keeps its precision, and use the normal's symmetry.
        is_lower = log_cdf < log_survival
        log_tail = torch.where(is_lower, log_cdf, log_survival)
        score, log_hazard = _lower_score(log_tail)
        return torch.where(is_lower, score, -score), log_density - log_tail - log_hazard


class Spline(Layer):
    """A monotone rational-quadratic spline of K bins on [-4, 4], and the identity outside (Durkan et al., 2019).

    Take a bin of width w and height h, whose secant is s = h / w and whose end slopes are d₀ and d₁. At the share p of
    its width, f has risen by h (s p² + d₀ p (1 - p)) / (s + (d₀ + d₁ - 2s) p (1 - p)).

    Its 3K - 1 raw parameters give the widths and the heights through a softmax each, and the slopes at the inner knots
    through a softplus. The slopes at the two outer knots are 1.
    """

    bound = 4.0

    def start(self) -> Array:
        """Give equal bins and slopes of 1."""
        return np.concatenate([np.zeros(2 * self.units), np.full(self.units - 1, SOFTPLUS_INVERSE_OF_ONE)])

    def bins(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Turn raw parameters into bins.

        Parameters
        ----------
        raw : Tensor of shape (..., 3K - 1, batch)

        Returns
        -------
        widths, heights : Tensor of shape (..., K, batch)
        slopes : Tensor of shape (..., K + 1, batch)
            At the knots.
        """
        raw_widths, raw_heights, raw_slopes = raw.split([self.units, self.units, self.units - 1], dim=-2)
        widths = self._lengths(raw_widths)
        heights = self._lengths(raw_heights)
        outer_slope = torch.ones_like(raw[..., :1, :])
        inner_slopes = functional.softplus(raw_slopes) + _LEAST_SLOPE
        return widths, heights, torch.cat([outer_slope, inner_slopes, outer_slope], dim=-2)

    def __call__(self, values: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        """Give f(y) and log f'(y)."""
        widths, heights, slopes = self.bins(raw)
        inside = values.clamp(-self.bound, self.bound)
        right_edges = widths.cumsum(-2) - self.bound
        bins = torch.arange(self.units, device=raw.device)[:, None]
        is_own_bin = bins == (right_edges[..., :-1, :] <= inside).sum(-2, keepdim=True)

        def of_own_bin(by_bin: Tensor) -> Tensor:
            return (by_bin * is_own_bin).sum(-2, keepdim=True)

        width = of_own_bin(widths)
        height = of_own_bin(heights)
        secant = height / width
        share_of_width = ((inside - of_own_bin(right_edges)) / width + 1).clamp(0, 1)
        left_slope = of_own_bin(slopes[..., :-1, :]) / secant
        right_slope = of_own_bin(slopes[..., 1:, :]) / secant
        share_of_height, slope = rise(share_of_width, left_slope, right_slope)
        top = of_own_bin(heights.cumsum(-2)) - self.bound
        return top - height * (1 - share_of_height) + (values - inside), (slope * secant).log()

    def _lengths(self, raw: Tensor) -> Tensor:
        """Divide the spline's range among the bins."""
        return 2 * self.bound * (_EVEN_SHARE / self.units + (1 - _EVEN_SHARE) * raw.softmax(-2))


class Residual(Layer):
    """An invertible residual layer, f(y) = y + Σ_j c_j tanh(a_j y + b_j), after Behrmann et al. (2019).

    Its 3K raw parameters are the slopes a, the shifts b and the gains c. The gains are scaled down as far as is needed
    to keep Σ_j |c_j a_j| at most 0.98, so that f' stays positive.
    """

    def start(self) -> Array:
        """Give gains of 0, which is exactly the identity."""
        return np.concatenate([np.ones(self.units), self._normal_quantiles(), np.zeros(self.units)])

    def __call__(self, values: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        """Give f(y) and log f'(y)."""
        slopes, shifts, gains = raw.chunk(3, dim=-2)
        lipschitz = (gains * slopes).abs().sum(-2, keepdim=True)
        gains = gains / (lipschitz / _LIPSCHITZ_BOUND).clamp(min=1)
        hidden = torch.tanh(slopes * values + shifts)
        extra_slope = (gains * slopes * (1 - hidden * hidden)).sum(-2, keepdim=True)
        return values + (gains * hidden).sum(-2, keepdim=True), extra_slope.log1p()


LAYERS: dict[str, type[Layer]] = {
    "sigmoidal": Sigmoidal,
    "spline": Spline,
    "gaussianization": Gaussianization,
    "residual": Residual,
}
"""The kinds of layer, by the name that `Noflite` takes as `flow`."""


@dataclass(frozen=True)
class Flow:
    """A composition of layers of one kind. Each reads its own equal part of the raw parameters.

    Attributes
    ----------
    layer : Layer
    depth : int
        The number of layers. With 0, the flow is the identity.
    """

    layer: Layer
    depth: int

    def start(self) -> Array:
        """Give raw parameters, of shape (size,), under which the flow is close to the identity."""
        return np.tile(self.layer.start(), self.depth)

    def __call__(self, values: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        """Give the latents and the log of the flow's slope, which is the sum of its layers'. Shapes are a `Layer`'s."""
        log_slope = torch.zeros_like(values)
        if self.depth == 0:
            return values, log_slope
        for layer_raw in raw.chunk(self.depth, dim=-2):
            values, layer_log_slope = self.layer(values, layer_raw)
            log_slope = log_slope + layer_log_slope
        return values, log_slope

    def of_rows(self, raw: Array) -> Increasing:
        """Give the flow as a NumPy function of row numbers and points, from raw parameters of shape (rows, size)."""

        def forward(rows: Array, points: Array) -> tuple[Array, Array]:
            values = torch.tensor(points, device="cpu")[:, None]
            latents, log_slope = self(values, torch.from_numpy(raw[rows])[:, :, None])
            return latents[:, 0].numpy(), log_slope[:, 0].numpy()

        return forward

    def inverse(self, latents: Array, raw: Array, tolerance: float = 1e-9) -> Array:
        """Find the values that each row's flow maps to these latents, by Newton's method.

        Parameters
        ----------
        latents : ndarray of shape (rows, points)
        raw : ndarray of shape (rows, size)
        tolerance : float, default=1e-9
            The error allowed in the latents, relative to 1 + |latent|.

        Returns
        -------
        ndarray of shape (rows, points)
        """
        return invert(self.of_rows(raw), latents, latents, 1 + np.abs(latents), tolerance)


def _log_sum_exp(terms: Tensor) -> Tensor:
    """Compute logsumexp over the units, written so that its gradient reuses the exponentials."""
    peak = terms.detach().amax(-2, keepdim=True)
    return peak + (terms - peak).exp().sum(-2, keepdim=True).log()


def _logistic_mixture(
    values: Tensor, raw_slopes: Tensor, shifts: Tensor, log_weights: Tensor | float
) -> tuple[Tensor, Tensor, Tensor]:
    """Give log F, log(1 - F) and log F' for F(y) = Σ_j w_j sigmoid(a_j y + b_j), exactly even far in the tails."""
    slopes = functional.softplus(raw_slopes) + _LEAST_SLOPE
    logits = slopes * values + shifts
    log_cdfs = functional.logsigmoid(logits)
    log_survivals = functional.logsigmoid(-logits)
    weighted = log_weights + log_cdfs
    return (
        _log_sum_exp(weighted),
        _log_sum_exp(log_weights + log_survivals),
        _log_sum_exp(weighted + log_survivals + slopes.log()),
    )


def _lower_score(log_tail: Tensor) -> tuple[Tensor, Tensor]:
    """Solve log Φ(z) = log_tail for z <= 0, however small the tail. Give z and log(φ(z) / Φ(z))."""
    fixed = log_tail.detach()
    # Far out, z² ≈ u - log(2πu), where u = -2 log_tail.
    u = -2 * fixed.clamp(max=_FAR_LOG_TAIL)
    score = torch.where(fixed > _FAR_LOG_TAIL, torch.special.ndtri(fixed.exp()), -(u - (2 * np.pi * u).log()).sqrt())
    for target in (fixed, log_tail):  # two Newton steps, of which the last carries the gradient
        log_hazard = _log_hazard(score)
        score = score + (target + score * score / 2 + _LOG_ROOT_TWO_PI + log_hazard) * (-log_hazard).exp()
    return score, _log_hazard(score)


def _log_hazard(score: Tensor) -> Tensor:
    """Compute log(φ(z) / Φ(z)), which is the log of the slope of log Φ."""
    return np.log(2) - _LOG_ROOT_TWO_PI - torch.special.erfcx(-score / 2**0.5).log()
