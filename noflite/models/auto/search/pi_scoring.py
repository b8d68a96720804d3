"""Predicting how much each change to a candidate curve would lower the deviance, without refitting.

A *change* adds a factor to the curve, removes one, or exchanges one for another, which is how a knot moves. The
predictions treat the model as linear in its parameters, all of which are free to adjust. They are exact if the model
is linear and each bin holds one value. Otherwise they only rank the changes, and `pi_search` checks each by refitting.

As in `pi_least_squares`, J is the Jacobian, L L' = J J', and the rows of Q = L⁻¹ J are an orthonormal basis of the
tangent space. Here r is the part of the residual that is orthogonal to that space.

**Adding** a factor adds the vector v = parent * factor to the regression. The residual sum of squares (RSS) falls by

    <v, r>² / (|v|² - |Q v|²).

**Removing** a factor forces its weight w to 0. If c is the gradient of w by the parameters, the tangent space then
loses one direction, whose coordinates in Q are u = L⁻¹ c / |L⁻¹ c|. The model's component along that direction,
a = w / |L⁻¹ c|, goes back into the residual. So the RSS rises by a².

**Exchanging** is removing and then adding. With b = <u, Q v>, the RSS falls by

    (<v, r> + a b)² / (|v|² - |Q v|² + b²)  -  a²,

and the new factor's weight is that fraction without the square in its numerator. Adding alone is the case a = b = 0.

So every change is scored from |v|², <v, r> and Q v, and one `KnotGrid` gives those for all factors of all candidate
curves at once. A decrease in the RSS, divided by the noise variance, is to first order the decrease in deviance.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from noflite.arrays import Array
from noflite.models.auto.search.factors import Factor
from noflite.models.auto.search.knots import N_SHAPES, KnotGrid, collinearity_floor
from noflite.models.auto.search.pi_candidates import CandidateCurve, Candidates
from noflite.models.auto.search.pi_costs import Costs
from noflite.models.auto.search.pi_curves import constant, exponential, is_exponential
from noflite.models.auto.search.pi_least_squares import SumOfProducts
from noflite.models.auto.search.weights import RowWeights

# A new factor times its parent must be nonzero on one row in this many, but that number is kept within these limits.
_ROWS_PER_SUPPORTING_ROW = 100
_SUPPORT_LIMITS = (8, 20)


class Change(NamedTuple):
    """A change to a candidate curve.

    Attributes
    ----------
    removed, added : Factor or None
    weight : float
        The added factor's weight in the linearised model, from which a refit can start.
    predicted_decrease : float
        The predicted decrease in deviance, before any cost.
    """

    removed: Factor | None
    added: Factor | None
    weight: float
    predicted_decrease: float


def score_changes(
    model: SumOfProducts, candidate_curves: list[CandidateCurve], candidates: Candidates
) -> Iterator[list[Change]]:
    """Find the most promising changes to each candidate curve.

    Parameters
    ----------
    model : SumOfProducts
        Its weights should have been fitted.
    candidate_curves : list of CandidateCurve
    candidates : Candidates
        Their source.

    Yields
    ------
    list of Change
        For each curve in turn: its best addition, and for each of its factors the best exchange and the removal.
    """
    cholesky = model.linearisation.cholesky
    inverse_cholesky = solve_triangular(cholesky, np.eye(len(cholesky)), lower=True, check_finite=False)
    vectors = _residual_and_tangent_basis(model, inverse_cholesky)
    all_additions = _additions(candidate_curves, candidates, vectors, model.row_weights)
    for candidate, additions in zip(candidate_curves, all_additions, strict=True):
        removals = _removals(model, inverse_cholesky, candidate)
        yield _best_changes(candidate, additions, removals, model.noise_variance)


@dataclass(frozen=True)
class _Additions:
    """What might be added to one candidate curve: its segment's factors, by shape, and then the constant.

    Attributes
    ----------
    grid : KnotGrid
    segment : slice
        The curve's positions in the grid.
    parent_norm : float
        The parent was divided by this in forming each v, so that one collinearity floor suits all parents.
    residual_inner_products : ndarray of shape (additions,)
        The inner product with the residual, <v, r>.
    coordinates : ndarray of shape (additions, parameters)
        Q v.
    squared_norms : ndarray of shape (additions,)
        |v|².
    orthogonal_squared_norms : ndarray of shape (additions,)
        |v|² - |Q v|².
    costs : ndarray of shape (additions,)
        The part of the cost that differs between them. It is infinite for those that aren't allowed.
    """

    grid: KnotGrid
    segment: slice
    parent_norm: float
    residual_inner_products: Array
    coordinates: Array
    squared_norms: Array
    orthogonal_squared_norms: Array
    costs: Array

    def factor(self, index: int) -> Factor:
        """Give the factor at an index of the arrays."""
        start = self.segment.start
        shape, offset = divmod(index, self.segment.stop - start)
        if shape == N_SHAPES:
            return constant(int(self.grid.columns[start]))
        return self.grid.factor(shape, start + offset)


class _Removals(NamedTuple):
    """What might be removed from one candidate curve: first nothing, and then each of its factors.

    Attributes
    ----------
    factors : list of Factor or None
    directions : ndarray of shape (removals, parameters)
        The direction u that the tangent space would lose.
    components : ndarray of shape (removals,)
        The model's component a along that direction.
    """

    factors: list[Factor | None]
    directions: Array
    components: Array


def _residual_and_tangent_basis(model: SumOfProducts, inverse_cholesky: Array) -> Array:
    """Give r and then the rows of Q, as the columns of an array of shape (rows, 1 + parameters)."""
    jacobian = model.linearisation.jacobian
    residual_coordinates = inverse_cholesky @ (jacobian @ model.residual)
    vectors = np.empty((len(model.y), 1 + len(jacobian)))
    vectors[:, 0] = model.residual - residual_coordinates @ inverse_cholesky @ jacobian
    vectors[:, 1:] = (inverse_cholesky @ jacobian).T
    return vectors


def _additions(
    candidate_curves: list[CandidateCurve], candidates: Candidates, vectors: Array, row_weights: RowWeights
) -> Iterator[_Additions]:
    """Compute the sums for all candidate curves on one grid, and then hand out each curve's part."""
    rows = len(vectors)
    ones = np.ones(rows)
    parents = row_weights.scaled(np.array([candidate.parent.values for candidate in candidate_curves]))
    parent_norms = np.sqrt(np.einsum("cr,cr->c", parents, parents)) + 1e-100
    parents /= parent_norms[:, None]

    grid = KnotGrid([candidates.bins(candidate) for candidate in candidate_curves], rows, parents)
    inner_products = grid.inner_products(vectors)
    squared_norms = grid.squared_norms(ones)
    coordinates = inner_products[..., 1:]  # Q v
    orthogonal_squared_norms = squared_norms - np.einsum("spq,spq->sp", coordinates, coordinates)
    min_support = np.clip(rows // _ROWS_PER_SUPPORTING_ROW, *_SUPPORT_LIMITS)
    grid_costs = np.where(grid.support_sizes(ones) < min_support, np.inf, candidates.costs.of_factors(grid))

    # The grid lacks the constant factor. For that, v is the parent itself, whose norm is now 1.
    constant_inner_products = parents @ vectors

    for index, candidate in enumerate(candidate_curves):
        segment = slice(grid.first_positions[index], grid.last_positions[index] + 1)
        on_grid = inner_products[:, segment].reshape(-1, vectors.shape[1])
        own_inner_products = np.vstack([on_grid, constant_inner_products[index]])
        constant_coordinates = constant_inner_products[index, 1:]
        yield _Additions(
            grid,
            segment,
            parent_norms[index],
            residual_inner_products=own_inner_products[:, 0],
            coordinates=own_inner_products[:, 1:],
            squared_norms=_flatten_and_append(squared_norms[:, segment], 1),
            orthogonal_squared_norms=_flatten_and_append(
                orthogonal_squared_norms[:, segment], 1 - constant_coordinates @ constant_coordinates
            ),
            costs=_addition_costs(candidate, grid_costs[:, segment], grid.knots[segment], candidates.costs),
        )


def _flatten_and_append(of_grid: Array, of_constant: float) -> Array:
    """Put a quantity in the order of `_Additions`, from its values on the grid and its value for the constant."""
    return np.concatenate([of_grid.ravel(), [of_constant]])


def _addition_costs(candidate: CandidateCurve, grid_costs: Array, knots: Array, costs: Costs) -> Array:
    """Give the costs of a curve's additions, from those of its segment of the grid, whose knots are `knots`."""
    curve = candidate.curve
    for already_charged in costs.charged_knots(curve):
        grid_costs = grid_costs - costs.per_knot * (knots == already_charged)
    # A constant in an exponent would only repeat the curve's size.
    return _flatten_and_append(grid_costs, np.inf if is_exponential(curve) else 0)


def _removals(model: SumOfProducts, inverse_cholesky: Array, candidate: CandidateCurve) -> _Removals:
    """Compute u and a for each factor of a candidate curve. Both are 0 for the removal of nothing."""
    curve = candidate.curve
    weights = np.array([0.0, *curve.values()])
    directions = np.zeros((len(weights), len(inverse_cholesky)))  # each row is L⁻¹ c
    index = candidate.parent.product_index
    if index is not None:
        # A weight of a linear curve grows in proportion to the product's size, so c has that weight as its entry there.
        size_parameter = model.parameter_offsets[index]
        if not is_exponential(curve):
            directions += weights[:, None] * inverse_cholesky[:, size_parameter]
        # A free weight is also a parameter itself, so c has a 1 there.
        for parameter, factor in enumerate(model.products[index].free_factors, size_parameter + 1):
            if factor in curve:
                directions[1 + list(curve).index(factor)] += inverse_cholesky[:, parameter]
    norms = np.sqrt((directions**2).sum(axis=1)) + 1e-100
    return _Removals([None, *curve], directions / norms[:, None], weights / norms)


def _exchanges(additions: _Additions, removals: _Removals) -> tuple[Array, Array]:
    """Give the new factor's weight and the decrease in RSS for every exchange, each of shape (removals, additions).

    The weight is 0 where the tangent space would already span the new factor.
    """
    components = removals.components[:, None]  # a
    along_direction = removals.directions @ additions.coordinates.T  # b
    residual_inner_products = additions.residual_inner_products + components * along_direction
    orthogonal_squared_norms = additions.orthogonal_squared_norms + along_direction**2
    is_independent = orthogonal_squared_norms > collinearity_floor(additions.squared_norms)
    weights = residual_inner_products / np.where(is_independent, orthogonal_squared_norms, np.inf)
    return weights, residual_inner_products * weights - components**2


def _best_changes(
    candidate: CandidateCurve, additions: _Additions, removals: _Removals, noise_variance: float
) -> list[Change]:
    """For each removal, give the change that adds the best factor in its place, and the one that adds nothing."""
    weights, rss_decreases = _exchanges(additions, removals)
    decreases = rss_decreases / noise_variance
    gains = np.where(weights != 0, decreases - additions.costs, -np.inf)
    best_additions = gains.argmax(axis=1).tolist()

    changes = []
    for row, (removed, best) in enumerate(zip(removals.factors, best_additions, strict=True)):
        if removed == exponential(candidate.column):
            continue  # That factor sets the curve's form, and isn't a part of its sum.
        added = additions.factor(best)
        if np.isfinite(gains[row, best]) and added not in removals.factors:
            changes.append(Change(removed, added, weights[row, best] / additions.parent_norm, decreases[row, best]))
        if removed is not None and candidate.exists:
            changes.append(Change(removed, None, 0.0, -(removals.components[row] ** 2) / noise_variance))
    return changes
