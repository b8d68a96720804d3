"""Where a sum of products might change, and what its parts cost. Costs are in deviance."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations

import numpy as np

from noflite.arrays import Array
from noflite.models.auto.search.curves import Curve, Curves, Fit, basis_on, constant, exponential, factors_of
from noflite.models.auto.search.terms import ABOVE, BELOW, POWER, Bins, Factor, Knots

KNOT_COST = 9.0
_FACTOR_COST, _COLUMN_COST, _ARM_COST = 3.0, 8.0, 1.0
_POWER_COSTS = (0.0, 2.0, 4.0, np.inf)
_SCREENING_KNOTS, _KNOTS, _STEP_KNOTS = 12, 32, 400
_MOST_COLUMNS, _SHORTLIST = 3, 40


@dataclass(frozen=True)
class Slot:
    """A column's curve, in product `index` or in a new product beside `curves`. `parent` is what multiplies it."""

    index: int | None
    curves: Curves
    column: int
    parent: Array

    @property
    def curve(self) -> Curve:
        """A product is constant in a column that it lacks."""
        return {} if self.index is None else self.curves.get(self.column, {constant(self.column): 1.0})


class Slots:
    """The last column of x is the treatment, which doesn't count towards a product's columns."""

    def __init__(self, x: Array) -> None:
        self.x, self.arm, self.ones = x, x.shape[1] - 1, np.ones(len(x))
        self.basis, self._bins = basis_on(x), cache(partial(Bins.of, x))
        self._screen = Knots([self._bins(column, _SCREENING_KNOTS) for column in range(self.arm)], len(x))
        self.two_valued = {self.arm, *self._screen.column[self._screen.size <= 2].tolist()}
        squares, sums = (self._screen.sums(self.ones[:, None], power) for power in (2, 1))
        self._variances = np.maximum(squares - sums**2 / len(x), 1e-4 * squares + 1e-9) / len(x)
        self._passed: dict[tuple[bool, frozenset[Factor]], list[int]] = defaultdict(list)
        self.price = 1.0

    def set_price(self, price: float) -> None:
        """Multiply every cost by this from now on."""
        self.price = price
        self._passed.clear()

    def pass_over(self, slot: Slot) -> None:
        """Leave it off the shortlist until the price changes."""
        self._passed[slot.index is None, factors_of(slot.curves)].append(slot.column)

    def cost(self, curves: Curves) -> float:
        total = _FACTOR_COST * bool(curves)
        for column, curve in curves.items():
            total += _FACTOR_COST * (len(curve) - 1) + (_ARM_COST if column == self.arm else _COLUMN_COST)
            total += KNOT_COST * len(self.knots_of(curve))
            total += sum(_POWER_COSTS[int(power) - 1] for _, shape, power in curve if shape == POWER and power)
        return self.price * total

    def knots_of(self, curve: Curve) -> set[float]:
        return {knot for column, shape, knot in curve if shape < POWER and column not in self.two_valued}

    def shape_costs(self, knots: Knots) -> Array:
        return self.price * knots.costs(KNOT_COST, _POWER_COSTS)

    def bins(self, slot: Slot) -> Bins:
        """A step is worth placing finely."""
        steps = any(shape in (ABOVE, BELOW) for _, shape, _ in slot.curve)
        return self._bins(slot.column, _STEP_KNOTS if steps else _KNOTS)

    def standing(self, fit: Fit) -> Iterator[Slot]:
        """Every curve there is, the treatment in every product, and a new curve for each column in use."""
        yield Slot(None, {}, self.arm, self.ones)
        for index, product in enumerate(fit.products[1:], 1):
            for column in sorted({*product.curves, self.arm}):
                yield Slot(index, product.curves, column, product.parent(column))
        alone = {tuple(product.curves) for product in fit.products}
        for column in sorted({column for product in fit.products for column in product.curves} - {self.arm}):
            for curves, parent in self._by_arm({}, self.ones)[(column,) in alone :]:
                yield Slot(None, curves, column, parent)

    def shortlist(self, fit: Fit) -> Iterator[Slot]:
        """The likeliest columns to join a parent, two at most for each.

        A gain is guessed as if the column were independent of its parent and of the model.
        """
        parents = self._parents(fit)
        values = np.array([parent for *_, parent in parents])
        lengths = np.einsum("pr,pr->p", values, values) + 1e-100
        pull = self._screen.sums((values * (fit.residual - values * (values @ fit.residual / lengths)[:, None])).T)
        gains = pull**2 / (self._variances * lengths * fit.noise) - self.shape_costs(self._screen)[..., None]
        gains = np.maximum.reduceat(gains.max(axis=0), self._screen.starts).T
        for row, (index, curves, _) in zip(gains, parents, strict=True):
            row[list({*curves, *self._passed[index is None, factors_of(curves)]} - {self.arm})] = -np.inf
            row[np.argsort(row, kind="stable")[:-2]] = -np.inf
            row -= self.cost(curves if index is None else {}) or self.price * _FACTOR_COST
        for best in np.argsort(-gains, axis=None, kind="stable")[: min(_SHORTLIST, np.isfinite(gains).sum())].tolist():
            which, column = divmod(best, self.arm)
            index, curves, parent = parents[which]
            yield Slot(index, curves, column, parent)

    def _parents(self, fit: Fit) -> list[tuple[int | None, Curves, Array]]:
        """Each product with room for a column. For new products: nothing, or one's factor, curve or pair of curves."""
        parts: dict[frozenset[Factor], tuple[Curves, Array]] = {frozenset(): ({}, self.ones)}
        parents: list[tuple[int | None, Curves, Array]] = []
        for index, product in enumerate(fit.products[1:], 1):
            columns = [column for column in product.curves if column != self.arm]
            if 0 < len(columns) < _MOST_COLUMNS:
                parents.append((index, product.curves, product.value))
            for chosen in (*combinations(columns, 1), *combinations(columns, 2)):
                curves = {column: product.curves[column] for column in chosen}
                parts[factors_of(curves)] = curves, np.prod([product.values[column] for column in chosen], axis=0)
            for column in columns:
                for factor in (*product.curves[column], (column, POWER, 1.0)):
                    if factor not in (constant(column), exponential(column)):
                        parts[frozenset([factor])] = {column: {factor: 1.0}}, self.basis((factor,))[0][0]
        return parents + [(None, *parent) for part in parts.values() for parent in self._by_arm(*part)]

    def _by_arm(self, curves: Curves, values: Array) -> list[tuple[Curves, Array]]:
        """For both arms, then for each alone."""
        arms = [(self.arm, shape, 0.5) for shape in (ABOVE, BELOW)]
        alone = [(curves | {self.arm: {arm: 1.0}}, values * self.basis((arm,))[0][0]) for arm in arms]
        return [(curves, values), *alone]
