"""Distributions with a density, handled through the normal score z = Phi^-1(F(x)), which keeps its precision in both tails."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtr, ndtri

from noflite.arrays import Array
from noflite.distributions.base import Distribution, blocks, weighted_moments

LAST_SCORE = 37.0  # beyond it a tail's probability underflows
_KNOT_SCORES = np.array([0.6, 1.2, 1.8, 2.5, 3.2, 4.0, 5.0, 6.5, 8.5, 11.0, 14.0, 18.0])
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)
_ATOM_SCORES = np.linspace(-8, 8, 4000)


def normal_log_density(score: Array) -> Array:
    return -0.5 * score * score - 0.5 * np.log(2 * np.pi)


def mixed(scores: Array, log_densities: Array, log_weights: Array | float, axis: int) -> tuple[Array, Array]:
    """The normal score and log-density of a mixture, from those of its parts along an axis."""
    weights = np.exp(log_weights)
    # PyTorch's erfc is vectorised, and several times as fast as SciPy's.
    tails = torch.from_numpy(np.minimum(np.abs(scores), LAST_SCORE) * 0.5**0.5).erfc_().numpy() * (weights / 2)
    passed, signed = weights * ~np.signbit(scores), np.copysign(tails, scores).sum(axis)
    below, above = passed.sum(axis) - signed, (weights - passed).sum(axis) + signed
    terms = log_densities + log_weights
    peak = np.maximum(terms.max(axis, keepdims=True), -1e300)
    log_density = peak.squeeze(axis) + np.log(np.exp(np.maximum(terms - peak, -700)).sum(axis))
    return np.copysign(ndtri(np.minimum(below, above)), below - above), log_density


def gauss_legendre(knots: Array, pieces: int = 1) -> tuple[Array, Array]:
    """Nodes and weights, (rows, k), for integrating between sorted knots, each gap cut into equal pieces."""
    places = ((np.arange(pieces)[:, None] + (_NODES + 1) / 2) / pieces).reshape(-1, 1)
    shares = np.tile(_WEIGHTS / (2 * pieces), pieces)[:, None]
    gaps = np.diff(knots, axis=1)[:, None]
    return (knots[:, None, :-1] + gaps * places).reshape(len(knots), -1), (gaps * shares).reshape(len(knots), -1)


@dataclass(frozen=True, eq=False, repr=False)
class Continuous(Distribution):
    @abstractmethod
    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        """The normal score and the log-density."""

    @abstractmethod
    def _value(self, scores: Array) -> Array:
        """The inverse of the normal score."""

    def _knots(self) -> Array:
        """Sorted points, (rows, k), that span the distribution and between which its density is smooth."""
        return self._value(self._for_each_row(np.r_[-_KNOT_SCORES[::-1], 0, _KNOT_SCORES][None]))

    def _cdf(self, values: Array) -> Array:
        return ndtr(self._evaluate(values)[0])

    def _log_prob(self, values: Array) -> Array:
        return self._evaluate(values)[1]

    def _quantile(self, levels: Array) -> Array:
        return self._value(ndtri(levels))

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        draws = rng.standard_normal((len(self), count))
        for rows in blocks(len(self), count):
            draws[rows] = self[rows]._value(draws[rows])
        return draws

    def _atoms(self) -> Iterator[tuple[Array, Array]]:
        weights = np.exp(normal_log_density(_ATOM_SCORES))
        weights /= weights.sum()
        for part in blocks(len(weights), len(self)):
            yield self._value(self._for_each_row(_ATOM_SCORES[None, part])), weights[part]

    def _find_moments(self) -> tuple[Array, Array, Array]:
        moments = np.empty((3, len(self)))
        for rows in blocks(len(self), 256):
            distribution = self[rows]
            nodes, weights = gauss_legendre(distribution._knots(), pieces=2)
            moments[:, rows] = weighted_moments(nodes, weights * np.exp(distribution._log_prob(nodes)))
        return moments[0], moments[1], moments[2]
