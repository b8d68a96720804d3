"""Update rules for a stack. They equal torch.optim's, but every member has its own settings and its own clipping."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from torch import Tensor

from noflite.arrays import Array
from noflite.training.layers import Tensors

_EPSILON = 1e-8


def clock(steps: Array, total: int) -> Array:
    """For each of these steps, counted from 0: Adam's two bias corrections and the annealing factor."""
    biases = [1 - 0.9 ** (steps + 1), np.sqrt(1 - 0.999 ** (steps + 1))]
    return np.stack([*biases, (1 + np.cos(np.pi * steps / total)) / 2], axis=1)


@dataclass(frozen=True)
class Optimizer:
    """`lr`, `l1` and `l2` name settings of the members.

    The L1 penalty is part of the loss, so it is clipped with the rest of the gradient. L2 is coupled weight decay,
    added after clipping. `bound` confines the weights, as a Wasserstein critic needs. With `anneal`, the learning
    rate falls to zero along a cosine. SGD has a momentum of 0.9.
    """

    rule: Literal["adam", "rmsprop", "sgd"] = "adam"
    lr: str = "lr"
    l1: str | None = None
    l2: str | None = None
    clip: float | None = None
    bound: float | None = None
    anneal: bool = False

    @property
    def slots(self) -> tuple[str, ...]:
        """The parts of its state: the weights and their running moments, each (members, weights)."""
        return "weights", *{"adam": ("square", "mean"), "rmsprop": ("square",), "sgd": ("mean",)}[self.rule]

    def step(self, state: list[Tensor], gradient: Tensor, batch: Tensors) -> list[Tensor]:
        """The next state."""
        weights = state[0]
        mean_bias, root_bias, cosine = batch["clock"]
        lr = batch[self.lr][:, None]
        if self.anneal:
            lr = lr * cosine
        if self.l1:
            gradient = gradient + batch[self.l1][:, None] * weights.sign()
        if self.clip:
            norm = gradient.square().sum(1, keepdim=True).sqrt()
            gradient = gradient * (self.clip / (norm + 1e-6)).clamp(max=1)
        if self.l2:
            gradient = gradient + batch[self.l2][:, None] * weights
        if self.rule == "adam":
            moments = [0.999 * state[1] + 0.001 * gradient.square(), 0.9 * state[2] + 0.1 * gradient]
            step = lr * (root_bias / mean_bias) * moments[1] / (moments[0].sqrt() + _EPSILON * root_bias)
        elif self.rule == "sgd":
            moments = [0.9 * state[1] + gradient]
            step = lr * moments[0]
        else:
            moments = [0.99 * state[1] + 0.01 * gradient.square()]
            step = lr * gradient / (moments[0].sqrt() + _EPSILON)
        return [(weights - step).clamp(-self.bound, self.bound) if self.bound else weights - step, *moments]
