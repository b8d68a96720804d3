"""What a model may see: covariates, treatment and the factual outcome. There is no field for anything else."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from noflite.arrays import Array, Matrix
from noflite.errors import InputError

SMALLEST_ARM = 2


@dataclass(frozen=True)
class Observed:
    x: Matrix
    t: Array
    """True for the treated."""
    y: Array

    @classmethod
    def checked(cls, x: Any, y: ArrayLike, treatment: ArrayLike) -> Observed:
        """A user's arrays, or an error that says what is wrong with them."""
        table = cls(checked_covariates(x), checked_arms(treatment), _vector(y, "The outcome"))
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
        return Observed(self.x[rows], self.t[rows], self.y[rows])

    @property
    def arm_sizes(self) -> tuple[int, int]:
        treated = int(self.t.sum())
        return len(self) - treated, treated

    def folds(self, count: int) -> list[Array]:
        """Row numbers for each fold, dealt in turn within each arm. The rows must already be shuffled."""
        by_arm = np.argsort(self.t, kind="stable")
        return [by_arm[fold::count] for fold in range(count)]

    def sample(self, most: int) -> Observed:
        """All the rows, or so many of them at random."""
        return self if len(self) <= most else self[np.random.default_rng(0).choice(len(self), most, replace=False)]

    def require_arms(self, least: int, purpose: str) -> None:
        if min(self.arm_sizes) < least:
            counts = "{} control and {} treated".format(*self.arm_sizes)
            raise InputError(f"An arm is too small: {purpose} needs at least {least} rows in each arm, not {counts}.")

    def controls_first(self) -> Observed:
        return self[np.argsort(self.t, kind="stable")]


def checked_covariates(x: Any) -> Matrix:
    try:
        matrix = check_array(x, accept_sparse="csr", dtype=np.float64, input_name="X")
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a table of finite numbers. {str(error).splitlines()[0]}") from error
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
    return matrix


def checked_arms(treatment: ArrayLike) -> Array:
    codes = _vector(treatment, "The treatment")
    if not np.isin(codes, (0, 1)).all():
        found = ", ".join(f"{code:g}" for code in np.unique(codes)[:5])
        raise InputError(f"The treatment must be 0 (control) or 1 (treated), but it holds {found}.")
    return codes == 1


def dense(x: Matrix) -> Array:
    return x.toarray() if sparse.issparse(x) else x


def arrays_of(x: Matrix) -> Iterator[Array]:
    yield from (np.array(x.shape), x.indptr, x.indices, x.data) if sparse.issparse(x) else (x,)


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
