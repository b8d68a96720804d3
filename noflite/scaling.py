"""Standardising covariates and outcomes by the training rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from noflite.arrays import Array, Matrix
from noflite.observed import Observed, dense


@dataclass(frozen=True)
class Scaling:
    x_shift: Array
    x_scale: Array
    y_shift: float
    y_scale: float

    @classmethod
    def of(cls, table: Observed, *, x: bool, y: bool) -> Scaling:
        """Sparse covariates are scaled but not centred, so that they stay sparse."""
        shift, scale = np.zeros(table.x.shape[1]), np.ones(table.x.shape[1])
        if x:
            scaler = StandardScaler(with_mean=not sparse.issparse(table.x)).fit(table.x)
            shift, scale = scaler.mean_ if scaler.with_mean else shift, scaler.scale_
        return cls(shift, scale, *((float(table.y.mean()), float(table.y.std())) if y else (0.0, 1.0)))

    def covariates(self, x: Matrix) -> Matrix:
        if sparse.issparse(x) and not self.x_shift.any():
            return sparse.csr_array((x.data / self.x_scale[x.indices], x.indices, x.indptr), x.shape)
        return (dense(x) - self.x_shift) / self.x_scale

    def table(self, table: Observed) -> Observed:
        return Observed(self.covariates(table.x), table.t, (table.y - self.y_shift) / self.y_scale)

    def outcomes(self, standardised: Array) -> Array:
        return self.y_shift + self.y_scale * standardised
