"""Running trained weights."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array, Matrix
from noflite.observed import dense
from noflite.training.layers import Tensors

Forward = Callable[[Tensors, Tensor], Tensor]
"""It takes weights and covariates of shape (1, 1, columns, rows), and gives a tensor whose first axis is the rows."""

ROWS_AT_ONCE = 1024


def evaluate(
    network: Forward,
    weights: Mapping[str, Array],
    x: Matrix,
    prepare: Callable[[Matrix], Matrix] = dense,
    rows: int = ROWS_AT_ONCE,
    dtype: type = np.float64,
) -> Array:
    """Run one member's weights on new rows, as a stack of one. It runs on the CPU, wherever they were trained.

    Parameters
    ----------
    network : callable
        The function to run, a `Forward`.
    weights : mapping of str to ndarray
        As `train` gave them.
    x : ndarray or sparse array of shape (rows, columns)
    prepare : callable, optional
        It is applied to each block of rows first, for instance to standardise it.
    rows : int, default=1024
        The number of rows in a block, which bounds the memory.
    dtype : type, default=numpy.float64
        The precision to compute in.

    Returns
    -------
    ndarray of shape (rows, ...)
    """
    stacked = {name: torch.from_numpy(weight[None].astype(dtype)) for name, weight in weights.items()}
    outputs = []
    with torch.autocast("cpu", enabled=False):
        for start in range(0, x.shape[0], rows):
            block = dense(prepare(x[start : start + rows]))
            inputs = torch.from_numpy(block.astype(dtype)).T[None, None]
            outputs.append(network(stacked, inputs).numpy())
    return np.concatenate(outputs)
