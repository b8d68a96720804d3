"""The random inputs of a training step, and how a loss reads its batch.

A loss's `batch` holds the whole tables and, under "rows", the row numbers that were drawn. The functions here give
their values in the shape of activations, (members, arms, features, batch).
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse
from torch import Tensor

from noflite.arrays import Array, Matrix
from noflite.training.layers import Inputs, SparseRows, Tensors

# Sparse rows are padded to a multiple of this many entries, so that similar tables share a stack and a compiled step.
_ENTRY_MULTIPLE = 64


@dataclass(frozen=True)
class Draw:
    """One member's random input to one call of a loss.

    Attributes
    ----------
    kind : {"normal", "uniform", "rows"}
        Standard normal numbers, uniform numbers on [0, 1), or row numbers drawn with replacement.
    shape : tuple of int
        The loss gets a tensor of shape (members, *shape). Rows of shape (1, batch) come from the whole table. Rows of
        shape (2, batch) come from the control arm and from the treated arm.
    """

    kind: Literal["normal", "uniform", "rows"]
    shape: tuple[int, ...]

    def sample(self, rng: np.random.Generator, calls: int, arm_sizes: tuple[int, int], first_row: int) -> Array:
        """Draw one member's inputs to many calls at once.

        Parameters
        ----------
        rng : numpy.random.Generator
            The member's own generator.
        calls : int
            How many to draw for.
        arm_sizes : tuple of int
            The member's numbers of control and of treated rows.
        first_row : int
            Where the member's rows start in its stack's tables.

        Returns
        -------
        ndarray of shape (calls, *shape)
        """
        if self.kind == "normal":
            return rng.standard_normal((calls, *self.shape), dtype=np.float32)
        if self.kind == "uniform":
            return rng.random((calls, *self.shape), dtype=np.float32)
        arms, batch_size = self.shape
        controls = arm_sizes[0]
        rows = sum(arm_sizes)
        ranges = [(0, controls), (controls, rows)] if arms == 2 else [(0, rows)]
        drawn = [rng.integers(low, high, (calls, batch_size), np.int32) for low, high in ranges]
        return np.stack(drawn, axis=1) + first_row


def covariate_tables(x: Matrix) -> dict[str, Array]:
    """Put covariates into a member's tables, for `covariates` to read.

    Parameters
    ----------
    x : ndarray or sparse array of shape (rows, columns)

    Returns
    -------
    dict
        "x", of shape (rows, columns). Where keeping them sparse saves work, it is "x_entries" instead, of shape
        (rows, entries, 2), as in `SparseRows`.
    """
    if not sparse.issparse(x):
        return {"x": x.astype(np.float32)}
    counts = np.diff(x.indptr)
    entries = _ENTRY_MULTIPLE * (counts.max() // _ENTRY_MULTIPLE + 1)
    if entries > x.shape[1] / 2:
        return {"x": x.toarray()}
    filled = np.arange(entries) < counts[:, None]
    table = np.zeros((*filled.shape, 2), np.float32)
    table[..., 0] = np.arange(entries)  # padding that shared one column would queue up in the gradient's scatter
    table[filled] = np.column_stack([x.indices, x.data])
    return {"x_entries": table}


def take(batch: Tensors, table: str) -> Tensor:
    """Give the named table at the batch's rows, with shape (members, arms, batch) and then the table's further axes."""
    rows = batch["rows"]
    return batch[table].index_select(0, rows.flatten()).unflatten(0, rows.shape)


def column(batch: Tensors, table: str) -> Tensor:
    """Give a table of one number a row, such as "y", at the batch's rows, with shape (members, arms, 1, batch)."""
    return take(batch, table)[:, :, None]


def covariates(batch: Tensors) -> Inputs:
    """Give the batch's covariates, with shape (members, arms, columns, batch), or as `SparseRows`."""
    if "x" in batch:
        return take(batch, "x").mT
    return SparseRows(take(batch, "x_entries"))


def setting(batch: Tensors, name: str) -> Tensor:
    """Give each member's value of a scalar setting, with shape (members, 1, 1, 1), to multiply activations by."""
    return batch[name].view(-1, 1, 1, 1)


def row_mean(batch: Tensors, terms: Tensor) -> Tensor:
    """Estimate a mean over all of a member's rows from a batch that is split by arm.

    The batch has as many rows from one arm as from the other. So each arm's mean is weighted by its share of the table.

    Parameters
    ----------
    batch : mapping of str to Tensor
        It must hold the setting "shares", of shape (members, 2).
    terms : Tensor of shape (members, 2, 1, batch)
        Each row's term.

    Returns
    -------
    Tensor of shape (members,)
    """
    return (batch["shares"] * terms.mean((-2, -1))).sum(-1)
