"""The polynomial-normal simulation of Melnychuk, Frauen and Feuerriegel (2023)."""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from noflite.arrays import Array
from noflite.benchmark import Dataset, Outcomes, Replication
from noflite.distributions import NormalMixture
from noflite.errors import InputError

_NODES = 801


def _means(x: Array) -> Array:
    return np.array([1.5 + 2.18 * x, 2 - 1.82 * x + x * x])


class Polynomial(Dataset):
    """X is N(b, 1) in the control half and N(0, 1) in the treated half, so the arms overlap less as b grows.

    Both outcomes have the same N(0, 1) noise. Each replication is a fresh sample, of which a tenth are test rows.
    """

    def __init__(self, b: float = 3.0, rows: int = 1000) -> None:
        if not (0 <= b <= 10 and isinstance(rows, int) and rows >= 20):
            raise InputError(f"polynomial needs b from 0 to 10 and at least 20 rows, not {b} and {rows}.")
        self.b, self.rows = b, rows

    def __len__(self) -> int:
        return 10

    def load(self, replication: int) -> Replication:
        rng, t = np.random.default_rng([42, replication]), np.arange(self.rows) % 2 == 1
        x = rng.normal(self.b * ~t)
        truth = Outcomes(*(_means(x) + rng.standard_normal(self.rows)))
        split = Replication.at_random(x[:, None], t, truth, self.rows // 10, replication)
        return replace(split, populations=self.populations())

    def populations(self) -> tuple[NormalMixture, NormalMixture]:
        """Exact but for a fine quadrature over X."""
        x = np.linspace(-6, self.b + 6, _NODES)[None]
        log_weights = log_softmax(np.logaddexp(-(x**2) / 2, -((x - self.b) ** 2) / 2))
        control, treated = (NormalMixture(means, np.ones_like(x), log_weights) for means in _means(x))
        return control, treated
