"""Dense, standardised columns, and fewer of them if the table is very wide."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from noflite.arrays import Array, Matrix
from noflite.observed import Observed, dense
from noflite.scaling import Scaling

MOST_COLUMNS = 200
_COMPONENTS, _SCREENED = 64, 48


@dataclass(frozen=True)
class Features:
    """Made from x alone, so all folds can share it. A wide table becomes its first principal components.

    A wide table of mostly zeros and no negatives is read as counts: each row becomes its shares and its log total.
    """

    counts: bool
    projection: Array | None
    scaling: Scaling

    @classmethod
    def of(cls, table: Observed, seed: int) -> Features:
        if table.x.shape[1] <= MOST_COLUMNS:
            return cls(False, None, Scaling.of(Observed(dense(table.x), table.t, table.y), x=True, y=False))
        from sklearn.decomposition import PCA

        counts = bool(table.x.min() >= 0 and (table.x != 0).sum() < np.prod(table.x.shape) / 2)
        x = _shares(table.x) if counts else table.x
        scale = Scaling.of(Observed(x, table.t, table.y), x=True, y=False).x_scale
        if counts:  # or a word seen twice would count as much as any other
            scale = np.hypot(scale, np.median(scale))
        scaled = sparse.csr_array(x / scale) if sparse.issparse(x) else x / scale
        projection = (PCA(min(_COMPONENTS, len(table) // 2), random_state=seed).fit(scaled).components_ / scale).T
        reduced = _reduced(table.x, counts, projection)
        return cls(counts, projection, Scaling.of(Observed(reduced, table.t, table.y), x=True, y=False))

    def __call__(self, x: Matrix) -> Array:
        return self.scaling.covariates(
            dense(x) if self.projection is None else _reduced(x, self.counts, self.projection)
        )


@dataclass(frozen=True)
class Screen:
    """The single columns of a wide table that go most with one fold's outcomes, which components would miss."""

    columns: Array
    shift: Array
    scale: Array

    @classmethod
    def of(cls, table: Observed) -> Screen:
        if table.x.shape[1] <= MOST_COLUMNS:
            return cls(np.zeros(0, int), np.zeros(0), np.ones(0))
        strength = np.zeros(table.x.shape[1])
        for arm in (table[~table.t], table[table.t]):
            scale = Scaling.of(arm, x=True, y=False).x_scale
            strength += ((arm.y - arm.y.mean()) @ arm.x / scale) ** 2 / (len(arm) * arm.y.var() + 1e-300)
        columns = np.sort(np.argsort(-strength, kind="stable")[:_SCREENED])
        scaling = Scaling.of(Observed(dense(table.x[:, columns]), table.t, table.y), x=True, y=False)
        return cls(columns, scaling.x_shift, scaling.x_scale)

    def joined(self, features: Array, x: Matrix) -> Array:
        return np.hstack([features, (dense(x[:, self.columns]) - self.shift) / self.scale], dtype=np.float32)


def _totals(x: Matrix) -> Array:
    totals = abs(x).sum(axis=1)[:, None]
    return np.where(totals > 0, totals, 1)


def _shares(x: Matrix) -> Matrix:
    return sparse.csr_array(sparse.csr_array(x) / _totals(x))


def _reduced(x: Matrix, counts: bool, projection: Array) -> Array:
    return np.hstack([x @ projection / _totals(x), np.log(_totals(x))]) if counts else x @ projection
