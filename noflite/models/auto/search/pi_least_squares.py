"""Fitting the weights of a sum of products of curves, by the Gauss-Newton method.

The model isn't linear in its weights, but it is nearly so for small changes. Let r be the residual, and let the rows
of the Jacobian J be the derivatives of the model's values by its parameters. They span the *tangent space*. With the
Cholesky factorisation J J' = L L', the rows of Q = L⁻¹ J are an orthonormal basis of that space. A Gauss-Newton step
regresses r on J:

    z = Q r,        step = (L')⁻¹ z.

If the model were linear, that would lower the residual sum of squares (RSS) by |z|². The deviance of n rows is
n log(RSS / n), so its *predicted decrease* is

    -n log(1 - |z|² / RSS).

This is known before the step is taken. It tells when the fit has converged, and when a trial isn't worth finishing.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from noflite.arrays import Array
from noflite.models.auto.search.factors import Factor, term_values
from noflite.models.auto.search.pi_curves import Curves, curve_values, is_exponential, scaled
from noflite.models.auto.search.weights import UNWEIGHTED, RowWeights

_CACHED_CURVES = 300
_MAX_STEPS = 6
_STEP_LENGTHS = (1, 0.4, 0.1)
_TOLERANCE = 0.3  # in deviance
# All the steps to come are taken to gain at most this many times what the next is predicted to.
_OPTIMISM_AT_FIRST = 4
_OPTIMISM_LATER = 2


class FactorValues(NamedTuple):
    """Some factors, evaluated on the training rows.

    Attributes
    ----------
    values : ndarray of shape (factors, rows)
    spreads : ndarray of shape (factors,)
        Each factor's standard deviation, plus a little of its mean so that a constant's isn't 0.
    """

    values: Array
    spreads: Array


Basis = Callable[[tuple[Factor, ...]], FactorValues]
"""A function that evaluates factors on the training rows."""


def basis_on(x: Array) -> Basis:
    """Give the `Basis` of the rows `x`. It caches its results, as weights change far more often than factors do."""

    @lru_cache(_CACHED_CURVES)
    def basis(factors: tuple[Factor, ...]) -> FactorValues:
        values = term_values(x, [(factor,) for factor in factors]).T
        return FactorValues(values, values.std(axis=1) + 1e-3 * np.abs(values.mean(axis=1)))

    return basis


class Product:
    """A product of curves, evaluated on the training rows.

    Its weights aren't all identifiable, because one curve can grow as another shrinks. So one weight of each curve
    is held fixed. The product's *parameters* are a relative change in its size, and then its other weights.

    Parameters
    ----------
    curves : Curves
    basis : Basis

    Attributes
    ----------
    curve_values : dict of ndarray of shape (rows,)
        Each curve's values, by column.
    values : ndarray of shape (rows,)
        Their product.
    """

    def __init__(self, curves: Curves, basis: Basis) -> None:
        self.curves = curves
        self.basis = basis
        self.curve_values = {
            column: curve_values(curve, basis(tuple(curve)).values) for column, curve in curves.items()
        }
        self.values: Array = reduce(np.multiply, self.curve_values.values())

    def values_without(self, column: int) -> Array:
        """Give the product of the curves of all other columns."""
        others = [values for other, values in self.curve_values.items() if other != column]
        return reduce(np.multiply, others) if others else np.ones_like(self.values)

    def parent(self, column: int) -> Array:
        """Give the vector p such that the product's derivative by the weight of this column's factor f is p * f.

        By the chain rule, it is the product of the other curves, or the whole product if the curve is exponential.
        """
        if column in self.curves and is_exponential(self.curves[column]):
            return self.values
        return self.values_without(column)

    @cached_property
    def free_factors(self) -> list[Factor]:
        """The factors whose weights are parameters. The weight that does most to set each curve's size is held."""
        free: list[Factor] = []
        for curve in self.curves.values():
            factors = tuple(curve)
            if len(factors) == 1 or is_exponential(curve):
                held = 0
            else:
                weights = np.array([*curve.values()])
                held = int(np.abs(weights * self.basis(factors).spreads).argmax())
            free += factors[:held] + factors[held + 1 :]
        return free

    @cached_property
    def derivatives(self) -> list[Array]:
        """The derivative of `values` by each parameter. That by the relative size is `values` itself."""
        parents = {column: self.parent(column) for column, curve in self.curves.items() if len(curve) > 1}
        by_weights = [self.basis((factor,)).values[0] * parents[factor.column] for factor in self.free_factors]
        return [self.values, *by_weights]

    def stepped(self, step: Array) -> Product:
        """Give the product after its parameters have changed by `step`."""
        size_change, *weight_changes = step.tolist()
        curves = {column: dict(curve) for column, curve in self.curves.items()}
        # Any curve could take the change in size. If only one has free weights, and is linear, this makes a step exact.
        longest = max(curves, key=lambda column: len(curves[column]))
        curves[longest] = scaled(curves[longest], 1 + size_change)
        for factor, change in zip(self.free_factors, weight_changes, strict=True):
            curves[factor.column][factor] += change
        return Product(curves, self.basis)


