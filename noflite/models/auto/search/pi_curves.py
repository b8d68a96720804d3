"""Curves, which the Π method multiplies together.

A *curve* is a function of one column, made of that column's factors f and their weights w. It has one of two forms:

    linear        w[0] * f[0] + w[1] * f[1] + w[2] * f[2] + ...
    exponential   w[0] * exp(w[1] * f[1] + w[2] * f[2] + ...)

A curve is exponential if its first factor has the `EXPONENTIAL` shape. Curves are shared between the models that a
search tries, so none is ever changed in place.
"""

from functools import cache

import numpy as np

from noflite.arrays import Array
from noflite.models.auto.search.factors import EXPONENTIAL, POWER, Factor

Curve = dict[Factor, float]
"""A curve's factors, in order, and their weights."""
Curves = dict[int, Curve]
"""The curves of one product, by column. An empty dict stands for no product at all."""

_MAX_EXPONENT = 40


@cache
def constant(column: int) -> Factor:
    """Give the factor that is always 1, for a curve of this column."""
    return Factor(column, POWER, 0.0)


@cache
def exponential(column: int) -> Factor:
    """Give the first factor of an exponential curve of this column."""
    return Factor(column, EXPONENTIAL, 0.0)


def is_exponential(curve: Curve) -> bool:
    """Tell whether a curve has the exponential form."""
    return bool(curve) and next(iter(curve)).shape == EXPONENTIAL


def factors_of(curves: Curves) -> frozenset[Factor]:
    """Give all the factors of a product, which identify it apart from its weights."""
    return frozenset().union(*curves.values())


def curve_values(curve: Curve, factor_values: Array) -> Array:
    """Evaluate a curve on some rows, from its factors' values there, which have shape (factors, rows)."""
    weights = np.array([*curve.values()])
    if is_exponential(curve):
        exponent = weights[1:] @ factor_values[1:]
        return weights[0] * np.exp(exponent.clip(-_MAX_EXPONENT, _MAX_EXPONENT))
    return weights @ factor_values


def scaled(curve: Curve, multiplier: float) -> Curve:
    """Multiply a curve by a number."""
    if is_exponential(curve):
        first = next(iter(curve))
        return curve | {first: multiplier * curve[first]}
    return {factor: multiplier * weight for factor, weight in curve.items()}


def with_curve(curves: Curves, column: int, curve: Curve) -> Curves:
    """Give a product with one column's curve replaced or added, in its simplest form.

    Parameters
    ----------
    curves : Curves
    column : int
    curve : Curve
        If it has no factors it is 0, so no product is left. If it is flat, it only scales another curve. If there is
        no other, again no product is left, as the model's intercept does that job.

    Returns
    -------
    Curves
    """
    if not curve:
        return {}
    others = {other: curves[other] for other in curves if other != column}
    is_flat = len(curve) == 1 and (constant(column) in curve or exponential(column) in curve)
    if not is_flat:
        return others | {column: curve}
    if not others:
        return {}
    (height,) = curve.values()
    first = next(iter(others))
    return others | {first: scaled(others[first], height)}
