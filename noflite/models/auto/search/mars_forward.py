"""The forward pass of MARS, which adds one term at a time.

A *candidate* is a parent times one more factor. The parents are the intercept, the two arms' indicators, every term
added so far, and every such term with one factor left out. Adding a candidate v has the *gain*

    <v, r>² / (|v|² - |Q v|²) / s²  -  cost(v),

where r is the residual, the rows of Q are an orthonormal basis of the terms so far, and s² is the noise variance. The
first part is the decrease in RSS / s², and so about the decrease in deviance. The cost is that of the new factor's
knot or power, plus a cost for each of the candidate's factors after the first, not counting one of the arm.

Two shortcuts keep the pass quick.

- Candidates aren't scored afresh at each step. A new term adds one row q to Q, and takes <q, r> q from r. So <v, r>
  falls by <q, r> <v, q>, and the orthogonal squared norm by <v, q>². This update is exact, and needs only <v, q>.
- Those scores are kept for a coarse grid of knots, and choose only the parent and the column. The factor is then
  chosen on a fine grid of that one column. A gain changes little from one knot to the next, so the coarse grid seldom
  misses a good column.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.models.auto.search.factors import POWER, Factor, Term, arm_indicators, term_values
from noflite.models.auto.search.knots import N_SHAPES, Bins, KnotGrid, collinearity_floor
from noflite.models.auto.search.weights import UNWEIGHTED, RowWeights

# Costs are in deviance. They allow for a choice being the best of many, which gains something even on pure noise.
_KNOT_COST = 10.0
_INTERACTION_COST = 7.0
_POWER_COSTS = (0.0, 1.0, 2.0, np.inf)  # of x, x², x³ and x⁴
_MAX_CHARGED_KNOTS = 2  # in one term

_COARSE_BINS = 20
_FINE_BINS = 400
_MAX_PARENTS = 120
_MAX_DEGREE = 4
_MIN_SUPPORT = 8  # the rows on which a candidate isn't 0

_CLEAR_GAIN = 3.0
_PATIENCE = 4  # the pass ends after this many tries without a clear gain
_MAX_TRIES_PER_TERM = 20


@dataclass
class _Candidates:
    """What the gains of some candidates are computed from.

    Each array has shape (shapes, positions) for one parent, or (parents, shapes, positions) for several.

    Attributes
    ----------
    residual_inner_products : ndarray
        The inner product with the residual, <v, r>.
    orthogonal_squared_norms : ndarray
        The squared norm of the part that is orthogonal to the current terms, |v|² - |Q v|².
    floors : ndarray
        The orthogonal squared norm below which the current terms count as spanning the candidate.
    costs : ndarray
        Infinite for a candidate that isn't allowed, or that has been tried.
    """

    residual_inner_products: Array
    orthogonal_squared_norms: Array
    floors: Array
    costs: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> _Candidates:
        """Allocate the arrays."""
        return cls(np.empty(shape), np.empty(shape), np.empty(shape), np.empty(shape))

    def store(self, parent_index: int, candidates: _Candidates) -> None:
        """Fill in the candidates of one parent."""
        self.residual_inner_products[parent_index] = candidates.residual_inner_products
        self.orthogonal_squared_norms[parent_index] = candidates.orthogonal_squared_norms
        self.floors[parent_index] = candidates.floors
        self.costs[parent_index] = candidates.costs

    def first(self, count: int) -> _Candidates:
        """Give a view of the candidates of the first `count` parents."""
        return _Candidates(
            self.residual_inner_products[:count],
            self.orthogonal_squared_norms[:count],
            self.floors[:count],
            self.costs[:count],
        )

    def gains(self, noise_variance: float) -> Array:
        """Give each candidate's gain, which is minus infinity if the current terms span it."""
        norms = self.orthogonal_squared_norms
        gains = self.residual_inner_products**2 / (noise_variance * np.maximum(norms, self.floors)) - self.costs
        return np.where(norms > self.floors, gains, -np.inf)


