"""The Gaussian copula that couples a row's two outcomes."""

import numpy as np

from noflite.arrays import Array
from noflite.errors import InputError

MONOTONE_RHO = 0.9999
"""Beyond this correlation, one outcome is taken to be a monotone function of the other."""


def check_rho(rho: float) -> None:
    """Raise an `InputError` unless `rho` is a correlation, from -1 to 1."""
    if not -1 <= rho <= 1:
        raise InputError(f"rho must lie between -1 and 1, not {rho}.")


def normal_difference_variance(first_sd: Array, second_sd: Array, rho: float) -> Array:
    """Give s1² + s0² - 2 rho s1 s0, the variance of a difference, in a form that rounding can't make negative."""
    return np.square(first_sd - second_sd) + 2 * (1 - rho) * first_sd * second_sd
