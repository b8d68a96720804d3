"""A model from outside the package, which needs only `fit` and `sample`."""

from copy import deepcopy
from typing import Any

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.data.observed import Observed
from noflite.distributions import EmpiricalDistribution, paired
from noflite.errors import InputError
from noflite.estimator import Estimator


class Outsider(Estimator):
    """Wraps any object with `fit(X, y, treatment)` and `sample(X, treatment, count, rng)`.

    `sample` gives (rows, count) draws of one arm's outcome. The arms' draws are paired in order. An attribute named
    `random_state` is set from the job's seed.
    """

    def __init__(self, model: Any, draws: int, random_state: int | None = None) -> None:
        self.model = model
        self.draws = draws
        self.random_state = random_state

    def check_settings(self) -> None:
        if not all(callable(getattr(self.model, name, None)) for name in ("fit", "sample")):
            raise InputError(
                f"{type(self.model).__name__} must have the methods fit(X, y, treatment) and "
                "sample(X, treatment, count, rng), or be a subclass of noflite.estimator.Estimator."
            )

    def _fit(self, table: Observed) -> None:
        self.fitted_, own = deepcopy(self.model), deepcopy(table)  # other fits may share the table
        if hasattr(self.fitted_, "random_state"):
            self.fitted_.random_state = self.seed_
        self.fitted_.fit(own.x, own.y, treatment=1 * own.t)

    def _draws(self, x: Matrix, arm: int) -> Array:
        draws = np.asarray(self.fitted_.sample(x.copy(), arm, self.draws, np.random.default_rng([self.seed_, arm])))
        if draws.shape != (x.shape[0], self.draws):
            raise InputError(f"sample must give an array of shape {(x.shape[0], self.draws)}, not {draws.shape}.")
        return draws

    def _outcomes(self, x: Matrix) -> tuple[EmpiricalDistribution, EmpiricalDistribution]:
        return EmpiricalDistribution(self._draws(x, 0)), EmpiricalDistribution(self._draws(x, 1))

    def _effect(self, x: Matrix, rho: float | None) -> EmpiricalDistribution:
        return paired(self._draws(x, 1), self._draws(x, 0))
