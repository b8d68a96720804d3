"""Dense, standardised features, and fewer of them if the table is very wide."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from noflite.arrays import Array, Matrix
from noflite.data.scaling import Scaling
from noflite.observed import Observed, dense

MOST_COLUMNS = 200
_COMPONENTS = 64
_SCREENED = 48


@dataclass(frozen=True)
class Features:
    """A map from covariates to standardised features. It is made from x alone, so all folds can share it.

    A table of over 200 columns becomes its first principal components.

    Attributes
    ----------
    counts : bool
        Whether a wide table is read as counts, because it has mostly zeros and no negatives. Each row then becomes
        its shares and the log of its total.
    projection : ndarray of shape (columns, components) or None
    scaling : Scaling
        Of the columns, or of the components.
    """

    counts: bool
    projection: Array | None
    scaling: Scaling

    @classmethod
    def fit(cls, x: Matrix, seed: int = 0) -> Features:
        """Learn the map from training covariates. The `seed` is for the randomised PCA of a wide table."""
        if x.shape[1] <= MOST_COLUMNS:
            return cls(False, None, Scaling.of_covariates(dense(x)))
        from sklearn.decomposition import PCA  # slow to import

        counts = bool(x.min() >= 0 and (x != 0).sum() < np.prod(x.shape) / 2)
        values = sparse.csr_array(sparse.csr_array(x) / _totals(x)) if counts else x
        scale = Scaling.of_covariates(values).x_scale
        if counts:  # or a word seen twice would count as much as any other
            scale = np.hypot(scale, np.median(scale))
        scaled = sparse.csr_array(values / scale) if sparse.issparse(values) else values / scale
        pca = PCA(min(_COMPONENTS, x.shape[0] // 2), random_state=seed).fit(scaled)
        projection = (pca.components_ / scale).T
        return cls(counts, projection, Scaling.of_covariates(_project(x, counts, projection)))

    def __call__(self, x: Matrix) -> Array:
        """Give the features of these rows, (rows, features)."""
        if self.projection is None:
            return self.scaling.covariates(dense(x))
        return self.scaling.covariates(_project(x, self.counts, self.projection))


@dataclass(frozen=True)
class Screen:
    """The single columns of a wide table that correlate most with the outcome, which principal components would miss.

    This is sure independence screening (Fan and Lv, 2008). It reads outcomes, so each fold has its own.

    Attributes
    ----------
    columns : ndarray of int
        Empty unless the table is wide.
    shift, scale : ndarray
        Their means and SDs.
    """

    columns: Array
    shift: Array
    scale: Array

    @classmethod
    def fit(cls, table: Observed) -> Screen:
        """Choose the columns by their squared correlation with the outcome, summed over the arms' rows."""
        if table.x.shape[1] <= MOST_COLUMNS:
            return cls(np.zeros(0, int), np.zeros(0), np.ones(0))
        strength = np.zeros(table.x.shape[1])
        for arm in (table[~table.t], table[table.t]):
            products = (arm.y - arm.y.mean()) @ arm.x / Scaling.of_covariates(arm.x).x_scale
            strength += products**2 / (len(arm) * arm.y.var() + 1e-300)
        columns = np.sort(np.argsort(-strength, kind="stable")[:_SCREENED])
        scaling = Scaling.of_covariates(dense(table.x[:, columns]))
        return cls(columns, scaling.x_shift, scaling.x_scale)

    def joined(self, features: Array, x: Matrix) -> Array:
        """Give some rows' features followed by their screened columns, standardised, as float32."""
        return np.hstack([features, (dense(x[:, self.columns]) - self.shift) / self.scale], dtype=np.float32)


def _totals(x: Matrix) -> Array:
    totals = abs(x).sum(axis=1)[:, None]
    return np.where(totals > 0, totals, 1)


def _project(x: Matrix, counts: bool, projection: Array) -> Array:
    if counts:
        totals = _totals(x)
        return np.hstack([x @ projection / totals, np.log(totals)])
    return x @ projection
