"""Distributions that have a density."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from noflite.arrays import Array
from noflite.distributions.base import Distribution, Moments, blocks, weighted_moments

LARGEST_NORMAL_SCORE = 37.0
"""Beyond this normal score, the probability of a tail underflows."""
LOWEST_LOG = -1e300
"""Stands in for the log of 0 where logs are subtracted, since -inf minus -inf is NaN."""
LOWEST_EXPONENT = -700
"""A floor for the argument of exp, which is slow where it underflows."""

_UPPER_KNOTS = np.array([0.6, 1.2, 1.8, 2.5, 3.2, 4.0, 5.0, 6.5, 8.5, 11.0, 14.0, 18.0])
_KNOT_NORMAL_SCORES = np.r_[-_UPPER_KNOTS[::-1], 0, _UPPER_KNOTS]
_ATOM_NORMAL_SCORES = np.linspace(-8, 8, 4000)
_MOMENT_NODES = 256  # about how many nodes the moments of one row take

QUADRATURE_ORDER = 3
"""The number of Gauss-Legendre nodes in each piece of an integral."""
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(QUADRATURE_ORDER)


@dataclass(frozen=True, eq=False, repr=False)
class Continuous(Distribution):
    """A `Distribution` that has a density.

    It is computed through the normal score z(x) = Φ⁻¹(F(x)), where F is its CDF and Φ the standard normal's. Unlike
    F, which rounds to 1, the normal score keeps its precision in both tails.

    Notes
    -----
    A subclass is a dataclass, as `Distribution` describes, with these three methods:

    ``__len__(self)``
        The number of rows.
    ``_evaluate(self, values)``
        The normal scores and the log-densities at values of shape (rows, k), as two arrays of that shape.
    ``_from_normal_scores(self, normal_scores)``
        The values that have these normal scores, of shape (rows, k). Infinite ones ask for the ends of the support.

    Override ``_find_moments`` if the moments have a closed form, and ``_knots`` if the density has jumps or kinks.
    `Normal` is the smallest example.
    """

    @abstractmethod
    def _evaluate(self, values: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def _from_normal_scores(self, normal_scores: Array) -> Array: ...

    def _at_normal_scores(self, normal_scores: Array) -> Array:
        """Give every row's values, of shape (rows, k), at the same k normal scores."""
        return self._from_normal_scores(self._for_each_row(normal_scores[None]))

    def _knots(self) -> Array:
        """Give sorted points, of shape (rows, k), that span the distribution and between which it is smooth."""
        return self._at_normal_scores(_KNOT_NORMAL_SCORES)

    def _cdf(self, values: Array) -> Array:
        normal_scores, _ = self._evaluate(values)
        return ndtr(normal_scores)

    def _log_prob(self, values: Array) -> Array:
        _, log_density = self._evaluate(values)
        return log_density

    def _quantile(self, levels: Array) -> Array:
        return self._from_normal_scores(ndtri(levels))

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        draws = rng.standard_normal((len(self), count))
        for rows in blocks(len(self), count):
            draws[rows] = self[rows]._from_normal_scores(draws[rows])
        return draws

    def _atoms(self) -> Iterator[tuple[Array, Array]]:
        probabilities = normal_weights(_ATOM_NORMAL_SCORES)
        for part in blocks(len(probabilities), len(self)):
            yield self._at_normal_scores(_ATOM_NORMAL_SCORES[part]), probabilities[part]

    def _find_moments(self) -> Moments:
        moments = np.empty((3, len(self)))
        for rows in blocks(len(self), _MOMENT_NODES):
            some = self[rows]
            nodes, weights = gauss_legendre(some._knots(), pieces=2)
            moments[:, rows] = weighted_moments(nodes, weights * np.exp(some._log_prob(nodes)))
        return Moments(*moments)


def normal_log_density(z: Array) -> Array:
    """Give the log of the standard normal density, -z² / 2 - log(2π) / 2, element by element."""
    return -0.5 * z * z - 0.5 * np.log(2 * np.pi)


def normal_weights(grid: Array) -> Array:
    """Give the weights, which sum to 1, of the trapezoid rule for a standard normal on an even grid."""
    weights = np.exp(normal_log_density(grid))
    return weights / weights.sum()


def gauss_legendre(knots: Array, pieces: int = 1) -> tuple[Array, Array]:
    """Give a composite Gauss-Legendre rule for integrating from each row's first knot to its last.

    Parameters
    ----------
    knots : ndarray of shape (rows, knots)
        Sorted within each row. The integrand should be smooth between them.
    pieces : int
        The number of equal pieces into which each gap between knots is cut.

    Returns
    -------
    nodes, weights : ndarray of shape (rows, k)
        The integral of f is about ``(weights * f(nodes)).sum(axis=1)``.
    """
    # The rule on [0, 1], which is then stretched over each gap.
    unit_nodes = ((np.arange(pieces)[:, None] + (_NODES + 1) / 2) / pieces).reshape(-1, 1)
    unit_weights = np.tile(_WEIGHTS / (2 * pieces), pieces)[:, None]
    gaps = np.diff(knots, axis=1)[:, None]
    nodes = knots[:, None, :-1] + gaps * unit_nodes
    weights = gaps * unit_weights
    return nodes.reshape(len(knots), -1), weights.reshape(len(knots), -1)
