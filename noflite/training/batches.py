"""The random inputs of a training step, and the rows that they pick."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy import sparse
from torch import Tensor

from noflite.arrays import Array, Matrix
from noflite.training.layers import Inputs, SparseRows, Tensors


@dataclass(frozen=True)
class Draw:
    """One member's random input to one step.

    `rows` are row numbers drawn with replacement: from the whole table for a shape (1, batch), and from each arm
    for a shape (2, batch). The table holds its control rows first.
    """

    kind: Literal["normal", "uniform", "rows"]
    shape: tuple[int, ...]

    def block(self, rng: np.random.Generator, steps: int, arm_sizes: tuple[int, int], first_row: int) -> Array:
        """The draws of many steps, on a leading axis."""
        if self.kind == "normal":
            return rng.standard_normal((steps, *self.shape), dtype=np.float32)
        if self.kind == "uniform":
            return rng.random((steps, *self.shape), dtype=np.float32)
        edges = (0, arm_sizes[0], sum(arm_sizes)) if self.shape[0] == 2 else (0, sum(arm_sizes))
        size = (steps, self.shape[1])
        return np.stack([rng.integers(low, high, size, np.int32) for low, high in pairwise(edges)], 1) + first_row


def covariate_tables(x: Matrix) -> dict[str, Array]:
    """Covariates as tables for `covariates` to read. Sparse ones stay sparse where that saves work."""
    if not sparse.issparse(x):
        return {"x": x.astype(np.float32)}
    counts = np.diff(x.indptr)
    entries = 64 * (counts.max() // 64 + 1)
    if entries > x.shape[1] / 2:
        return {"x": x.toarray()}
    filled = np.arange(entries) < counts[:, None]
    table = np.zeros((*filled.shape, 2), np.float32)
    table[..., 0] = np.arange(entries)  # padding that shared one column would queue up in the gradient's scatter
    table[filled] = np.column_stack([x.indices, x.data])
    return {"x_entries": table}


def take(batch: Tensors, table: str) -> Tensor:
    """A table at the batch's rows: (members, arms, batch), then the table's own further axes."""
    return batch[table].index_select(0, batch["rows"].flatten()).unflatten(0, batch["rows"].shape)


def column(batch: Tensors, table: str) -> Tensor:
    """A table of one number a row, as activations."""
    return take(batch, table)[:, :, None]


def covariates(batch: Tensors) -> Inputs:
    if "x" in batch:
        return take(batch, "x").mT
    return SparseRows(take(batch, "x_entries"))


def setting(batch: Tensors, name: str) -> Tensor:
    """Each member's value of a scalar setting, shaped to multiply activations."""
    return batch[name].view(-1, 1, 1, 1)


def row_mean(batch: Tensors, terms: Tensor) -> Tensor:
    """Each member's estimate of the table's mean of terms (members, 2, 1, batch), from a batch split by arm."""
    return (batch["shares"] * terms.mean((-2, -1))).sum(-1)
