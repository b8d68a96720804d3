"""Sums of products of curves, and their least squares by Gauss-Newton.

A curve is a weighted sum of one column's factors. If its first factor is of the `EXPONENTIAL` shape, it is instead that
factor's weight times the exponential of the others' sum.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache, reduce

import numpy as np
from scipy.linalg import solve_triangular

from noflite.arrays import Array
from noflite.models.auto.search.terms import EXPONENTIAL, POWER, Factor, term_values

Curve = dict[Factor, float]
Curves = dict[int, Curve]
"""One product's curves, by column."""
Basis = Callable[[tuple[Factor, ...]], tuple[Array, Array]]
"""Factors' values on the training rows, (factors, rows), and how much each varies."""

_MOST_STEPS, _SETTLED = 6, 0.3


def constant(column: int) -> Factor:
    return column, POWER, 0.0


def exponential(column: int) -> Factor:
    return column, EXPONENTIAL, 0.0


def is_exponential(curve: Curve) -> bool:
    return bool(curve) and next(iter(curve))[1] == EXPONENTIAL


def factors_of(*products: Curves) -> frozenset[Factor]:
    return frozenset(factor for curves in products for curve in curves.values() for factor in curve)


def scaled(curve: Curve, by: float) -> Curve:
    sizes = list(curve)[: 1 if is_exponential(curve) else None]
    return curve | {factor: by * curve[factor] for factor in sizes}


def curve_values(curve: Curve, factors: Array) -> Array:
    """From its factors' values, (factors, rows)."""
    weights = np.array([*curve.values()])
    if is_exponential(curve):
        return weights[0] * np.exp((weights[1:] @ factors[1:]).clip(-40, 40))
    return weights @ factors


def basis_on(x: Array) -> Basis:
    @lru_cache(300)
    def basis(factors: tuple[Factor, ...]) -> tuple[Array, Array]:
        values = term_values(x, [(factor,) for factor in factors]).T
        return values, values.std(axis=1) + 1e-3 * np.abs(values.mean(axis=1))

    return basis


class Product:
    """A product on the training rows.

    One curve can grow as another shrinks, so the weight that sets each curve's size is held. The parameters are the
    product's relative size and then the `free` weights.
    """

    def __init__(self, curves: Curves, basis: Basis) -> None:
        self.curves, self.basis = curves, basis
        self.values = {column: curve_values(curve, basis(tuple(curve))[0]) for column, curve in curves.items()}
        self.value: Array = reduce(np.multiply, self.values.values())

    def without(self, column: int) -> Array:
        others = [values for other, values in self.values.items() if other != column]
        return reduce(np.multiply, others) if others else np.ones_like(self.value)

    def parent(self, column: int) -> Array:
        """What multiplies a small change in the column's sum."""
        return self.value if is_exponential(self.curves.get(column, {})) else self.without(column)

    @cached_property
    def free(self) -> list[Factor]:
        found = []
        for curve in self.curves.values():
            held = 0 if is_exponential(curve) else np.abs([*curve.values()] * self.basis(tuple(curve))[1]).argmax()
            found += [factor for index, factor in enumerate(curve) if index != held]
        return found

    @cached_property
    def tangents(self) -> list[Array]:
        """The value's derivative by each parameter."""
        parents = {column: self.parent(column) for column, curve in self.curves.items() if len(curve) > 1}
        return [self.value, *(self.basis((factor,))[0][0] * parents[factor[0]] for factor in self.free)]

    def moved(self, step: Array) -> Product:
        size, *changes = step.tolist()
        curves = {column: dict(curve) for column, curve in self.curves.items()}
        longest = max(curves, key=lambda column: len(curves[column]))  # exact when no other curve has free weights
        curves[longest] = scaled(curves[longest], 1 + size)
        for factor, change in zip(self.free, changes, strict=True):
            curves[factor[0]][factor] += change
        return Product(curves, self.basis)


class Fit:
    """A sum of products against the outcome. Its `deviance` is twice the negative normal log-likelihood."""

    def __init__(self, products: list[Product], y: Array) -> None:
        self.products, self.y = products, y
        self.residual = y - sum(product.value for product in products)
        self.noise = self.residual @ self.residual / len(y) + 1e-9
        self.deviance = len(y) * np.log(self.noise)

    @cached_property
    def starts(self) -> Array:
        """Each product's first parameter, and then their number."""
        return np.cumsum([0, *(1 + len(product.free) for product in self.products)])

    @cached_property
    def linearised(self) -> tuple[Array, Array]:
        """The Jacobian, (parameters, rows), and its Gram matrix's lower Cholesky factor."""
        jacobian = np.array([tangent for product in self.products for tangent in product.tangents])
        gram = jacobian @ jacobian.T
        return jacobian, np.linalg.cholesky(gram + np.diag(1e-9 * gram.diagonal() + 1e-100))

    def settled(self, goal: float = np.inf) -> Fit:
        """After Gauss-Newton steps, which are given up once the deviance looks unable to reach `goal`."""
        fit = self
        for taken in range(_MOST_STEPS):
            jacobian, lower = fit.linearised
            pull = solve_triangular(lower, jacobian @ fit.residual, lower=True, check_finite=False)
            hope = -len(fit.y) * np.log(max(1 - pull @ pull / (fit.noise * len(fit.y)), 1e-12))
            if hope < _SETTLED or fit.deviance - (2 if taken else 4) * hope > goal:
                break
            steps = np.split(solve_triangular(lower.T, pull, check_finite=False), fit.starts[1:-1])
            for share in (1, 0.4, 0.1):
                trial = Fit([old.moved(share * step) for old, step in zip(fit.products, steps, strict=True)], fit.y)
                if trial.deviance < fit.deviance:
                    break
            else:
                break
            fit, as_hoped = trial, abs(fit.deviance - trial.deviance - hope) < _SETTLED
            if as_hoped:
                break
        return fit