class Linearisation(NamedTuple):
    """A model's derivatives at its current weights.

    Attributes
    ----------
    jacobian : ndarray of shape (parameters, rows)
        J.
    cholesky : ndarray of shape (parameters, parameters)
        The lower triangular L for which L L' = J J'.
    """

    jacobian: Array
    cholesky: Array


class SumOfProducts:
    """A model of the Π method, with how well it fits the training rows.

    Parameters
    ----------
    products : list of Product
        In a search, the first is the intercept.
    y : ndarray of shape (rows,)
    row_weights : RowWeights, optional
        The residual and the Jacobian are scaled by them.

    Attributes
    ----------
    residual : ndarray of shape (rows,)
    effective_rows : float
    noise_variance : float
        The RSS for each effective row.
    deviance : float
        Twice the negative log-likelihood of normal noise with that variance, up to a constant.
    """

    def __init__(self, products: list[Product], y: Array, row_weights: RowWeights = UNWEIGHTED) -> None:
        self.products = products
        self.y = y
        self.row_weights = row_weights
        self.residual = row_weights.scaled(y - sum([product.values for product in products]))
        self.effective_rows = len(y) / row_weights.design_effect
        self.noise_variance = float(self.residual @ self.residual) / self.effective_rows + 1e-9
        self.deviance = self.effective_rows * np.log(self.noise_variance)

    def with_products(self, products: list[Product]) -> SumOfProducts:
        """Give the model of other products, on the same rows."""
        return SumOfProducts(products, self.y, self.row_weights)

    @cached_property
    def parameter_offsets(self) -> Array:
        """The index of each product's first parameter, and then the number of parameters."""
        counts = [1 + len(product.free_factors) for product in self.products]
        return np.cumsum([0, *counts])

    @property
    def n_parameters(self) -> int:
        """The number of parameters."""
        return self.parameter_offsets[-1]

    @cached_property
    def linearisation(self) -> Linearisation:
        """The Jacobian and its Cholesky factor. A tiny ridge allows for derivatives that are collinear."""
        derivatives = [derivative for product in self.products for derivative in product.derivatives]
        jacobian = self.row_weights.scaled(np.array(derivatives))
        gram = jacobian @ jacobian.T
        return Linearisation(jacobian, np.linalg.cholesky(gram + np.diag(1e-9 * gram.diagonal() + 1e-100)))

    def refitted(self, target_deviance: float = np.inf) -> SumOfProducts:
        """Fit the weights by Gauss-Newton steps, starting from the current ones.

        Parameters
        ----------
        target_deviance : float, optional
            The fit is given up as soon as the deviance looks unable to fall this low.

        Returns
        -------
        SumOfProducts
            It has the same factors, and a deviance that is no higher.
        """
        model = self
        rows = self.effective_rows
        for steps_taken in range(_MAX_STEPS):
            jacobian, cholesky = model.linearisation
            coordinates = solve_triangular(cholesky, jacobian @ model.residual, lower=True, check_finite=False)  # z
            explained_share = coordinates @ coordinates / (model.noise_variance * rows)
            predicted_decrease = -rows * np.log(max(1 - explained_share, 1e-12))
            optimism = _OPTIMISM_LATER if steps_taken else _OPTIMISM_AT_FIRST
            if predicted_decrease < _TOLERANCE or model.deviance - optimism * predicted_decrease > target_deviance:
                break

            better = model._line_search(solve_triangular(cholesky.T, coordinates, check_finite=False))
            if better is None:
                break
            decrease = model.deviance - better.deviance
            model = better
            if abs(decrease - predicted_decrease) < _TOLERANCE:
                break  # The model behaved as a linear one, whose optimum is reached in one step.
        return model

    def _line_search(self, step: Array) -> SumOfProducts | None:
        """Take the longest of a few fractions of a step that lowers the deviance, if any does."""
        steps = np.split(step, self.parameter_offsets[1:-1])
        for length in _STEP_LENGTHS:
            products = [product.stepped(length * own) for product, own in zip(self.products, steps, strict=True)]
            trial = self.with_products(products)
            if trial.deviance < self.deviance:
                return trial
        return None
