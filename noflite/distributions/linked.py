"""Positive and bounded distributions: a latent variable on the whole line, passed through an inverse link."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from noflite.arrays import Array
from noflite.distributions.base import Moments, blocks, weighted_moments
from noflite.distributions.continuous import Continuous, normal_weights
from noflite.distributions.roots import invert

_MOMENT_NORMAL_SCORES = np.linspace(-7.5, 7.5, 76)
_MOMENT_WEIGHTS = normal_weights(_MOMENT_NORMAL_SCORES)
_MEAN_TOLERANCE = 1e-5  # on the latent scale
_NEAREST_TO_ZERO = 1e-100
_NEAREST_TO_ONE = 1 - 1e-15


class Link(NamedTuple):
    """An increasing map from the values between 0 and `top` onto the whole line.

    Attributes
    ----------
    top : float
        1 or infinity.
    to_latent, from_latent : callable
        The map and its inverse.
    slope : callable
        The derivative of `from_latent`, as a function of the value that it gives.
    """

    top: float
    to_latent: Callable[[Array], Array]
    from_latent: Callable[[Array], Array]
    slope: Callable[[Array], Array]

    def inside(self, values: Array) -> Array:
        """Move values that lie at or beyond an end to just inside it."""
        return values.clip(_NEAREST_TO_ZERO, min(self.top * _NEAREST_TO_ONE, 1 / _NEAREST_TO_ZERO))


LINKS = {
    "softplus": Link(
        top=np.inf,
        to_latent=lambda value: value + np.log(-np.expm1(-value)),
        from_latent=lambda latent: np.maximum(latent, 0) + np.log1p(np.exp(-np.abs(latent))),
        slope=lambda value: -np.expm1(-value),
    ),
    "logistic": Link(top=1.0, to_latent=logit, from_latent=expit, slope=lambda value: value * (1 - value)),
}
"""The links, by the names of their inverses."""


@dataclass(frozen=True, eq=False, repr=False)
class Linked(Continuous):
    """The distribution of unit * g(Z), where Z is a latent variable and g is an inverse link.

    Parameters
    ----------
    latent : Continuous
        The distribution of Z.
    link : {"softplus", "logistic"}
        The softplus, log(1 + exp(z)), gives positive values. It is exponential well below `unit` and linear well above
        it. The logistic function, 1 / (1 + exp(-z)), gives values between 0 and `unit`.
    unit : float
        A negative one reflects the distribution about 0.

    Examples
    --------
    >>> from noflite.distributions import Normal
    >>> Linked(Normal(np.zeros(1), np.ones(1)), "logistic", 100.0).quantile([0, 0.5, 1])
    array([[  0.,  50., 100.]])
    """

    latent: Continuous
    link: str
    unit: float

    def __len__(self) -> int:
        return len(self.latent)

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        link = LINKS[self.link]
        scaled = values / self.unit
        inside = link.inside(scaled)
        normal_scores, log_density = self.latent._evaluate(link.to_latent(inside))
        log_density = log_density - np.log(abs(self.unit) * link.slope(inside))
        is_below, is_above = scaled <= 0, scaled >= link.top
        normal_scores = np.where(is_below, -np.inf, np.where(is_above, np.inf, normal_scores))
        return np.sign(self.unit) * normal_scores, np.where(is_below | is_above, -np.inf, log_density)

    def _from_normal_scores(self, normal_scores: Array) -> Array:
        link = LINKS[self.link]
        values = link.from_latent(self.latent._from_normal_scores(np.sign(self.unit) * normal_scores))
        return self.unit * np.where(np.isfinite(normal_scores), link.inside(values), values)

    def _find_moments(self) -> Moments:
        moments = np.empty((3, len(self)))
        for rows in blocks(len(self), len(_MOMENT_WEIGHTS)):
            moments[:, rows] = weighted_moments(self[rows]._at_normal_scores(_MOMENT_NORMAL_SCORES), _MOMENT_WEIGHTS)
        return Moments(*moments)


def centres_for_means(latent: Continuous, link: str, means: Array) -> Array:
    """Solve E[g(centre + Z)] = mean for each row's centre.

    Parameters
    ----------
    latent : Continuous
        The distribution of Z.
    link : {"softplus", "logistic"}
        The inverse link g.
    means : ndarray of shape (rows,)
        Strictly inside the range of g.

    Returns
    -------
    ndarray of shape (rows,)
    """
    centres = np.empty(len(means))
    for rows in blocks(len(means), len(_MOMENT_WEIGHTS)):
        centres[rows] = _solve(latent[rows]._at_normal_scores(_MOMENT_NORMAL_SCORES), LINKS[link], means[rows])
    return centres


def _solve(nodes: Array, link: Link, means: Array) -> Array:
    """Match the means on the latent scale, where they are nearly linear in the centres."""

    def latent_means(rows: Array, centres: Array) -> tuple[Array, Array]:
        values = link.from_latent(centres + nodes[rows])
        mean = link.inside(values @ _MOMENT_WEIGHTS)
        slope = np.maximum(link.slope(values) @ _MOMENT_WEIGHTS, _NEAREST_TO_ZERO) / link.slope(mean)
        return link.to_latent(mean)[:, None], np.log(slope)[:, None]

    targets = link.to_latent(means)[:, None]
    return invert(latent_means, targets, targets - (nodes @ _MOMENT_WEIGHTS)[:, None], 4.0, _MEAN_TOLERANCE)[:, 0]
