"""The polynomial-normal simulation of Melnychuk, Frauen and Feuerriegel (2023)."""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from noflite.arrays import Array
from noflite.benchmark import Dataset, Outcomes, Replication
from noflite.distributions import NormalMixture
from noflite.errors import InputError

_SEED = 42
_QUADRATURE_NODES = 801
_QUADRATURE_MARGIN = 6  # in standard deviations of X


def _outcome_means(x: Array) -> Array:
    """Give the means of the control and the treated outcome, stacked on a new first axis."""
    return np.array([1.5 + 2.18 * x, 2 - 1.82 * x + x * x])


class Polynomial(Dataset):
    """Outcomes y0 = 1.5 + 2.18 x + noise and y1 = 2 - 1.82 x + x² + noise, with the same N(0, 1) noise in both.

    Each replication is a fresh sample, of which a tenth are test rows. It serves the metrics of populations alone.

    Parameters
    ----------
    b : float, default 3.0
        From 0 to 10. The one covariate is N(b, 1) in the control half and N(0, 1) in the treated half, so the arms
        overlap less as b grows.
    rows : int, default 1000
        The size of a sample, at least 20.

    Examples
    --------
    >>> Polynomial(rows=200).load(0).train.x.shape
    (180, 1)
    """

    def __init__(self, b: float = 3.0, rows: int = 1000) -> None:
        if not (0 <= b <= 10 and isinstance(rows, int) and rows >= 20):
            raise InputError(f"polynomial needs b from 0 to 10 and at least 20 rows, not {b} and {rows}.")
        self.b = b
        self.rows = rows

    def __len__(self) -> int:
        return 10

    def load(self, replication: int) -> Replication:
        """Simulate a replication."""
        rng = np.random.default_rng([_SEED, replication])
        t = np.arange(self.rows) % 2 == 1
        x = rng.normal(np.where(t, 0, self.b))
        y0, y1 = _outcome_means(x) + rng.standard_normal(self.rows)
        sample = Replication.at_random(x[:, None], t, Outcomes(y0, y1), test_rows=self.rows // 10, seed=replication)
        return replace(sample, populations=self.populations())

    def populations(self) -> tuple[NormalMixture, NormalMixture]:
        """Give the distributions of the control and the treated outcome, exact but for a fine quadrature over x."""
        x = np.linspace(-_QUADRATURE_MARGIN, self.b + _QUADRATURE_MARGIN, _QUADRATURE_NODES)[None]
        log_weights = log_softmax(np.logaddexp(-(x**2) / 2, -((x - self.b) ** 2) / 2))
        control, treated = (NormalMixture(means, np.ones_like(x), log_weights) for means in _outcome_means(x))
        return control, treated
