"""Standardising covariates and outcomes by the training rows, and winsorising wild covariates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from noflite.arrays import Array, Matrix
from noflite.data.outliers import fences
from noflite.observed import Observed, dense

_FULL_SHARE = 0.9  # in a column with more zeros than this leaves, the mean is within 3 SDs of 0
_SMALL_COUNT = 20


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
    def of_covariates(cls, x: Matrix, weight: Array | None = None) -> Scaling:
        """Find the means and SDs of covariates alone, with each row's `weight` if it is given.

        So that a sparse table stays sparse, only its columns that are seldom 0, such as a year, are centred.
        """
        if sparse.issparse(x):
            scaler = StandardScaler(with_mean=False).fit(x, sample_weight=weight)
            return cls(np.where(nonzero_shares(x) > _FULL_SHARE, scaler.mean_, 0), scaler.scale_)
        scaler = StandardScaler().fit(x, sample_weight=weight)
        return cls(scaler.mean_, scaler.scale_)

    def covariates(self, x: Matrix) -> Matrix:
        """Standardise covariates. Sparse ones stay sparse, unless most of their columns are centred."""
        centred = np.flatnonzero(self.x_shift)
        if not sparse.issparse(x) or len(centred) > x.shape[1] / 2:
            return (dense(x) - self.x_shift) / self.x_scale
        if centred.size:
            x = _with_columns(x, centred, dense(x[:, centred]) - self.x_shift[centred])
        return sparse.csr_array((x.data / self.x_scale[x.indices], x.indices, x.indptr), x.shape)

    def table(self, table: Observed) -> Observed:
        """Standardise a table's covariates and outcome."""
        return replace(table, x=self.covariates(table.x), y=(table.y - self.y_shift) / self.y_scale)

    def outcomes(self, standardised: Array) -> Array:
        """Put standardised outcomes back into their own units."""
        return self.y_shift + self.y_scale * standardised


@dataclass(frozen=True)
class LinearInputs:
    """A map from covariates to the regressors of a penalised linear model, one for each column.

    Wild values are winsorised. A column of 0 and 1 is then left as it is, so that a ridge penalty acts on a category's
    levels as the prior of a random effect does. Any other column that is mostly 0 is divided by the root mean square of
    its nonzero values, which treats it alike. The rest are standardised. Dense and sparse tables give the same values.

    Attributes
    ----------
    limits : ndarray of shape (2, columns) or None
        As `tame_limits` gives them.
    scaling : Scaling

    Examples
    --------
    >>> x = np.array([[30.0, 0], [50, 0], [30, 0], [50, 1]])
    >>> LinearInputs.fit(x)(x).tolist()
    [[-1.0, 0.0], [1.0, 0.0], [-1.0, 0.0], [1.0, 1.0]]
    """

    limits: Array | None
    scaling: Scaling

    @classmethod
    def fit(cls, x: Matrix) -> LinearInputs:
        """Learn the map from training covariates, dense or sparse."""
        limits = tame_limits(x)
        x = clipped(x, limits)
        shares = nonzero_shares(x)
        mean_squares = (x**2).sum(axis=0) / x.shape[0]
        shift, scale = np.zeros(x.shape[1]), np.ones(x.shape[1])
        scale[shares > 0] = np.sqrt(mean_squares[shares > 0] / shares[shares > 0])

        indicators = are_indicators(x)
        scale[indicators] = 1
        standardised = np.flatnonzero((shares > 0.5) & ~indicators)
        if standardised.size:
            own = Scaling.of_covariates(dense(x[:, standardised]))
            shift[standardised], scale[standardised] = own.x_shift, own.x_scale
        return cls(limits, Scaling(shift, scale))

    def __call__(self, x: Matrix) -> Matrix:
        """Give the regressors of these rows, (rows, columns). They are sparse where `Scaling.covariates` gives that."""
        return self.scaling.covariates(clipped(x, self.limits))


def nonzero_shares(x: Matrix) -> Array:
    """Give the share of each column's values that aren't 0."""
    return (x != 0).sum(axis=0) / x.shape[0]


def are_indicators(x: Matrix) -> Array:
    """Tell which columns hold only 0 and 1."""
    return (x != 0).sum(axis=0) == (x == 1).sum(axis=0)


def tame_limits(x: Matrix) -> Array | None:
    """Find where to clip each column so that its wild values, those beyond its `outliers.fences`, become mild.

    Parameters
    ----------
    x : ndarray or sparse array of shape (rows, columns)

    Returns
    -------
    ndarray of shape (2, columns) or None
        Each column's least and greatest value that isn't wild. A limit is infinite unless the column has a wild value
        on that side. None if no column has one.
    """
    limits = np.repeat([[-np.inf], [np.inf]], x.shape[1], axis=1)
    by_column = sparse.csc_array(x) if sparse.issparse(x) else x
    for column in np.flatnonzero(~_are_small_counts(x)):
        values = dense(by_column[:, column : column + 1]).ravel().astype(float)
        low, high = fences(values)
        tame = values[(values >= low) & (values <= high)]
        if values.min() < low:
            limits[0, column] = tame.min()
        if values.max() > high:
            limits[1, column] = tame.max()
    return limits if np.isfinite(limits).any() else None


def clipped(x: Matrix, limits: Array | None) -> Matrix:
    """Clip dense or sparse covariates to what `tame_limits` gave."""
    if limits is None:
        return x
    if not sparse.issparse(x):
        return x.clip(*limits)
    x = sparse.csr_array((x.data.clip(*limits[:, x.indices]), x.indices, x.indptr), x.shape)
    columns = np.flatnonzero((limits[0] > 0) | (limits[1] < 0))  # in these a 0, which isn't stored, is wild
    return _with_columns(x, columns, dense(x[:, columns]).clip(*limits[:, columns])) if columns.size else x


def _are_small_counts(x: Matrix) -> Array:
    """Tell which columns hold only small whole numbers. They have no wild value, and may number thousands."""
    values = x.data if sparse.issparse(x) else x
    others = (values < 0) | (values > _SMALL_COUNT) | (values != np.floor(values))
    if sparse.issparse(x):
        return np.bincount(x.indices[others], minlength=x.shape[1]) == 0
    return ~others.any(axis=0)


def _with_columns(x: Matrix, columns: Array, values: Array) -> Matrix:
    """Give a sparse table with some columns replaced by `values`, of shape (rows, len(columns))."""
    others = sparse.csr_array((np.where(np.isin(x.indices, columns), 0, x.data), x.indices, x.indptr), x.shape)
    own = sparse.csr_array(values)
    return others + sparse.csr_array((own.data, columns[own.indices].astype(x.indices.dtype), own.indptr), x.shape)
