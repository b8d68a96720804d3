"""The backward pass of MARS, which removes the weakest term again and again.

Let X hold the terms' values, A be the inverse of X'X, and b = A X'y be the least-squares coefficients. Removing term j
raises the residual sum of squares (RSS) by b[j]² / A[j, j]. So the *gain* of keeping it is

    b[j]² / A[j, j] / s²  -  cost(j),

where s² is the noise variance. The fit without it follows exactly from

    b  <-  b - A[j] b[j] / A[j, j],        A  <-  A - outer(A[j], A[j]) / A[j, j],

so only one matrix is ever inverted.
"""

from collections.abc import Sequence

import numpy as np

from noflite.arrays import Array
from noflite.models.auto.search.weights import UNWEIGHTED, RowWeights

_RIDGE = 1e-6  # keeps X'X invertible
_DEGREES_OF_FREEDOM_PER_TERM = 3  # more than 1, because the term was chosen as well as fitted


def backward_pass(
    values: Array, y: Array, costs: Array, thresholds: Sequence[float], weights: RowWeights = UNWEIGHTED
) -> Array:
    """For each threshold in turn, remove the weakest term until all that are left gain at least that much.

    Parameters
    ----------
    values : ndarray of shape (rows, terms)
        The first term is the intercept, which is always kept.
    y : ndarray of shape (rows,)
    costs : ndarray of shape (terms,)
    thresholds : sequence of float
        In increasing order.
    weights : RowWeights, optional

    Returns
    -------
    ndarray of shape (terms, thresholds)
        The least-squares coefficients, which are 0 for the terms that were removed.
    """
    values = weights.scaled(values.T).T
    scales = np.sqrt((values**2).mean(axis=0))
    regression = _Regression(values / scales, weights.scaled(y), len(y) / weights.design_effect)
    path = []
    for threshold in thresholds:
        while regression.kept.sum() > 1:
            gains = np.where(regression.kept, regression.deviance_increases() - costs, np.inf)
            weakest = 1 + int(gains[1:].argmin())
            if gains[weakest] >= threshold:
                break
            regression.remove(weakest)
        path.append(regression.coefficients * regression.kept / scales)
    return np.column_stack(path)


class _Regression:
    """A least-squares fit from which terms can be removed."""

    def __init__(self, values: Array, y: Array, effective_rows: float) -> None:
        self.rows = effective_rows
        terms = values.shape[1]
        self.kept = np.ones(terms, bool)
        self.inverse_gram = np.linalg.inv(values.T @ values + _RIDGE * np.eye(terms))
        self.coefficients = self.inverse_gram @ (values.T @ y)
        self.rss = np.sum((y - values @ self.coefficients) ** 2) + 1e-8

    def rss_increases(self) -> Array:
        """Give how much the removal of each term would raise the RSS."""
        return self.coefficients**2 / np.maximum(self.inverse_gram.diagonal(), 1e-300)

    def deviance_increases(self) -> Array:
        """Give the same increases divided by the noise variance, which is the RSS over its degrees of freedom."""
        degrees_of_freedom = max(self.rows - _DEGREES_OF_FREEDOM_PER_TERM * self.kept.sum(), self.rows / 4)
        return self.rss_increases() * degrees_of_freedom / self.rss

    def remove(self, term: int) -> None:
        """Refit without one term."""
        self.kept[term] = False
        self.rss += self.rss_increases()[term]
        ratios = self.inverse_gram[term] / self.inverse_gram[term, term]
        self.coefficients = self.coefficients - ratios * self.coefficients[term]
        self.inverse_gram = self.inverse_gram - np.outer(ratios, self.inverse_gram[term])
