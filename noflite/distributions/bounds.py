"""Makarov's bounds on the probability of benefit, when the mean effect has a normal error."""

import numpy as np
from scipy.special import ndtr, ndtri

from noflite.arrays import Array
from noflite.distributions.base import blocks
from noflite.distributions.continuous import Continuous, normal_log_density

_STEPS = 96
_NORMAL_SCORES = ndtri(np.linspace(0, 1, _STEPS + 1)).clip(-4, 4)
_CERTAIN = 1e4  # a normal score at which Φ is exactly 0 or 1
_NARROW = 1e-4  # over a shorter segment, Φ is taken at its start


def expected_bounds(treated: Continuous, control: Continuous, error_sd: Array) -> tuple[Array, Array]:
    """Give the expectation, over a normal error E, of Makarov's bounds on P(Y1 + E > Y0 | E).

    With Q0 and Q1 the outcomes' quantile functions, the lower bound is at least p if and only if the error reaches::

        s(p) = min over u of Q0(u + p) - Q1(u)

    So its expectation is the integral of P(E >= s(p)) over p from 0 to 1. The upper bound is 1 less the lower bound on
    the opposite event.

    Parameters
    ----------
    treated, control : Continuous
        The distributions of Y1 and Y0.
    error_sd : ndarray of shape (rows,)
        Above 0.

    Returns
    -------
    low, high : ndarray of shape (rows,)
    """
    low = np.empty(len(treated))
    high = np.empty(len(treated))
    for rows in blocks(len(treated), _STEPS):
        # With the levels on the first axis, each minimum runs over whole contiguous rows.
        q1, q0 = (
            np.ascontiguousarray(arm[rows]._at_normal_scores(_NORMAL_SCORES).T) / error_sd[rows]
            for arm in (treated, control)
        )
        low[rows] = _expected_lower_bound(q1, q0)
        high[rows] = 1 - _expected_lower_bound(q0, q1)
    return low, high


def _expected_lower_bound(winner: Array, loser: Array) -> Array:
    """Take quantiles of shape (levels, rows), in SDs of the error. Between the levels, s(p) is taken to be linear."""
    margins = np.array([(winner[: len(winner) - step] - loser[step:]).max(axis=0) for step in range(len(winner))])
    margins = margins.clip(-_CERTAIN, _CERTAIN)
    chances = ndtr(margins)
    integrals = margins * chances + np.exp(normal_log_density(margins))  # x Φ(x) + φ(x) is the integral of Φ
    widths = np.diff(margins, axis=0)
    averages = np.divide(np.diff(integrals, axis=0), widths, out=chances[:-1], where=widths < -_NARROW)
    return averages.mean(axis=0).clip(0, 1)
