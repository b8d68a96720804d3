"""The floor that any model should beat."""

import numpy as np

from noflite.arrays import Matrix
from noflite.data.observed import Observed
from noflite.distributions import Normal
from noflite.estimator import Estimator


class Constant(Estimator):
    """One distribution for everyone: each arm is normal, with the mean and SD of its observed outcomes."""

    def __init__(self, *, random_state: int | None = None) -> None:
        self.random_state = random_state

    def _fit(self, table: Observed) -> None:
        arms = table.y[~table.t], table.y[table.t]
        self.means_ = np.array([arm.mean() for arm in arms])
        self.scales_ = np.array([max(arm.std(ddof=1), 1e-6 * table.y.std()) for arm in arms])

    def _outcomes(self, x: Matrix) -> tuple[Normal, Normal]:
        ones = np.ones(x.shape[0])
        return Normal(self.means_[0] * ones, self.scales_[0] * ones), Normal(
            self.means_[1] * ones, self.scales_[1] * ones
        )
