"""The Π method's moves: the edits to a sum of products that the search will try.

There are two kinds.

- A *factor move* adds, removes or exchanges one factor of one curve. That may also begin or end a curve or a whole
  product. `pi_scoring` predicts what it gains.
- An *exponential move* replaces a linear curve by an exponential one that resembles it. That isn't a small change in
  the weights, so nothing is predicted for it, and only a refit can judge it.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass

import numpy as np

from noflite.models.auto.search.factors import POWER, Factor
from noflite.models.auto.search.pi_candidates import CandidateCurve, Candidates
from noflite.models.auto.search.pi_costs import Costs
from noflite.models.auto.search.pi_curves import (
    Curve,
    Curves,
    constant,
    exponential,
    factors_of,
    is_exponential,
    with_curve,
)
from noflite.models.auto.search.pi_least_squares import Product, SumOfProducts
from noflite.models.auto.search.pi_scoring import Change, score_changes

_MIN_GAIN = 0.5

# The weights of x and x² in the exponents that a curve is compared with. Columns are standardised, so these suit all.
_TRIAL_EXPONENTS = np.array(
    [(slope, curvature) for slope in (-1, -0.4, 0, 0.4, 1) for curvature in (0, 0.1, -0.1) if slope or curvature]
)
_MAX_TRIAL_EXPONENT = 20
_MIN_EXPLAINED_SHARE = 0.8  # of a curve's variance, for an exponential to be tried in its place

MoveKey = tuple[frozenset[Factor], ...]
"""The factors of the product that a move replaces, and then those of each product that it puts in."""


@dataclass(frozen=True)
class Move:
    """An edit that takes at most one product out of a model, and puts others in.

    Attributes
    ----------
    product_index : int or None
        The product that it takes out, if any.
    products : list of Curves
        Those that it puts in.
    cost : float
        How much it raises the model's cost. This is negative if it simplifies the model.
    gain : float
        The predicted decrease in deviance, less `cost`.
    key : MoveKey
        Identifies the move in later rounds, when the weights and the products' order have changed.
    """

    product_index: int | None
    products: list[Curves]
    cost: float
    gain: float
    key: MoveKey


def factor_moves(model: SumOfProducts, candidates: Candidates, rejected: Container[MoveKey], grow: bool) -> list[Move]:
    """Give the best factor move of each candidate curve, if it is predicted to gain.

    A new curve that has no such move is excluded from later shortlists.

    Parameters
    ----------
    model : SumOfProducts
    candidates : Candidates
    rejected : container of MoveKey
        The moves that have been tried and have failed, which are left out.
    grow : bool
        Whether to consider the shortlist too, which brings further features into products.

    Returns
    -------
    list of Move
        The greatest gain comes first.
    """
    candidate_curves = list(candidates.in_every_round(model))
    if grow:
        candidate_curves += candidates.shortlist(model)
    all_changes = score_changes(model, candidate_curves, candidates)

    best_moves = []
    for candidate, changes in zip(candidate_curves, all_changes, strict=True):
        moves = [_factor_move(model, candidates.costs, candidate, change) for change in changes]
        promising = [move for move in moves if move.gain > _MIN_GAIN and move.key not in rejected]
        if promising:
            best_moves.append(max(promising, key=lambda move: move.gain))
        elif not candidate.exists:
            candidates.exclude(candidate)
    return sorted(best_moves, key=lambda move: -move.gain)


def exponential_moves(model: SumOfProducts, costs: Costs, product_index: int) -> Iterator[Move]:
    """Give the exponential moves of one product.

    Parameters
    ----------
    model : SumOfProducts
    costs : Costs
    product_index : int

    Yields
    ------
    Move
        For each curve that resembles an exponential plus an offset, first the move that drops the offset. Then the
        move that keeps it, times the other curves, as a product of its own.
    """
    product = model.products[product_index]
    for column, curve in product.curves.items():
        if column in costs.binary_columns or len(curve) < 2 or is_exponential(curve):
            continue
        match = _matching_exponential(product, column)
        if match is None:
            continue
        exponential_curve, offset = match
        replacement = product.curves | {column: exponential_curve}
        yield _move(model, costs, product_index, [replacement])
        if len(product.curves) > 1:  # otherwise the intercept takes up the offset
            offset_product = with_curve(product.curves, column, {constant(column): offset})
            yield _move(model, costs, product_index, [replacement, offset_product])


def _move(
    model: SumOfProducts,
    costs: Costs,
    product_index: int | None,
    products: list[Curves],
    predicted_decrease: float = 0.0,
) -> Move:
    """Make a move, working out its cost, gain and key."""
    replaced = {} if product_index is None else model.products[product_index].curves
    cost = sum(map(costs.of_product, products)) - costs.of_product(replaced)
    key = (factors_of(replaced), *map(factors_of, products))
    return Move(product_index, products, cost, predicted_decrease - cost, key)


def _factor_move(model: SumOfProducts, costs: Costs, candidate: CandidateCurve, change: Change) -> Move:
    """Make the move that carries out a change to a candidate curve."""
    if change.removed is None and _joins_an_exponential(candidate, costs):
        # To first order exp(w * f) is 1 + w * f, so the change's weight and prediction hold for this form too.
        curve = {exponential(candidate.column): 1.0}
    else:
        curve = {factor: weight for factor, weight in candidate.curve.items() if factor != change.removed}
    if change.added is not None:
        curve[change.added] = change.weight
    product = with_curve(candidate.parent.curves, candidate.column, curve)
    products = [product] if product else []
    return _move(model, costs, candidate.parent.product_index, products, change.predicted_decrease)


def _joins_an_exponential(candidate: CandidateCurve, costs: Costs) -> bool:
    """Tell whether a curve is new to a product that has an exponential one, and so should be exponential too.

    A binary column's curve stays linear, as that form can already take any two values.
    """
    if candidate.parent.product_index is None or candidate.exists or candidate.column in costs.binary_columns:
        return False
    return any(map(is_exponential, candidate.parent.curves.values()))


def _matching_exponential(product: Product, column: int) -> tuple[Curve, float] | None:
    """Find an exponential curve and an offset whose sum is close to a product's curve of this column, if any is.

    The curve is regressed on each trial exponential in turn. An error in it is multiplied by the other curves, so the
    rows are weighted by the square of their product.
    """
    row_weights = product.values_without(column) ** 2
    row_weights /= row_weights.sum() + 1e-100
    powers = (Factor(column, POWER, 1.0), Factor(column, POWER, 2.0))
    exponents = _TRIAL_EXPONENTS @ product.basis(powers).values
    trials = np.exp(exponents.clip(-_MAX_TRIAL_EXPONENT, _MAX_TRIAL_EXPONENT))

    # In these arrays the curve comes first, and then the trials.
    centred = np.vstack([product.curve_values[column], trials])
    means = centred @ row_weights
    centred -= means[:, None]
    variances = centred**2 @ row_weights + 1e-100

    covariances = centred[1:] @ (row_weights * centred[0])
    best = (covariances**2 / variances[1:]).argmax()
    slope = covariances[best] / variances[1 + best]
    explained_variance = slope * covariances[best]
    if explained_variance > _MIN_EXPLAINED_SHARE * variances[0]:
        exponent = dict(zip(powers, _TRIAL_EXPONENTS[best].tolist(), strict=True))
        offset = means[0] - slope * means[1 + best]
        return {exponential(column): slope} | exponent, offset
    return None
