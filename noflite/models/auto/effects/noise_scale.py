"""How loud each row's noise is, so that the effect stage can weight quiet rows more."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array

_STEPS = 8
_DAMPING = 0.7
_PENALTY = 100.0
_FLOOR = 0.3  # of the average scale
_CAPPED_LEVEL = 0.99
_MOST_RATIO = 20.0
_MOST_LEVERAGE = 0.9


@dataclass(frozen=True)
class NoiseScale:
    """A row's absolute noise relative to the average row's: hypot(exp(regressors @ coefficients), floor).

    The regressors are a constant, each column's rank, and the square of the prognosis' rank and its value.

    Attributes
    ----------
    coefficients : ndarray
    rank_scales : ndarray of shape (columns,)
        They standardise the ranks.
    floor : float
    """

    coefficients: Array
    rank_scales: Array
    floor: float

    @classmethod
    def fit(cls, noise: Array, inputs: Array, ranks: Array) -> tuple[NoiseScale, Array]:
        """Fit a gamma regression with a ridge penalty.

        Parameters
        ----------
        noise : ndarray of shape (rows,)
        inputs, ranks : ndarray of shape (rows, columns)
            Standardised features and their ranks from 0 to 1. The last is the prognosis.

        Returns
        -------
        model : NoiseScale
        left_out : ndarray of shape (rows,)
            Each row's scale had it been left out, to first order. They average 1.
        """
        sizes = np.abs(noise) + 1e-12
        sizes = np.minimum(sizes, np.quantile(sizes, _CAPPED_LEVEL))
        sizes /= sizes.mean()
        rank_scales = np.maximum(ranks.std(axis=0), 0.1)
        design = _regressors(inputs, ranks, rank_scales)
        penalties = np.full(design.shape[1], _PENALTY * sizes.var() + 1e-3)
        penalties[0] = 0
        penalties[-3:] /= 10  # noise most often grows with the prognosis

        # Under a log link, Fisher scoring has the same matrix at every step.
        inverse = np.linalg.inv(design.T @ design + np.diag(penalties))
        coefficients = np.zeros(design.shape[1])
        for _ in range(_STEPS):
            scores = np.minimum(sizes * np.exp(-design @ coefficients), _MOST_RATIO) - 1
            coefficients += _DAMPING * inverse @ (scores @ design - penalties * coefficients)
        leverage = np.minimum(np.einsum("rc,rc->r", design @ inverse, design), _MOST_LEVERAGE)
        left_out = np.exp(design @ coefficients - leverage / (1 - leverage) * scores)

        floor = _FLOOR * left_out.mean()
        left_out = np.hypot(left_out, floor)
        average = left_out.mean()
        coefficients[0] -= np.log(average)
        return cls(coefficients, rank_scales, float(floor / average)), left_out / average

    def __call__(self, inputs: Array, ranks: Array) -> Array:
        """Give the scale of each of these rows."""
        return np.hypot(np.exp(_regressors(inputs, ranks, self.rank_scales) @ self.coefficients), self.floor)


def _regressors(inputs: Array, ranks: Array, rank_scales: Array) -> Array:
    columns = (ranks - 0.5) / rank_scales
    return np.column_stack([np.ones(len(ranks)), columns, columns[:, -1] ** 2 - 1, inputs[:, -1]])
