"""What a model may see: covariates, treatment and the factual outcome. There is no field for a counterfactual."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from noflite.arrays import Array, Matrix
from noflite.errors import InputError

SMALLEST_ARM = 2
_DRAWS_A_ROW = 5


@dataclass(frozen=True)
class Observed:
    """The observed rows of a study. Indexing by row numbers or by a mask gives those rows.

    Attributes
    ----------
    x : ndarray or sparse array of shape (rows, columns)
        The covariates.
    t : ndarray of bool
        The arm: True for the treated.
    y : ndarray
        The factual outcome.
    weight : ndarray or None
        Each row's sampling weight, above 0. Their scale means nothing. In the table that a model is given they average
        1, and equal weights are None.
    cluster : ndarray or None
        Each row's cluster, as an integer code. The rows of one cluster share a fold, and count together in standard
        errors.
    propensity : ndarray or None
        Each row's probability of treatment, strictly between 0 and 1, where the design fixes it.
    """

    x: Matrix
    t: Array
    y: Array
    weight: Array | None = None
    cluster: Array | None = None
    propensity: Array | None = None

    def __post_init__(self) -> None:
        if self.t.dtype != bool:  # as an index, 0 and 1 would pick rows by position
            object.__setattr__(self, "t", _checked_arms(self.t))

    @classmethod
    def checked(cls, x: Any, y: ArrayLike, treatment: ArrayLike) -> Observed:
        """Make observed rows from numeric arrays.

        Parameters
        ----------
        x : array or sparse matrix of shape (rows, columns)
        y : array of shape (rows,)
        treatment : array of shape (rows,)
            0 for the controls and 1 for the treated.

        Returns
        -------
        Observed

        Raises
        ------
        InputError
            If a value isn't finite, the lengths differ, an arm has under two rows, or the outcome never varies.
        """
        table = cls(checked_covariates(x), _checked_arms(treatment), _vector(y, "The outcome"))
        if not table.x.shape[0] == len(table.y) == len(table.t):
            counts = f"{table.x.shape[0]}, {len(table.y)} and {len(table.t)}"
            raise InputError(f"X, y and treatment must have the same number of rows, not {counts}.")
        table.require_arms(SMALLEST_ARM, "any model")
        if np.ptp(table.y) == 0:
            raise InputError(f"The outcome is {table.y[0]:g} in every row, so there is nothing to learn.")
        return table

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array) -> Observed:
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        return replace(self, **{name: values[rows] for name, values in parts.items() if values is not None})

    @property
    def arm_sizes(self) -> tuple[int, int]:
        """The numbers of control and of treated rows."""
        treated = int(self.t.sum())
        return len(self) - treated, treated

    def sample(self, most: int) -> Observed:
        """Give all the rows, or if there are more than `most`, a fixed random sample of that many."""
        return self if len(self) <= most else self[sample_rows(len(self), most)]

    def require_arms(self, least: int, purpose: str) -> None:
        """Raise an `InputError` that names the `purpose` if an arm has fewer than `least` rows."""
        if min(self.arm_sizes) < least:
            counts = "{} control and {} treated".format(*self.arm_sizes)
            raise InputError(f"An arm is too small: {purpose} needs at least {least} rows in each arm, not {counts}.")

    def require_clusters(self, least: int, purpose: str) -> None:
        """Raise an `InputError` that names the `purpose` if an arm's rows lie in fewer than `least` clusters."""
        if self.cluster is not None:
            require_clusters(self.t, self.cluster, least, purpose)

    def controls_first(self) -> Observed:
        """Give the control rows and then the treated rows, each in their present order."""
        return self[np.argsort(self.t, kind="stable")]


def sample_rows(rows: int, most: int) -> Array:
    """Give all row numbers, or if there are more than `most`, a fixed random sample of that many."""
    return np.arange(rows) if rows <= most else np.random.default_rng(0).choice(rows, most, replace=False)


def representative_rows(rows: int, weight: Array | None, most: int) -> Array:
    """Give at most `most` row numbers that stand for the population, each with the same weight.

    Without weights they are `sample_rows`. With weights they are a systematic resample, in which a row may recur.
    """
    if weight is None:
        return sample_rows(rows, most)
    draws = min(most, _DRAWS_A_ROW * rows)
    totals = np.cumsum(weight)
    return np.searchsorted(totals, (np.arange(draws) + 0.5) / draws * totals[-1])


def relative_weights(weight: Array | None) -> Array | None:
    """Scale weights to average 1, or give None if they are equal. Raise an `InputError` unless all are above 0."""
    if weight is None:
        return None
    if not (np.isfinite(weight).all() and weight.min() > 0):
        raise InputError("The weights of observed rows must be finite and above 0. Leave out the rows of weight 0.")
    # Rounded and summed exactly, so that neither the weights' scale nor their order shows in the last digits.
    shares = (weight / weight.max()).astype(np.float32).clip(np.finfo(np.float32).tiny).astype(float)
    return None if shares.min() == 1 else shares / (math.fsum(shares) / len(shares))


def require_clusters(t: Array, cluster: Array, least: int, purpose: str) -> None:
    """Raise an `InputError` that names the `purpose` if an arm's rows lie in fewer than `least` clusters."""
    control, treated = (len(np.unique(cluster[arm])) for arm in (~t, t))
    if min(control, treated) < least:
        raise InputError(
            f"There are too few clusters: {purpose} needs each arm in at least {least}, but the controls are in "
            f"{control} and the treated in {treated}. A site or a stratum with few levels is better made a covariate."
        )


def checked_covariates(x: Any) -> Matrix:
    """Give covariates as a float array or a CSR array, or raise an `InputError` if they aren't finite numbers."""
    try:
        matrix = check_array(x, accept_sparse="csr", dtype=np.float64, input_name="X")
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a table of finite numbers. {str(error).splitlines()[0]}") from error
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
    return matrix


def dense(x: Matrix) -> Array:
    """Give covariates as a NumPy array, whether or not they are sparse."""
    return x.toarray() if sparse.issparse(x) else x


def arrays_of(x: Matrix) -> Iterator[Array]:
    """Give the arrays that define dense or sparse covariates, for a checksum."""
    yield from (np.array(x.shape), x.indptr, x.indices, x.data) if sparse.issparse(x) else (x,)


def _checked_arms(treatment: ArrayLike) -> Array:
    codes = _vector(treatment, "The treatment")
    if not np.isin(codes, (0, 1)).all():
        found = ", ".join(f"{code:g}" for code in np.unique(codes)[:5])
        raise InputError(f"The treatment must be 0 (control) or 1 (treated), but it holds {found}.")
    return codes == 1


def _vector(values: ArrayLike, what: str) -> Array:
    try:
        vector = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numeric: {error}.") from error
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise InputError(f"{what} must be one number a row, not an array of shape {vector.shape}.")
    if (bad := np.flatnonzero(~np.isfinite(vector))).size:
        raise InputError(f"{what} is missing or infinite in {bad.size} rows, the first at position {bad[0]}.")
    return vector
