"""Sparse regression on products of steps, hinges and powers, after MARS (Friedman, 1991).

It finds the jumps and interactions that networks blur. The model is linear in its *terms*,

    E[y | x, t] = b[0] + b[1] * term_1(x, t) + b[2] * term_2(x, t) + ...,

and each term is a product of *factors*: steps, hinges or powers of one column each. The arm t is a column like the
others, so the terms that involve it make up the treatment effect. One such term is 1[t = 1] * max(x_3 - 0.2, 0).

The terms are chosen greedily, to lower

    RSS / s²  +  the sum of the terms' costs,

where RSS is the residual sum of squares and s² the current estimate of the noise variance. The first part is the
deviance of normal noise. A term costs more for each knot and each interaction, because those were the best of many
choices and would have gained something even on pure noise. Each pass has its own tariff: the forward pass also
charges for powers, and the backward pass charges for at most two knots a term.

1. The forward pass, `search.mars_forward`, adds terms one at a time, each an earlier term times one more factor.
2. The backward pass, `search.mars_backward`, removes the weakest terms again, which gives ever smaller models.

Friedman's method has only hinges, adds them in mirrored pairs, and picks one size of model by generalised
cross-validation. Here three sizes are kept as members, and stacking weights them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from noflite.arrays import Array
from noflite.models.auto.learners.base import Learner, Options
from noflite.models.auto.search.factors import Factor, Term, term_values
from noflite.models.auto.search.inputs import widened_range, with_arm
from noflite.models.auto.search.mars_backward import backward_pass
from noflite.models.auto.search.mars_forward import ForwardPass
from noflite.models.auto.search.weights import RowWeights
from noflite.observed import Observed

THRESHOLDS = (2.0, 8.0, 20.0)
"""For each member, how much a term must lower the deviance, beyond its cost, to be kept."""

_MAX_TERMS = 100  # at an effort of 1
_MIN_ROWS_PER_TERM = 4
_SEARCHED_ROWS = 12_000
_BOX_MARGIN = 0.25


@dataclass(frozen=True)
class MARS(Learner):
    """Multivariate adaptive regression splines, with one member for each of the `THRESHOLDS`.

    Attributes
    ----------
    terms : list of Term
        The intercept, and then the terms that some member uses. The arm is the column after the last feature.
    coefficients : ndarray of shape (terms, members)
    box : ndarray of shape (2, features)
        Each feature's training range, widened on each side by a quarter. New rows are clipped to it, as the terms
        aren't trusted further out.
    """

    name = "pursuit"
    terms: list[Term]
    coefficients: Array
    box: Array

    @classmethod
    def fit(cls, table: Observed, options: Options) -> MARS:
        """Run the forward and the backward pass.

        Parameters
        ----------
        table : Observed
            Its rows must be in random order, because the forward pass sees only the first of a long table.
            Its sampling weights, if any, weight the least squares of both passes.
        options : Options
            The number of terms may grow with the square root of its `effort`.

        Returns
        -------
        MARS
        """
        x = with_arm(table.x, table.t)
        max_terms = min(round(_MAX_TERMS * options.effort**0.5), len(table) // _MIN_ROWS_PER_TERM)
        weights = RowWeights(table.weight)
        forward_pass = ForwardPass(x[:_SEARCHED_ROWS], table.y[:_SEARCHED_ROWS], weights.first(_SEARCHED_ROWS))
        terms = forward_pass.run(max_terms)

        costs = np.array([forward_pass.term_cost(term) for term in terms])
        coefficients = backward_pass(term_values(x, terms), table.y, costs, THRESHOLDS, weights)

        is_used = np.count_nonzero(coefficients, axis=1) > 0
        is_used[0] = True  # the intercept
        used_terms = [terms[index] for index in np.flatnonzero(is_used)]
        return cls(used_terms, coefficients[is_used], widened_range(table.x, _BOX_MARGIN))

    def predict(self, x: Array) -> Array:
        """Predict each member's mean in both arms, as an array of shape (members, rows, 2)."""
        return np.stack([self.predict_arm(x, arm) for arm in (0, 1)], axis=2)

    def predict_arm(self, x: Array, arm: int) -> Array:
        """Predict each member's mean in one arm, as an array of shape (members, rows)."""
        values = term_values(with_arm(x.clip(*self.box), np.full(len(x), arm)), self.terms)
        return (values @ self.coefficients).T

    def state(self) -> dict[str, Any]:
        """Give its fields, with each factor as a plain tuple (column, shape, knot)."""
        terms = [tuple(map(tuple, term)) for term in self.terms]
        return {"terms": terms, "coefficients": self.coefficients, "box": self.box}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> MARS:
        """Make the learner again from what `state` gave."""
        terms = [tuple(Factor(*factor) for factor in term) for term in state["terms"]]
        return cls(terms, state["coefficients"], state["box"])
