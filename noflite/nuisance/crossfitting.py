"""Cross-fitting: each row is predicted by a fit that never saw it (Chernozhukov et al., 2018)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from noflite.arrays import Array
from noflite.data.splitting import Folds, split
from noflite.distributions import Distribution
from noflite.training.parallel import spread

_MANY_ROWS = 5000


class HeldOutPredictions(ABC):
    """What a model that cross-fits while it trains keeps for its training rows, so that nothing is fitted twice."""

    def prepare(self, workers: int) -> None:  # noqa: B027 - most have nothing to prepare
        """Do any work that was put off until now, in at most this many processes."""

    @abstractmethod
    def outcomes(self, rows: Array) -> tuple[Distribution, Distribution]:
        """Give the distributions of the control and the treated outcome, from fits that never saw these rows.

        Parameters
        ----------
        rows : ndarray of int
            Positions in the table that the model was fitted to.
        """


@dataclass(frozen=True)
class InGivenOrder(HeldOutPredictions):
    """A model's held-out predictions, by the rows' positions as the user gave them.

    Attributes
    ----------
    arranged : HeldOutPredictions
        The same by their positions in the arranged table, which is what the model saw.
    positions : ndarray of int
        Each given row's position in that table.
    """

    arranged: HeldOutPredictions
    positions: Array

    def outcomes(self, rows: Array) -> tuple[Distribution, Distribution]:
        """Give the distributions of the control and the treated outcome of these training rows."""
        return self.arranged.outcomes(self.positions[rows])


def default_folds(t: Array, rng: np.random.Generator, cluster: Array | None = None) -> Folds:
    """Split rows at random into four folds, or two beyond 5,000 rows, where half of them are enough to learn from."""
    return split(t, 4 if len(t) <= _MANY_ROWS else 2, cluster=cluster, rng=rng)


def cross_fit(fit_and_predict: Callable[[Array, Array], Array], folds: Folds, label: str, workers: int = 1) -> Array:
    """Fit to the rows outside each fold, and predict the rows in it.

    Parameters
    ----------
    fit_and_predict : callable
        Takes the numbers of the training rows and of the held-out rows. Gives an array with the held-out rows on its
        first axis. With several workers it must pickle.
    folds : Folds
    label : str
        The name of the work, for the progress display.
    workers : int, default=1
        The most processes to use.

    Returns
    -------
    ndarray
        Every row's held-out prediction, in the table's order.
    """
    return folds.gather(spread(partial(_one_fold, fit_and_predict, folds), range(len(folds)), label, workers=workers))


def _one_fold(fit_and_predict: Callable[[Array, Array], Array], folds: Folds, fold: int) -> Array:
    return fit_and_predict(folds.training(fold), folds.held_out[fold])
