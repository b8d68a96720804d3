"""The Π method's candidates: the curves that the next move might change or add.

A *candidate curve* is one column's curve in one product. The curve may exist already, or be new to an existing
product, or complete a new product. To first order, adding a factor f to it adds a multiple of parent * f to the model,
where the *parent* is what multiplies the curve.

Scoring a candidate curve properly, as `pi_scoring` does, takes a pass over the rows for each of the model's parameters.
That is too much for every pair of a parent and a column. So the candidates come in two groups.

- The few that concern the model's own columns are scored in every round.
- The many that bring a further column into some product are screened first, and only a shortlist is scored.

The screening takes a factor f to be independent of its parent p and of the model. If r is the residual after
regression on p, and s² the noise variance, then adding p * f lowers the deviance by about

    <p * f, r>² / (Var(f) * |p|² * s²),

which takes one pass for each parent. A poor guess can't put a bad factor in the model, as it only decides what is
scored. And a candidate that scores badly is left off later shortlists, so that those behind it get their turn.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from noflite.arrays import Array
from noflite.models.auto.search.factors import POWER, STEPS, Factor, arm_indicators
from noflite.models.auto.search.knots import Bins, KnotGrid, collinearity_floor
from noflite.models.auto.search.pi_costs import Costs
from noflite.models.auto.search.pi_curves import Curve, Curves, constant, exponential, factors_of
from noflite.models.auto.search.pi_least_squares import Product, SumOfProducts, basis_on

_SCREENING_BINS = 12
_SCORING_BINS = 32
_STEP_BINS = 400  # a step that is slightly misplaced is far off on some rows, unlike a hinge
_MAX_FEATURES_PER_PRODUCT = 3
_SHORTLIST_LENGTH = 40
_MAX_SHORTLISTED_PER_PARENT = 2


class Parent(NamedTuple):
    """What a candidate curve is multiplied by.

    Attributes
    ----------
    product_index : int or None
        The product of the model that the curve belongs to or would join, or None if it would complete a new one.
    curves : Curves
        The curves that this product has so far.
    values : ndarray of shape (rows,)
        Times a factor, it gives the product's derivative by that factor's weight in the candidate curve.
    """

    product_index: int | None
    curves: Curves
    values: Array


@dataclass(frozen=True)
class CandidateCurve:
    """One column's curve in one product, which a move might change or add.

    Attributes
    ----------
    parent : Parent
    column : int
    """

    parent: Parent
    column: int

    @property
    def exists(self) -> bool:
        """Whether the product has a curve of this column already."""
        return self.column in self.parent.curves

    @property
    def curve(self) -> Curve:
        """The curve before the move. That of a new product is 0, and that of a column which a product lacks is 1."""
        if self.parent.product_index is None:
            return {}
        if self.column in self.parent.curves:
            return self.parent.curves[self.column]
        return {constant(self.column): 1.0}


class Candidates:
    """The source of candidate curves for one table.

    Parameters
    ----------
    x : ndarray of shape (rows, columns)
        The features, and then the arm.

    Attributes
    ----------
    arm_column : int
    basis : Basis
        Evaluates factors on `x`.
    costs : Costs
        Those of the current stage.
    """

    def __init__(self, x: Array) -> None:
        rows, columns = x.shape
        self.arm_column = columns - 1
        self.basis = basis_on(x)
        self._bins = cache(partial(Bins.of, x))
        self._empty_parent = Parent(None, {}, np.ones(rows))
        self._arm_indicators = arm_indicators(self.arm_column)

        self._screening_grid = KnotGrid([self._bins(column, _SCREENING_BINS) for column in range(columns - 1)], rows)
        self._factor_variances = _factor_variances(self._screening_grid, rows)
        self._excluded_columns: dict[tuple[bool, frozenset[Factor]], set[int]] = defaultdict(set)

        self.costs = Costs(self.arm_column, {self.arm_column, *self._screening_grid.binary_columns()})

    def start_stage(self, cost_multiplier: float) -> None:
        """Multiply all costs by this from now on. Excluded candidates come back, as they may now be worth theirs."""
        self.costs = replace(self.costs, multiplier=cost_multiplier)
        self._excluded_columns.clear()

    def exclude(self, candidate: CandidateCurve) -> None:
        """Leave a candidate off the shortlist for the rest of this stage."""
        self._excluded_with(candidate.parent).add(candidate.column)

    def bins(self, candidate: CandidateCurve) -> Bins:
        """Give the bins whose knots a candidate is scored on. They are finer if its curve has a step to place."""
        has_step = any(factor.shape in STEPS for factor in candidate.curve)
        return self._bins(candidate.column, _STEP_BINS if has_step else _SCORING_BINS)

    def in_every_round(self, model: SumOfProducts) -> Iterator[CandidateCurve]:
        """Give the candidates that concern the arm and the features which the model already uses."""
        # A constant treatment effect.
        yield CandidateCurve(self._empty_parent, self.arm_column)

        # Every curve that there is, and a curve of the arm in every product but the intercept.
        for index, product in enumerate(model.products[1:], 1):
            for column in sorted({*product.curves, self.arm_column}):
                yield CandidateCurve(Parent(index, product.curves, product.parent(column)), column)

        # A new product of one feature: in both arms, unless there is such a product already, and in each arm alone.
        used_columns = {column for product in model.products for column in product.curves}
        columns_by_product = {tuple(product.curves) for product in model.products}
        one_arm_parents = self._in_each_arm(self._empty_parent)
        for column in sorted(used_columns - {self.arm_column}):
            if (column,) not in columns_by_product:
                yield CandidateCurve(self._empty_parent, column)
            for parent in one_arm_parents:
                yield CandidateCurve(parent, column)

    def shortlist(self, model: SumOfProducts) -> Iterator[CandidateCurve]:
        """Give the pairs of a parent and a further feature that look best in the screening, the best first."""
        parents = self._parents(model)
        gains = self._screen(parents, model)
        for parent, own_gains in zip(parents, gains, strict=True):
            unavailable = {*parent.curves, *self._excluded_with(parent)} - {self.arm_column}
            own_gains[list(unavailable)] = -np.inf
            worst_first = np.argsort(own_gains, kind="stable")
            own_gains[worst_first[:-_MAX_SHORTLISTED_PER_PARENT]] = -np.inf
            own_gains -= self._cost_of_using(parent)

        length = min(_SHORTLIST_LENGTH, np.isfinite(gains).sum())
        for best in np.argsort(-gains, axis=None, kind="stable")[:length].tolist():
            parent_index, column = divmod(best, gains.shape[1])
            yield CandidateCurve(parents[parent_index], column)

    def _screen(self, parents: list[Parent], model: SumOfProducts) -> Array:
        """Guess the decrease in deviance, less its cost, of each feature's best factor. Gives (parents, features)."""
        grid = self._screening_grid
        values = model.row_weights.scaled(np.array([parent.values for parent in parents]))
        squared_norms = np.einsum("pr,pr->p", values, values) + 1e-100
        slopes = values @ model.residual / squared_norms
        # The residual after regression on each parent, as large as `values`, is left unnamed so that it is freed early.
        residual_inner_products = grid.inner_products((values * (model.residual - values * slopes[:, None])).T)
        decreases = residual_inner_products**2 / (self._factor_variances * squared_norms * model.noise_variance)
        gains = decreases - self.costs.of_factors(grid)[..., None]  # (shapes, positions, parents)
        return np.maximum.reduceat(gains.max(axis=0), grid.first_positions).T

    def _cost_of_using(self, parent: Parent) -> float:
        """Give the part of a candidate's cost that depends on its parent. A new product pays for its curves anew."""
        if parent.product_index is None and parent.curves:
            return self.costs.of_product(parent.curves)
        return self.costs.per_parameter

    def _excluded_with(self, parent: Parent) -> set[int]:
        """Give the columns that are excluded with a parent. It is known by its factors, as indices change."""
        return self._excluded_columns[parent.product_index is None, factors_of(parent.curves)]

    def _parents(self, model: SumOfProducts) -> list[Parent]:
        """Give the parents to screen: the products that may take another feature, and the beginnings of new ones."""
        parents = []
        beginnings = {factors_of({}): self._empty_parent}  # by their factors, so that none is screened twice
        for index, product in enumerate(model.products[1:], 1):
            features = [column for column in product.curves if column != self.arm_column]
            if 0 < len(features) < _MAX_FEATURES_PER_PRODUCT:
                parents.append(Parent(index, product.curves, product.values))
            for part in self._parts_of(product, features):
                beginnings[factors_of(part.curves)] = part
        for beginning in beginnings.values():
            parents += [beginning, *self._in_each_arm(beginning)]
        return parents

    def _parts_of(self, product: Product, features: list[int]) -> Iterator[Parent]:
        """Give the parts of a product that might begin a new one: a curve, two curves, a factor or a plain feature."""
        for columns in (*combinations(features, 1), *combinations(features, 2)):
            curves = {column: product.curves[column] for column in columns}
            yield Parent(None, curves, np.prod([product.curve_values[column] for column in columns], axis=0))
        for column in features:
            for factor in (*product.curves[column], Factor(column, POWER, 1.0)):
                if factor not in (constant(column), exponential(column)):
                    yield Parent(None, {column: {factor: 1.0}}, self.basis((factor,)).values[0])

    def _in_each_arm(self, parent: Parent) -> list[Parent]:
        """Restrict the beginning of a new product to the treated rows, and to the controls."""
        restricted = []
        for indicator in self._arm_indicators:
            curves = parent.curves | {self.arm_column: {indicator: 1.0}}
            restricted.append(Parent(None, curves, parent.values * self.basis((indicator,)).values[0]))
        return restricted


def _factor_variances(grid: KnotGrid, rows: int) -> Array:
    """Give the variance over the rows of each factor of a grid, as an array of shape (shapes, positions, 1)."""
    ones = np.ones(rows)
    sums = grid.inner_products(ones[:, None])
    squared_norms = grid.squared_norms(ones)[..., None]
    return np.maximum(squared_norms - sums**2 / rows, collinearity_floor(squared_norms)) / rows
