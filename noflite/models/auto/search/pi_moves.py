"""Changes that might improve a sum of products: to add, drop or exchange a factor, or to make a curve exponential."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from noflite.arrays import Array
from noflite.models.auto.search.candidates import KNOT_COST, Slot, Slots
from noflite.models.auto.search.curves import (
    Curve,
    Curves,
    Fit,
    constant,
    exponential,
    factors_of,
    is_exponential,
    scaled,
)
from noflite.models.auto.search.terms import POWER, Knots

_LEAST_GAIN = 0.5
_EXPONENTS = np.array([(slope, bend) for slope in (-1, -0.4, 0, 0.4, 1) for bend in (0, 0.1, -0.1) if slope or bend])
_LIKENESS = 0.8  # the share of a curve's variance that an exponential must match to be tried in its place


@dataclass(frozen=True)
class Move:
    """Product `index`, if any, is replaced by `products`. The `gain` is a forecast, and net of the `cost`."""

    gain: float
    cost: float
    index: int | None
    products: list[Curves]
    name: object


def factor_moves(fit: Fit, slots: Slots, barred: Container[object], grow: bool) -> list[Move]:
    """Each slot's best move, if it would gain were the model linear in its parameters. The best comes first."""
    jacobian, lower = fit.linearised
    inverse = solve_triangular(lower, np.eye(len(lower)), lower=True, check_finite=False)
    vectors = np.empty((len(fit.y), 1 + len(lower)))  # the residual, then orthonormal tangents
    vectors[:, 1:] = (inverse @ jacobian).T
    vectors[:, 0] = fit.residual - (inverse @ (jacobian @ fit.residual)) @ inverse @ jacobian
    chosen = [*slots.standing(fit), *(slots.shortlist(fit) if grow else ())]
    parents = np.array([slot.parent for slot in chosen])
    sizes = np.sqrt(np.einsum("sr,sr->s", parents, parents)) + 1e-100
    parents /= sizes[:, None]
    knots = Knots([slots.bins(slot) for slot in chosen], len(fit.y), parents)
    sums, flats = knots.sums(vectors), parents @ vectors
    lengths, support = (knots.sums(slots.ones[:, None], power)[..., 0] for power in (2, 0))
    rooms = lengths - np.einsum("skv,skv->sk", sums[..., 1:], sums[..., 1:])
    costs = np.where(support < np.clip(len(fit.y) // 100, 8, 20), np.inf, slots.shape_costs(knots))

    moves = []
    for slot, size, start, end, flat in zip(chosen, sizes, knots.starts, knots.ends + 1, flats, strict=True):
        # The candidates are the slot's factors and then its constant. One's pull is its product with the residual, and
        # its room its squared length outside the tangents' span. Both grow by its part along the direction that
        # dropping a factor would set free.
        directions, losses = _freed(fit, inverse, slot)
        candidates = np.vstack([sums[:, start:end].reshape(-1, len(flat)), flat])
        along = directions @ candidates[:, 1:].T
        pull = candidates[:, 0] + losses[:, None] * along
        room = np.append(rooms[:, start:end], 1 - flat[1:] @ flat[1:]) + along**2
        weights = pull / np.where(room > 1e-4 * np.append(lengths[:, start:end], 1) + 1e-9, room, np.inf)
        gains = (pull * weights - losses[:, None] ** 2) / fit.noise
        paid = slots.price * KNOT_COST * sum(knots.knot[start:end] == knot for knot in slots.knots_of(slot.curve))
        extra = np.append(costs[:, start:end] - paid, np.inf if is_exponential(slot.curve) else 0)
        net = np.where(weights != 0, gains - extra, -np.inf)

        options: list[tuple[float, Curve]] = []
        for row, (gone, best) in enumerate(zip((None, *slot.curve), net.argmax(axis=1).tolist(), strict=True)):
            if gone == exponential(slot.column):
                continue
            rest = {factor: weight for factor, weight in slot.curve.items() if factor != gone}
            shape, place = divmod(best, end - start)
            new = knots.factor(shape, start + place) if shape < POWER else constant(slot.column)
            if np.isfinite(net[row, best]) and new not in slot.curve:
                if not gone and _joins_exponentials(slot, slots):
                    rest = {exponential(slot.column): 1.0}
                options.append((gains[row, best], rest | {new: weights[row, best] / size}))
            if gone and slot.column in slot.curves:
                options.append((-(losses[row] ** 2) / fit.noise, rest))
        found = [_move(fit, slots, slot.index, [_with(slot.curves, slot.column, c)], gain) for gain, c in options]
        if found := [move for move in found if move.gain > _LEAST_GAIN and move.name not in barred]:
            moves.append(max(found, key=lambda move: move.gain))
        elif slot.column not in slot.curves:
            slots.pass_over(slot)
    return sorted(moves, key=lambda move: -move.gain)


def exponential_moves(fit: Fit, slots: Slots, index: int, barred: Container[object]) -> Iterator[Move]:
    """For each of a product's curves that looks like an exponential plus a constant: that, without it and with it."""
    product = fit.products[index]
    for column, curve in product.curves.items():
        if column in slots.two_valued or len(curve) < 2 or is_exponential(curve):
            continue
        powers = (column, POWER, 1.0), (column, POWER, 2.0)
        shares = product.without(column) ** 2
        shares /= shares.sum() + 1e-100
        lines = np.vstack([product.values[column], np.exp((_EXPONENTS @ slots.basis(powers)[0]).clip(-20, 20))])
        means = lines @ shares
        lines -= means[:, None]
        variances, covariances = lines**2 @ shares + 1e-100, lines[1:] @ (shares * lines[0])
        best = (covariances**2 / variances[1:]).argmax()
        size = covariances[best] / variances[1 + best]
        if size * covariances[best] > _LIKENESS * variances[0]:
            bent = {exponential(column): size, **dict(zip(powers, _EXPONENTS[best].tolist(), strict=True))}
            offset = _with(product.curves, column, {constant(column): means[0] - size * means[1 + best]})
            products = [product.curves | {column: bent}, offset]
            moves = (_move(fit, slots, index, products[:count], 0.0) for count in (1, 2)[: len(product.curves)])
            yield from (move for move in moves if move.name not in barred)


def _move(fit: Fit, slots: Slots, index: int | None, products: list[Curves], gain: float) -> Move:
    before, products = {} if index is None else fit.products[index].curves, [*filter(None, products)]
    cost = sum(map(slots.cost, products)) - slots.cost(before)
    return Move(gain - cost, cost, index, products, (factors_of(before), *map(factors_of, products)))


def _joins_exponentials(slot: Slot, slots: Slots) -> bool:
    """Whether a column that is new to a product should enter its exponent."""
    new = slot.index is not None and slot.column not in {*slot.curves, *slots.two_valued}
    return new and any(map(is_exponential, slot.curves.values()))


def _freed(fit: Fit, inverse: Array, slot: Slot) -> tuple[Array, Array]:
    """For dropping nothing and then each factor: the direction that only it spans, and the fit's length along that."""
    weights = np.array([0.0, *slot.curve.values()])
    directions = np.zeros((len(weights), len(inverse)))
    if slot.index is not None:
        start, free = fit.starts[slot.index], fit.products[slot.index].free
        if not is_exponential(slot.curve):
            directions += weights[:, None] * inverse[:, start]
        for direction, factor in zip(directions[1:], slot.curve, strict=True):
            if factor in free:
                direction += inverse[:, start + 1 + free.index(factor)]
    norms = np.sqrt((directions**2).sum(axis=1)) + 1e-100
    return directions / norms[:, None], weights / norms


def _with(curves: Curves, column: int, curve: Curve) -> Curves:
    """A curve of no factors leaves no product, and a flat one only scales the others."""
    others = {other: part for other, part in curves.items() if other != column}
    if list(curve) not in ([constant(column)], [exponential(column)]):
        return others | {column: curve} if curve else {}
    first = next(iter(others), None)
    return {} if first is None else others | {first: scaled(others[first], *curve.values())}
