"""Running a model from outside the package, which needs only `fit` and `sample`."""

import inspect
from copy import deepcopy
from typing import Any

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.distributions import EmpiricalDistribution, paired
from noflite.errors import InputError
from noflite.estimator import Estimator
from noflite.observed import Observed


class Adapter(Estimator):
    """An `Estimator` made of any object that can be fitted and sampled from.

    Parameters
    ----------
    model : object
        It has ``fit(X, y, treatment)``, and ``sample(X, treatment, count, rng)``, which gives draws of one arm's
        outcome, of shape (rows, count). The arms' draws are paired in order. If it has an attribute named
        ``random_state``, that is set for each fit.
    draws : int
        The number of draws that make each row's distribution.
    random_state : int, optional
    """

    def __init__(self, model: Any, draws: int, random_state: int | None = None) -> None:
        self.model = model
        self.draws = draws
        self.random_state = random_state

    def check_settings(self) -> None:
        """Raise an `InputError` if the model lacks either method, or its `fit` takes no `treatment`."""
        name = type(self.model).__name__
        if not all(callable(getattr(self.model, method, None)) for method in ("fit", "sample")):
            raise InputError(
                f"{name} must have the methods fit(X, y, treatment) and "
                "sample(X, treatment, count, rng), or be a subclass of noflite.estimator.Estimator."
            )
        try:
            signature = inspect.signature(self.model.fit)
        except ValueError:  # a compiled method may have none
            return
        try:
            signature.bind("X", "y", treatment="treatment")
        except TypeError as error:
            # Passing it by position would silently swap the outcome and the treatment of a fit(X, t, y).
            raise InputError(
                f"{name}.fit is called as fit(X, y, treatment=...), so its third argument must be named treatment, "
                f"and any other needs a default. It has fit({', '.join(signature.parameters)})."
            ) from error

    def _fit(self, table: Observed) -> None:
        self.fitted_ = deepcopy(self.model)
        if hasattr(self.fitted_, "random_state"):
            self.fitted_.random_state = self.seed_
        own = deepcopy(table)  # the model may write to its arrays, which other fits share
        self.fitted_.fit(own.x, own.y, treatment=own.t.astype(int))

    def _draws(self, x: Matrix, arm: int) -> Array:
        rng = np.random.default_rng([self.seed_, arm])
        draws = np.asarray(self.fitted_.sample(x.copy(), arm, self.draws, rng))
        if draws.shape != (x.shape[0], self.draws):
            raise InputError(f"sample must give an array of shape {(x.shape[0], self.draws)}, not {draws.shape}.")
        return draws

    def _outcomes(self, x: Matrix) -> tuple[EmpiricalDistribution, EmpiricalDistribution]:
        return EmpiricalDistribution(self._draws(x, 0)), EmpiricalDistribution(self._draws(x, 1))

    def _effect(self, x: Matrix, rho: float | None) -> EmpiricalDistribution:
        return paired(self._draws(x, 1), self._draws(x, 0))
