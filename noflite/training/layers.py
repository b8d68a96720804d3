"""Stacked layers. They hold no weights: they say what weights they need, and are functions of them.

Every weight has a leading axis of members. Activations are (members, arms, features, batch), where the second axis
has size 2 when the batch is split by arm and 1 when it isn't. A layer with two copies gives each arm its own weights.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from noflite.arrays import Array

Tensors: TypeAlias = Mapping[str, Tensor]


@dataclass(frozen=True)
class Weight:
    """The shape of one member's weight, and its start: `centre` plus `spread` times uniform(-1, 1) or normal noise."""

    shape: tuple[int, ...]
    spread: float = 0.0
    centre: Array | float = 0.0
    normal: bool = False

    def start(self, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal(self.shape) if self.normal else rng.uniform(-1, 1, self.shape)
        return self.centre + self.spread * noise


@dataclass(frozen=True)
class SparseRows:
    """Sparse covariates: (members, arms, batch, entries, 2), pairs of column and value padded with zero values.

    Interleaving the two makes the compiler vectorise over a layer's outputs, which lie together in memory.
    """

    entries: Tensor


Inputs: TypeAlias = Tensor | SparseRows

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"elu": functional.elu_, "relu": torch.relu_}


def linear(weight: Tensor, inputs: Inputs) -> Tensor:
    """Apply a weight of shape (members, copies, inputs, outputs)."""
    if isinstance(inputs, SparseRows):
        members, copies, size, width = weight.shape
        first = size * torch.arange(members * copies, device=weight.device).view(members, copies, 1, 1)
        columns, values = inputs.entries[..., 0].long(), inputs.entries[..., 1:]
        summed = (weight.flatten(0, 2)[columns + first] * values).sum(-2)
        # The product with the identity lays the gradient out by row, so that its scatter is vectorised too.
        return (summed @ torch.eye(width, device=weight.device, dtype=weight.dtype)).mT
    if weight.shape[-1] == 1:  # too thin for a matrix product to pay
        return (weight * inputs).sum(-2, keepdim=True)
    if weight.shape[-2] == 1:
        return weight.mT * inputs
    members, arms = len(weight), max(weight.shape[1], inputs.shape[1])
    folded = (part.expand(members, arms, -1, -1).flatten(0, 1) for part in (weight, inputs))
    return _Product.apply(*folded).unflatten(0, (members, arms))


class _Product(torch.autograd.Function):
    """W'x. PyTorch's own gradient of it comes transposed, and turning it round costs as much as the product."""

    @staticmethod
    def forward(context: Any, weight: Tensor, inputs: Tensor) -> Tensor:
        context.save_for_backward(weight, inputs)
        return weight.mT.bmm(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (weight, inputs), needed = context.saved_tensors, context.needs_input_grad
        return inputs.bmm(gradient.mT) if needed[0] else None, weight.bmm(gradient) if needed[1] else None


def projected_noise(weight: Tensor, noise: Tensor) -> Tensor:
    """What `linear` makes of standard normal inputs, from only one normal for each output.

    With W'W = LL', L e has the distribution of W'x. It is computed as W'x* with x* = E[x | W'x = L e] held constant, so the
    gradient is the expectation of the one that drawing every input would give.
    """
    gram = linear(weight, weight.detach())
    fixed = gram.detach()
    jitter = 1e-6 * fixed.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None] + 1e-20
    identity = torch.eye(weight.shape[-1], device=weight.device, dtype=weight.dtype)
    root = torch.linalg.cholesky_ex(fixed + jitter * identity).L
    return (gram @ torch.linalg.solve_triangular(root.mT, identity.expand_as(root), upper=True)) @ noise


@dataclass(frozen=True)
class MLP:
    """Linear layers with an activation between them. The input may come in several parts, as if concatenated."""

    name: str
    inputs: tuple[int, ...]
    widths: tuple[int, ...]
    copies: int = 1
    activation: Literal["elu", "relu"] = "elu"
    activate_last: bool = False
    start: Literal["pytorch", "glorot", "tiny"] = "pytorch"

    def layout(self) -> dict[str, Weight]:
        layout = {}
        parts = self.inputs
        for layer, width in enumerate(self.widths):
            spread = {"pytorch": sum(parts) ** -0.5, "glorot": (2 / (sum(parts) + width)) ** 0.5, "tiny": 1e-3}
            uniform = self.start == "pytorch"
            for part, size in enumerate(parts):
                shape = (self.copies, size, width)
                layout[self.weight_name(layer, part)] = Weight(shape, spread[self.start], normal=not uniform)
            layout[f"{self.name}.{layer}.bias"] = Weight((self.copies, width, 1), spread["pytorch"] * uniform)
            parts = (width,)
        return layout

    def weight_name(self, layer: int, part: int = 0) -> str:
        return f"{self.name}.{layer}.weight{part}"

    def __call__(self, weights: Tensors, *parts: Inputs, offset: Tensor | None = None) -> Tensor:
        """`offset` is added to the first layer, before its activation. With no layers, the parts are joined."""
        if not self.widths:
            return torch.cat([part for part in parts if isinstance(part, Tensor)], dim=-2)
        for layer in range(len(self.widths)):
            total = weights[f"{self.name}.{layer}.bias"]
            for index, part in enumerate(parts):
                total = total + linear(weights[self.weight_name(layer, index)], part)
            if layer == 0 and offset is not None:
                total = total + offset
            if self.activate_last or layer + 1 < len(self.widths):
                total = _ACTIVATIONS[self.activation](total)
            parts = (total,)
        return total


def layout_of(*networks: MLP) -> dict[str, Weight]:
    return {name: weight for network in networks for name, weight in network.layout().items()}


def of_arm(weights: Tensors, arm: int) -> Tensors:
    """One arm's copy of every weight. It frees the arms axis, which then broadcasts like any other."""
    return {name: weight[:, arm : arm + 1] if weight.shape[1] == 2 else weight for name, weight in weights.items()}


def cross_entropy(logits: Tensor, labels: Tensor | float) -> Tensor:
    return functional.softplus(logits) - labels * logits


def column_penalty(weight: Tensor, batch: Tensors) -> Tensor:
    """sparsity * the sum over columns of log(1 + |the column's weights| / knee).

    It removes a useless column, but hardly shrinks a useful one.
    """
    sizes = (weight.square().sum(-1) + 1e-8).sqrt()
    return batch["sparsity"] * (sizes / batch["knee"][:, None, None]).log1p().sum((1, 2))
