"""The floor that any model should beat, and the smallest example of a model."""

import numpy as np

from noflite.arrays import Matrix
from noflite.distributions import Normal
from noflite.estimator import Estimator
from noflite.observed import Observed

_LEAST_RELATIVE_SD = 1e-6  # an arm whose outcomes are all equal must still have a density


class Constant(Estimator):
    """One distribution for everyone: each arm is normal, with the mean and SD of its observed outcomes.

    It ignores the covariates, so its effect is the plain difference in means, which confounding biases.

    Parameters
    ----------
    random_state : int, optional
        The fit draws nothing, but this seeds the samples of its predicted distributions.

    Attributes
    ----------
    means_, scales_ : ndarray of shape (2,)
        The mean and the SD of the control arm and of the treated arm.

    Examples
    --------
    >>> X = [[0.1], [0.4], [0.2], [0.3]]
    >>> model = Constant().fit(X, [1, 3, 4, 6], treatment=[0, 0, 1, 1])
    >>> effect = model.effect_distribution([[0.5]])
    >>> effect.mean().tolist(), effect.std().round(2).tolist()
    ([3.0], [2.0])
    """

    def __init__(self, *, random_state: int | None = None) -> None:
        # As in scikit-learn, the constructor only stores each setting under its own name.
        self.random_state = random_state

    def _fit(self, table: Observed) -> None:
        """Learn from rows that are already checked and numeric. What is learned has a name that ends in "_"."""
        control = table.y[~table.t]
        treated = table.y[table.t]
        self.means_ = np.array([control.mean(), treated.mean()])
        self.scales_ = np.maximum([control.std(ddof=1), treated.std(ddof=1)], _LEAST_RELATIVE_SD * table.y.std())

    def _outcomes(self, x: Matrix) -> tuple[Normal, Normal]:
        """Give each arm's distribution for each row of `x`. `Estimator` derives every other answer from these two."""
        rows = x.shape[0]  # `x` may be sparse, and then has no len()
        control = Normal(np.full(rows, self.means_[0]), np.full(rows, self.scales_[0]))
        treated = Normal(np.full(rows, self.means_[1]), np.full(rows, self.scales_[1]))
        return control, treated
