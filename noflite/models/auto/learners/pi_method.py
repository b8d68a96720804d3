"""Regression on a sum of products of curves, after Breiman's Pi method (1991).

A smooth interaction is one product here, with few weights, where a sum of terms needs one for every pair of factors.
So it is learned from fewer rows, and keeps its shape further out.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np

from noflite.arrays import Array
from noflite.data.observed import Observed
from noflite.models.auto.learners.base import Learner, Options
from noflite.models.auto.learners.mars import MARS
from noflite.models.auto.search.candidates import Slots
from noflite.models.auto.search.curves import Fit, Product, basis_on, constant, curve_values
from noflite.models.auto.search.moves import exponential_moves, factor_moves
from noflite.models.auto.search.terms import Factor, term_values

_PRICES = (30.0, 10.0, 3.0, 1.0)  # every cost is multiplied by each in turn, so large features come before small ones
_MEMBERS = 2  # the sums that the last prices leave
_SEARCHED_ROWS, _FITTED_ROWS, _MOST_ROUNDS = 12_000, 100_000, 30
_LEAST_SHARE = 0.1  # of a round's best gain, below which a move waits for the next round
_MARGIN = 2.0
_LEAST_WEIGHT_OF_MARS = 0.15


@dataclass(frozen=True)
class PiMethod(Learner):
    name = "products"
    sums: list[list[list[list[tuple[Factor, float]]]]]
    """Members, their products, those products' curves, and each curve's factors with their weights."""
    box: Array
    """Each column's training range, and `_MARGIN` times that on each side. The curves aren't trusted outside it."""

    @classmethod
    def fit(cls, table: Observed, options: Options) -> PiMethod:
        """The rows must be in random order, as only the first are used when there are many."""
        most_weights = round(100 * options.effort**0.5)
        x = np.asfortranarray(np.column_stack([table.x[:_FITTED_ROWS], table.t[:_FITTED_ROWS]]), float)
        slots, y = Slots(x[:_SEARCHED_ROWS]), table.y[:_FITTED_ROWS]
        fits = [Fit([Product({slots.arm: {constant(slots.arm): 1.0}}, slots.basis)], y[:_SEARCHED_ROWS]).settled()]
        for price in _PRICES:
            slots.set_price(price)
            fits.append(_improved(fits[-1], slots, min(most_weights, len(y) // 4)))
        fits = fits[-_MEMBERS:]
        if len(y) > _SEARCHED_ROWS:
            basis = basis_on(x)
            fits = [Fit([Product(part.curves, basis) for part in fit.products], y).settled() for fit in fits]
        sums = [[[[*curve.items()] for curve in part.curves.values()] for part in fit.products] for fit in fits]
        margin = _MARGIN * np.ptp(table.x, axis=0)
        return cls(sums, np.array([table.x.min(axis=0) - margin, table.x.max(axis=0) + margin]))

    @classmethod
    def is_worth_fitting(cls, weights: Mapping[str, float]) -> bool:
        """Where the quick MARS earns little of the stacking weight, this slower search adds nothing."""
        return MARS.name not in weights or weights[MARS.name] >= _LEAST_WEIGHT_OF_MARS

    def predict(self, x: Array) -> Array:
        """(members, rows, arms)."""
        inside, means = np.asfortranarray(x.clip(*self.box), float), np.zeros((len(self.sums), 2, len(x)))
        arms = np.broadcast_to([[0.0], [1.0]], (2, x.shape[1] + 1))
        for mean, products in zip(means, self.sums, strict=True):
            for curves in products:
                value = np.ones(1)
                for curve in map(dict, curves):
                    of_arm = next(iter(curve))[0] == x.shape[1]
                    factors = term_values(arms if of_arm else inside, [(factor,) for factor in curve]).T
                    value = value * curve_values(curve, factors).reshape((2, 1) if of_arm else -1)
                mean += value
        return means.transpose(0, 2, 1)


def _improved(fit: Fit, slots: Slots, most_weights: int) -> Fit:
    """Rounds of moves, each kept if the refitted model bears it out, until two rounds in a row bring nothing."""
    barred: set[object] = set()
    idle = 0
    for _ in range(_MOST_ROUNDS):
        start, untouched = fit, list(range(len(fit.products)))
        moves = factor_moves(start, slots, barred, start.starts[-1] < most_weights)
        likely = [move for move in moves if move.gain >= _LEAST_SHARE * moves[0].gain]
        bends = (exponential_moves(start, slots, index, barred) for index in untouched[1:] if index in untouched)
        for move in chain(likely, chain.from_iterable(bends)):
            if move.index is not None and move.index not in untouched:
                continue
            # Once the model has changed, a move that lost half its gain may no longer be the best in its place.
            goal = fit.deviance - move.cost - (0.2 if fit is start else max(0.2, move.gain / 2))
            kept = list(fit.products)
            if move.index is not None:
                del kept[untouched.index(move.index)]
            trial = Fit([*kept, *(Product(curves, slots.basis) for curves in move.products)], fit.y)
            if trial.starts[-1] <= most_weights and (trial := trial.settled(goal)).deviance < goal:
                fit, untouched[:] = trial, [index for index in untouched if index != move.index]
            elif fit is start or move.gain < 20 * slots.price:
                barred.add(move.name)
        idle = idle + 1 if fit is start else 0
        if idle >= 2 and not moves:
            break
        fit = fit.settled()
    return fit
