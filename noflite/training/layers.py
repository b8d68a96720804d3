"""Stacked layers. They hold no weights: they say what weights they need, and are functions of them.

Every weight has a leading axis of members. Activations have shape (members, arms, features, batch), where the arms axis
has size 2 when the batch is split by arm and 1 when it isn't. A layer with two *copies* gives each arm its own weights,
and a layer with one copy shares them.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from noflite.arrays import Array

Tensors: TypeAlias = Mapping[str, Tensor]
"""Tensors by name: a stack's weights, or a batch."""

SOFTPLUS_INVERSE_OF_ONE = math.log(math.e - 1)

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"elu": functional.elu_, "relu": torch.relu_}
_TINY_SD = 1e-3
_RELATIVE_JITTER = 1e-6
_LEAST_JITTER = 1e-20
_LEAST_SQUARED_NORM = 1e-8  # the square root has no gradient at 0


@dataclass(frozen=True)
class Weight:
    """The shape of one member's weight, and its initial value, which is `centre` + `spread` * noise.

    Attributes
    ----------
    shape : tuple of int
        For a linear layer it is (copies, inputs, outputs), and for a bias (copies, outputs, 1).
    spread : float, default=0
    centre : float or ndarray, default=0
    normal : bool, default=False
        Whether the noise is standard normal. Otherwise it is uniform on (-1, 1).
    """

    shape: tuple[int, ...]
    spread: float = 0.0
    centre: Array | float = 0.0
    normal: bool = False

    @property
    def size(self) -> int:
        """The number of values in it."""
        return math.prod(self.shape)

    def start(self, rng: np.random.Generator) -> Array:
        """Draw an initial value."""
        noise = rng.standard_normal(self.shape) if self.normal else rng.uniform(-1, 1, self.shape)
        return self.centre + self.spread * noise


@dataclass(frozen=True)
class SparseRows:
    """A batch of sparse covariates.

    Attributes
    ----------
    entries : Tensor of shape (members, arms, batch, entries, 2)
        Each row's pairs of column and value, padded with zero values. Interleaving the two makes the compiler vectorise
        over a layer's outputs, which lie together in memory.
    """

    entries: Tensor


Inputs: TypeAlias = Tensor | SparseRows
"""What a linear layer can read."""


def linear(weight: Tensor, inputs: Inputs) -> Tensor:
    """Compute W'x for each member and arm.

    Parameters
    ----------
    weight : Tensor of shape (members, copies, inputs, outputs)
    inputs : Tensor of shape (members, arms, inputs, batch), or SparseRows

    Returns
    -------
    Tensor of shape (members, arms, outputs, batch)
        The copies and the arms broadcast against each other.
    """
    if isinstance(inputs, SparseRows):
        return _sparse_linear(weight, inputs)
    # With one output or one input, the weight is too thin for a matrix product to pay.
    if weight.shape[-1] == 1:
        return (weight * inputs).sum(-2, keepdim=True)
    if weight.shape[-2] == 1:
        return weight.mT * inputs
    members = len(weight)
    arms = max(weight.shape[1], inputs.shape[1])
    flat_weight = weight.expand(members, arms, -1, -1).flatten(0, 1)
    flat_inputs = inputs.expand(members, arms, -1, -1).flatten(0, 1)
    return _Product.apply(flat_weight, flat_inputs).unflatten(0, (members, arms))


def _sparse_linear(weight: Tensor, inputs: SparseRows) -> Tensor:
    """Sum the rows of W that the entries name, each times its entry's value."""
    members, copies, size, width = weight.shape
    first_rows = size * torch.arange(members * copies, device=weight.device).view(members, copies, 1, 1)
    columns = inputs.entries[..., 0].long()
    values = inputs.entries[..., 1:]
    summed = (weight.flatten(0, 2)[columns + first_rows] * values).sum(-2)
    # The product with the identity lays the gradient out by row, so that its scatter is vectorised too.
    return (summed @ torch.eye(width, device=weight.device, dtype=weight.dtype)).mT


class _Product(torch.autograd.Function):
    """W'x. PyTorch's own gradient of it comes transposed, and turning it round costs as much as the product."""

    @staticmethod
    def forward(context: Any, weight: Tensor, inputs: Tensor) -> Tensor:
        context.save_for_backward(weight, inputs)
        return weight.mT.bmm(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        weight, inputs = context.saved_tensors
        weight_gradient = inputs.bmm(gradient.mT) if context.needs_input_grad[0] else None
        inputs_gradient = weight.bmm(gradient) if context.needs_input_grad[1] else None
        return weight_gradient, inputs_gradient


def projected_noise(weight: Tensor, noise: Tensor) -> Tensor:
    """Draw W'x for standard normal inputs x, from only one normal number for each output.

    With the Cholesky factorisation W'W = LL', and e standard normal, Le has the distribution of W'x. It is computed as
    W'x*, where x* = E[x | W'x = Le] = W L'⁻¹ e is held constant. So the gradient is the expectation of the one that
    drawing every input would give.

    Parameters
    ----------
    weight : Tensor of shape (members, copies, inputs, outputs)
    noise : Tensor of shape (members, arms, outputs, batch)
        The numbers e.

    Returns
    -------
    Tensor of shape (members, arms, outputs, batch)
    """
    gram = linear(weight, weight.detach())
    fixed = gram.detach()
    jitter = _RELATIVE_JITTER * fixed.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None] + _LEAST_JITTER
    identity = torch.eye(weight.shape[-1], device=weight.device, dtype=weight.dtype)
    root = torch.linalg.cholesky_ex(fixed + jitter * identity).L
    return (gram @ torch.linalg.solve_triangular(root.mT, identity.expand_as(root), upper=True)) @ noise