class ForwardPass:
    """Greedy forward selection of terms.

    Parameters
    ----------
    x : ndarray of shape (rows, columns)
        The features, and then the arm.
    y : ndarray of shape (rows,)
    weights : RowWeights, optional
    """

    def __init__(self, x: Array, y: Array, weights: RowWeights = UNWEIGHTED) -> None:
        rows, columns = x.shape
        self._x = x
        self._weights = weights
        self._arm_column = columns - 1
        self._coarse_grid = KnotGrid([Bins.of(x, column, _COARSE_BINS) for column in range(columns)], rows)
        self._fine_grids: dict[int, KnotGrid] = {}
        self._binary_columns = self._coarse_grid.binary_columns()

        # The least-squares fit so far, which starts as the intercept alone.
        self._terms: list[Term] = [()]
        self._orthonormal = weights.scaled(np.full((1, rows), rows**-0.5))  # Q, of shape (terms, rows)
        self._residual = weights.scaled(y - np.average(y, weights=weights.weight))

        self._parents: list[Term] = []
        self._parent_values = np.empty((rows, _MAX_PARENTS))
        self._candidates = _Candidates.empty((_MAX_PARENTS, N_SHAPES, len(self._coarse_grid.knots)))
        self._add_parent(())
        for indicator in arm_indicators(self._arm_column):
            self._add_parent((indicator,))

    def run(self, max_terms: int) -> list[Term]:
        """Add terms until they stop gaining or `max_terms` have been added, and give them, after the intercept."""
        weak_tries = 0
        for _ in range(_MAX_TRIES_PER_TERM * max_terms):
            if weak_tries == _PATIENCE or len(self._terms) > max_terms:
                break
            parent, column, coarse_gain = self._take_best_candidate()
            factor, gain = self._best_factor(parent, column)
            added = gain > 0 and self._add_term(tuple(sorted((*parent, factor))))
            # A candidate that looked strong and then wasn't added doesn't count, as the next best may still be good.
            if added and gain > _CLEAR_GAIN:
                weak_tries = 0
            elif added or coarse_gain < _CLEAR_GAIN:
                weak_tries += 1
        return self._terms

    def term_cost(self, term: Term) -> float:
        """Give the cost of a whole term, for its knots and its interactions, as the backward pass charges it."""
        knots = sum(factor.shape != POWER and factor.column not in self._binary_columns for factor in term)
        return _KNOT_COST * min(knots, _MAX_CHARGED_KNOTS) + _INTERACTION_COST * max(self._degree(term) - 1, 0)

    def _degree(self, term: Term) -> int:
        """Count a term's factors. The arm's doesn't count, so that an effect modifier costs no more than a feature."""
        return sum(factor.column != self._arm_column for factor in term)

    def _noise_variance(self) -> float:
        degrees_of_freedom = (len(self._residual) - len(self._terms)) / self._weights.design_effect
        return max(self._residual @ self._residual / degrees_of_freedom, 1e-8)

    def _values(self, term: Term) -> Array:
        return self._weights.scaled(term_values(self._x, [term])[:, 0])

    def _take_best_candidate(self) -> tuple[Term, int, float]:
        """Give the parent, column and gain of the best candidate on the coarse grid, and mark it as tried."""
        gains = self._candidates.first(len(self._parents)).gains(self._noise_variance())
        best = np.unravel_index(gains.argmax(), gains.shape)
        self._candidates.costs[best] = np.inf
        parent_index, _, position = best
        return self._parents[parent_index], int(self._coarse_grid.columns[position]), gains[best]

    def _best_factor(self, parent: Term, column: int) -> tuple[Factor, float]:
        """Give the factor on a column's fine grid that gains most with this parent, and that gain."""
        if column not in self._fine_grids:
            self._fine_grids[column] = KnotGrid([Bins.of(self._x, column, _FINE_BINS)], len(self._x))
        grid = self._fine_grids[column]
        gains = self._score(parent, grid).gains(self._noise_variance())
        shape, position = np.unravel_index(gains.argmax(), gains.shape)
        return grid.factor(int(shape), int(position)), gains[shape, position]

    def _score(self, parent: Term, grid: KnotGrid) -> _Candidates:
        """Score a parent times each factor of a grid, from scratch."""
        values = self._values(parent)
        # <parent * factor, u> = <factor, parent * u>, so one grid serves every parent.
        inner_products = grid.inner_products((values * np.vstack([self._residual, self._orthonormal])).T)
        coordinates = inner_products[..., 1:]  # Q v
        squared_norms = grid.squared_norms(values**2)

        costs = self._candidate_costs(parent, grid)
        costs[grid.support_sizes((values != 0).astype(float)) < _MIN_SUPPORT] = np.inf
        return _Candidates(
            residual_inner_products=inner_products[..., 0],
            orthogonal_squared_norms=squared_norms - np.einsum("spt,spt->sp", coordinates, coordinates),
            floors=collinearity_floor(squared_norms),
            costs=costs,
        )

    def _candidate_costs(self, parent: Term, grid: KnotGrid) -> Array:
        costs = grid.costs(_KNOT_COST, _POWER_COSTS)
        # A second step in a binary column would give either the parent again or 0.
        for factor in parent:
            if factor.column in self._binary_columns:
                costs[:, grid.columns == factor.column] = np.inf
        degrees = self._degree(parent) + (grid.columns != self._arm_column)
        costs += np.where(degrees > _MAX_DEGREE, np.inf, _INTERACTION_COST * np.maximum(degrees - 1, 0))
        return costs

    def _add_parent(self, parent: Term) -> None:
        index = len(self._parents)
        if index < _MAX_PARENTS and parent not in self._parents:
            self._parents.append(parent)
            self._parent_values[:, index] = self._values(parent)
            self._candidates.store(index, self._score(parent, self._coarse_grid))

    def _add_term(self, term: Term) -> bool:
        """Add a term to the fit, unless the current terms already span it, and tell whether it was added."""
        direction = self._orthogonal_direction(term)
        if direction is None:
            return False
        coefficient = float(direction @ self._residual)
        self._update_candidates(direction, coefficient)
        self._terms.append(term)
        self._orthonormal = np.vstack([self._orthonormal, direction])
        self._residual = self._residual - coefficient * direction

        self._add_parent(term)
        for left_out in range(len(term)):
            self._add_parent(term[:left_out] + term[left_out + 1 :])
        return True

    def _orthogonal_direction(self, term: Term) -> Array | None:
        """Give the unit vector q along the part of a term that is orthogonal to the current terms, if it has one."""
        values = self._values(term)
        direction = values
        for _ in range(2):  # the second pass of Gram-Schmidt removes the rounding error of the first
            direction = direction - (self._orthonormal @ direction) @ self._orthonormal
        if direction @ direction <= 1e-8 * (values @ values):
            return None
        return direction / np.linalg.norm(direction)

    def _update_candidates(self, direction: Array, coefficient: float) -> None:
        """Update every candidate v for a new direction q, whose coefficient is <q, r>."""
        count = len(self._parents)
        inner_products = self._coarse_grid.inner_products(self._parent_values[:, :count] * direction[:, None])
        along_direction = inner_products.transpose(2, 0, 1)  # <v, q>, of shape (parents, shapes, positions)
        self._candidates.residual_inner_products[:count] -= coefficient * along_direction
        self._candidates.orthogonal_squared_norms[:count] -= along_direction**2
