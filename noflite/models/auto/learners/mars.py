"""Sparse regression on products of steps, hinges and powers, after Friedman's MARS (1991).

It finds the jumps and interactions that networks blur. Terms are added by least squares, each an earlier term times
one more factor; dropping the weakest again then gives a path of ever smaller models.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.data.observed import Observed
from noflite.models.auto.learners.base import Learner, Options
from noflite.models.auto.search.terms import ABOVE, BELOW, POWER, Bins, Factor, Knots, Term, term_values

THRESHOLDS = (2.0, 8.0, 20.0)
"""The members: what a term must gain, in noise variances and beyond its cost, to stay."""

_COARSE_KNOTS, _FINE_KNOTS = 20, 400
_MOST_FACTORS, _MOST_PARENTS, _MOST_ROWS = 4, 120, 12_000
_LEAST_SUPPORT = 8
_KNOT_COST, _INTERACTION_COST = 10.0, 7.0  # for being the best of many that could have been chosen
_POWER_COSTS = (0.0, 1.0, 2.0, np.inf)
_LEAST_GAIN, _PATIENCE, _TRIES_A_TERM = 3.0, 4, 20


@dataclass(frozen=True)
class MARS(Learner):
    name = "pursuit"
    terms: list[Term]
    coefficients: Array
    """(terms, thresholds)."""
    box: Array
    """Each column's training range, and a quarter more on each side. The terms aren't trusted outside it."""

    @classmethod
    def fit(cls, table: Observed, options: Options) -> MARS:
        """The rows must be in random order, as only the first are searched when there are many."""
        most_terms = round(100 * options.effort**0.5)
        x = np.asfortranarray(np.column_stack([table.x, table.t]), float)
        search = _Search(x[:_MOST_ROWS], table.y[:_MOST_ROWS], min(most_terms, len(table) // 4))
        search.run()
        coefficients = _eliminate(term_values(x, search.terms), table.y, np.array([*map(search.cost, search.terms)]))
        used = np.r_[0, 1 + np.flatnonzero(coefficients[1:].any(axis=1))]
        margin = np.ptp(table.x, axis=0) / 4
        box = np.array([table.x.min(axis=0) - margin, table.x.max(axis=0) + margin])
        return cls([search.terms[index] for index in used], coefficients[used], box)

    def predict(self, x: Array) -> Array:
        """(thresholds, rows, arms)."""
        inside = x.clip(*self.box)
        tables = (np.asfortranarray(np.column_stack([inside, np.full(len(x), arm)])) for arm in (0.0, 1.0))
        return np.stack([(term_values(table, self.terms) @ self.coefficients).T for table in tables], axis=2)


class _Search:
    """Forward selection. The last column of x is the treatment, which doesn't count as an interaction.

    For every parent and coarse factor it keeps the candidate's `pull`, its product with the residual, and its `room`,
    its squared length outside the span of the terms so far. The gain in squared error is pull^2 / room. The winner's
    knot is then placed on a fine grid.
    """

    def __init__(self, x: Array, y: Array, most: int) -> None:
        self.x, self.most, self.arm = x, most, x.shape[1] - 1
        self.coarse = Knots([Bins.of(x, column, _COARSE_KNOTS) for column in range(x.shape[1])], len(y))
        self.fine: dict[int, Knots] = {}
        self.two_valued = set(self.coarse.column[self.coarse.size <= 2].tolist())
        self.terms: list[Term] = [()]
        self.basis = np.full((1, len(y)), len(y) ** -0.5)
        self.residual = y - y.mean()
        self.parents: list[Term] = []
        self.values = np.empty((len(y), _MOST_PARENTS))
        self.state = np.empty((4, _MOST_PARENTS, 4, len(self.coarse.knot)))

    def run(self) -> None:
        for parent in ((), ((self.arm, ABOVE, 0.5),), ((self.arm, BELOW, 0.5),)):
            self._adopt(parent)
        misses = 0
        for _ in range(_TRIES_A_TERM * self.most):
            if misses == _PATIENCE or len(self.terms) > self.most:
                break
            gains = self._gains(self.state[:, : len(self.parents)])
            slot, shape, place = np.unravel_index(gains.argmax(), gains.shape)
            self.state[3, slot, shape, place] = np.inf
            factor, gain = self._refine(self.parents[slot], int(self.coarse.column[place]))
            added = gain > 0 and self._add(tuple(sorted((*self.parents[slot], factor))))
            misses = 0 if added and gain > _LEAST_GAIN else misses + (added or gains[slot, shape, place] < _LEAST_GAIN)

    def cost(self, term: Term) -> float:
        knots = sum(shape != POWER and column not in self.two_valued for column, shape, _ in term)
        return _KNOT_COST * min(knots, 2) + _INTERACTION_COST * max(self._degree(term) - 1, 0)

    def _degree(self, term: Term) -> int:
        return sum(factor[0] != self.arm for factor in term)

    def _gains(self, state: Array) -> Array:
        pull, room, least_room, cost = state
        noise = max(self.residual @ self.residual / (len(self.residual) - len(self.terms)), 1e-8)
        return np.where(room > least_room, pull * pull / (noise * np.maximum(room, least_room)) - cost, -np.inf)

    def _candidates(self, parent: Term, knots: Knots) -> Array:
        """(4, shapes, knots): pull, room, the least room that isn't rounding error, and cost."""
        vector = term_values(self.x, [parent])
        sums, length = knots.sums(vector * np.vstack([self.residual, self.basis]).T), knots.sums(vector**2, 2)[..., 0]
        cost = knots.costs(_KNOT_COST, _POWER_COSTS)
        cost[:, np.isin(knots.column, [column for column, *_ in parent if column in self.two_valued])] = np.inf
        degree = self._degree(parent) + (knots.column != self.arm)
        cost += np.where(degree > _MOST_FACTORS, np.inf, _INTERACTION_COST * np.maximum(degree - 1, 0))
        cost[knots.sums(1.0 * (vector != 0), 0)[..., 0] < _LEAST_SUPPORT] = np.inf
        room = length - np.einsum("skb,skb->sk", sums[..., 1:], sums[..., 1:])
        return np.stack([sums[..., 0], room, 1e-4 * length + 1e-9, cost])

    def _refine(self, parent: Term, column: int) -> tuple[Factor, float]:
        if column not in self.fine:
            self.fine[column] = Knots([Bins.of(self.x, column, _FINE_KNOTS)], len(self.x))
        gains = self._gains(self._candidates(parent, self.fine[column]))
        shape, place = np.unravel_index(gains.argmax(), gains.shape)
        return self.fine[column].factor(int(shape), int(place)), gains[shape, place]

    def _adopt(self, parent: Term) -> None:
        if parent not in self.parents and (slot := len(self.parents)) < _MOST_PARENTS:
            self.parents.append(parent)
            self.values[:, slot] = term_values(self.x, [parent])[:, 0]
            self.state[:, slot] = self._candidates(parent, self.coarse)

    def _add(self, term: Term) -> bool:
        direction = whole = term_values(self.x, [term])[:, 0]
        for _ in range(2):
            direction = direction - (self.basis @ direction) @ self.basis
        if direction @ direction <= 1e-8 * (whole @ whole):
            return False
        direction /= np.linalg.norm(direction)
        count, step = len(self.parents), direction @ self.residual
        overlap = self.coarse.sums(self.values[:, :count] * direction[:, None]).transpose(2, 0, 1)
        self.state[0, :count] -= step * overlap
        self.state[1, :count] -= overlap**2
        self.terms.append(term)
        self.basis, self.residual = np.vstack([self.basis, direction]), self.residual - step * direction
        for parent in (term, *(term[:index] + term[index + 1 :] for index in range(len(term)))):
            self._adopt(parent)
        return True


def _eliminate(values: Array, y: Array, costs: Array) -> Array:
    """Least squares for each threshold, once the terms that gain less have been dropped, weakest first."""
    scales = np.sqrt((values**2).mean(axis=0))
    values = values / scales
    inverse = np.linalg.inv(values.T @ values + 1e-6 * np.eye(len(scales)))
    coefficients = inverse @ (values.T @ y)
    error = np.sum((y - values @ coefficients) ** 2) + 1e-8
    kept, path = np.ones(len(scales), bool), []
    for threshold in THRESHOLDS:
        while kept.sum() > 1:
            losses = coefficients**2 / np.maximum(inverse.diagonal(), 1e-300)
            # A chosen term uses about three degrees of freedom.
            gains = np.where(kept, losses * max(len(y) - 3 * kept.sum(), len(y) / 4) / error - costs, np.inf)
            weakest = 1 + gains[1:].argmin()
            if gains[weakest] >= threshold:
                break
            column = inverse[weakest] / inverse[weakest, weakest]
            coefficients, inverse = (
                coefficients - column * coefficients[weakest],
                inverse - np.outer(column, inverse[weakest]),
            )
            kept[weakest], error = False, error + losses[weakest]
        path.append(coefficients * kept / scales)
    return np.column_stack(path)
