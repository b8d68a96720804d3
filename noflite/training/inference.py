"""Running trained weights."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array, Matrix
from noflite.data.observed import dense
from noflite.training.layers import Tensors

Forward = Callable[[Tensors, Tensor], Tensor]
"""Takes weights and covariates of shape (1, 1, columns, rows), and gives a tensor with the rows on its first axis."""


def evaluate(
    network: Forward,
    weights: Mapping[str, Array],
    x: Matrix,
    prepare: Callable[[Matrix], Matrix] = dense,
    rows: int = 1024,
    dtype: type = np.float64,
) -> Array:
    """One member's weights, as a stack of one, on so many rows at a time. It runs on the CPU, wherever they trained."""
    stacked = {name: torch.from_numpy(weight[None].astype(dtype)) for name, weight in weights.items()}
    blocks = (dense(prepare(x[start : start + rows])) for start in range(0, x.shape[0], rows))
    inputs = (torch.from_numpy(block.astype(dtype)).T[None, None] for block in blocks)
    with torch.autocast("cpu", enabled=False):
        return np.concatenate([network(stacked, block).numpy() for block in inputs])