@dataclass(frozen=True)
class MLP:
    """A multilayer perceptron: each layer computes activation(W'h + b) from the output h of the one before.

    Attributes
    ----------
    name : str
        The start of its weights' names. The part before the first dot is their group, which picks their optimizer.
    inputs : tuple of int
        The number of features in each part of the input. The parts act as if they were concatenated.
    widths : tuple of int
        The number of outputs of each layer.
    copies : {1, 2}, default=1
        With 2, each arm has its own weights.
    activation : {"elu", "relu"}, default="elu"
    activate_last : bool, default=False
        Whether the last layer has the activation too.
    start : {"pytorch", "glorot", "tiny"}, default="pytorch"
        The initial weights. "pytorch" draws weights and biases uniformly within ±1 / sqrt(inputs). The others have zero
        biases and normal weights, whose SD is sqrt(2 / (inputs + outputs)) for "glorot" and 0.001 for "tiny".
    """

    name: str
    inputs: tuple[int, ...]
    widths: tuple[int, ...]
    copies: int = 1
    activation: Literal["elu", "relu"] = "elu"
    activate_last: bool = False
    start: Literal["pytorch", "glorot", "tiny"] = "pytorch"

    def layout(self) -> dict[str, Weight]:
        """Describe its weights, by name."""
        layout = {}
        uniform = self.start == "pytorch"
        parts = self.inputs
        for layer, width in enumerate(self.widths):
            spread = self._spread(sum(parts), width)
            for part, size in enumerate(parts):
                layout[self.weight_name(layer, part)] = Weight((self.copies, size, width), spread, normal=not uniform)
            layout[self.bias_name(layer)] = Weight((self.copies, width, 1), spread if uniform else 0.0)
            parts = (width,)
        return layout

    def weight_name(self, layer: int, part: int = 0) -> str:
        """Name the matrix that a layer applies to one part of its input. Both are counted from 0."""
        return f"{self.name}.{layer}.weight{part}"

    def bias_name(self, layer: int) -> str:
        """Name a layer's bias."""
        return f"{self.name}.{layer}.bias"

    def __call__(self, weights: Tensors, *parts: Inputs, offset: Tensor | None = None) -> Tensor:
        """Apply the layers.

        Parameters
        ----------
        weights : mapping of str to Tensor
            They must include those of `layout`.
        *parts : Tensor of shape (members, arms, features, batch), or SparseRows
            One for each entry of `inputs`.
        offset : Tensor, optional
            It is added to the first layer, before the activation.

        Returns
        -------
        Tensor of shape (members, arms, widths[-1], batch)
            With no layers, it is the parts concatenated.
        """
        if not self.widths:
            return torch.cat([part for part in parts if isinstance(part, Tensor)], dim=-2)
        for layer in range(len(self.widths)):
            total = weights[self.bias_name(layer)]
            for index, part in enumerate(parts):
                total = total + linear(weights[self.weight_name(layer, index)], part)
            if layer == 0 and offset is not None:
                total = total + offset
            if self.activate_last or layer + 1 < len(self.widths):
                total = _ACTIVATIONS[self.activation](total)
            parts = (total,)
        return total

    def _spread(self, inputs: int, outputs: int) -> float:
        if self.start == "pytorch":
            return inputs**-0.5
        if self.start == "glorot":
            return (2 / (inputs + outputs)) ** 0.5
        return _TINY_SD


def layout_of(*networks: MLP) -> dict[str, Weight]:
    """Join the layouts of several perceptrons."""
    return {name: weight for network in networks for name, weight in network.layout().items()}


def of_arm(weights: Tensors, arm: int) -> Tensors:
    """Keep only one arm's copy of every weight, which frees the arms axis of the activations for another use."""
    return {name: weight[:, arm : arm + 1] if weight.shape[1] == 2 else weight for name, weight in weights.items()}


def arm_indicator(like: Tensor) -> Tensor:
    """Make the treatment as an input, (members, 2, 1, batch), for activations `like` that are split by arm."""
    arms = torch.arange(2, device=like.device, dtype=like.dtype)
    return arms.view(1, 2, 1, 1).expand_as(like[:, :, :1])


def by_row(parts: tuple[Tensor, ...], rows: int) -> Tensor:
    """Join the activations of a stack of one into shape (rows, 2, features), repeating what arms or rows share."""
    full = [part.expand(-1, 2, -1, rows) for part in parts]
    return torch.cat(full, dim=2)[0].permute(2, 0, 1)


def cross_entropy(logits: Tensor, labels: Tensor | float) -> Tensor:
    """Compute the binary cross-entropy log(1 + exp(logit)) - label * logit, element by element."""
    return functional.softplus(logits) - labels * logits


def column_penalty(weight: Tensor, batch: Tensors) -> Tensor:
    """Compute a log-sum group penalty, which removes a useless covariate but hardly shrinks a useful one.

    It is sparsity * Σ_j log(1 + ‖w_j‖ / knee), where w_j holds the weights that read covariate j.

    Parameters
    ----------
    weight : Tensor of shape (members, copies, columns, outputs)
        The first layer's.
    batch : mapping of str to Tensor
        It must hold the settings "sparsity" and "knee". Beyond a norm of "knee" the penalty flattens.

    Returns
    -------
    Tensor of shape (members,)
    """
    norms = (weight.square().sum(-1) + _LEAST_SQUARED_NORM).sqrt()
    return batch["sparsity"] * (norms / batch["knee"][:, None, None]).log1p().sum((1, 2))
