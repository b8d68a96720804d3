"""Standardising covariates and outcomes by the training rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from noflite.arrays import Array, Matrix
from noflite.observed import Observed, dense


@dataclass(frozen=True)
class Scaling:
    """The map from a value to (value - shift) / scale, for each covariate and for the outcome.

    Attributes
    ----------
    x_shift, x_scale : ndarray of shape (columns,)
    y_shift, y_scale : float
    """

    x_shift: Array
    x_scale: Array
    y_shift: float = 0.0
    y_scale: float = 1.0

    @classmethod
    def of(cls, table: Observed, *, x: bool, y: bool) -> Scaling:
        """Find the means and SDs of a table.

        Parameters
        ----------
        table : Observed
        x, y : bool
            Whether to standardise the covariates and the outcome. What isn't standardised is left as it is.

        Returns
        -------
        Scaling
        """
        columns = table.x.shape[1]
        scaling = cls.of_covariates(table.x) if x else cls(np.zeros(columns), np.ones(columns))
        return replace(scaling, y_shift=float(table.y.mean()), y_scale=float(table.y.std())) if y else scaling

    @classmethod
    def of_covariates(cls, x: Matrix) -> Scaling:
        """Find the means and SDs of covariates alone. Sparse ones aren't centred, so that they stay sparse."""
        if sparse.issparse(x):
            return cls(np.zeros(x.shape[1]), StandardScaler(with_mean=False).fit(x).scale_)
        scaler = StandardScaler().fit(x)
        return cls(scaler.mean_, scaler.scale_)

    def covariates(self, x: Matrix) -> Matrix:
        """Standardise covariates."""
        if sparse.issparse(x) and not self.x_shift.any():
            return sparse.csr_array((x.data / self.x_scale[x.indices], x.indices, x.indptr), x.shape)
        return (dense(x) - self.x_shift) / self.x_scale

    def table(self, table: Observed) -> Observed:
        """Standardise a table's covariates and outcome."""
        return replace(table, x=self.covariates(table.x), y=(table.y - self.y_shift) / self.y_scale)

    def outcomes(self, standardised: Array) -> Array:
        """Put standardised outcomes back into their own units."""
        return self.y_shift + self.y_scale * standardised
