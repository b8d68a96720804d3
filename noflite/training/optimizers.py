"""Update rules for a stack. They equal torch.optim's, but every member has its own settings and its own clipping."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from torch import Tensor

from noflite.arrays import Array
from noflite.training.layers import Tensors

_ADAM_BETA1 = 0.9
_ADAM_BETA2 = 0.999
_RMSPROP_DECAY = 0.99
_SGD_MOMENTUM = 0.9
_EPSILON = 1e-8
_CLIPPING_EPSILON = 1e-6
_MOMENTS = {"adam": ("square", "mean"), "rmsprop": ("square",), "sgd": ("mean",)}


def schedule(calls: Array, total: int) -> Array:
    """Compute the factors that depend on how far training has come, which a traced step can't count for itself.

    Parameters
    ----------
    calls : ndarray of int
        The numbers k of some calls of an optimizer, counted from 0.
    total : int
        The number of calls in the whole training.

    Returns
    -------
    ndarray of shape (calls, 3)
        Adam's bias corrections 1 - β₁^(k+1) and sqrt(1 - β₂^(k+1)), and the annealing factor (1 + cos(πk / total)) / 2.
    """
    mean_bias = 1 - _ADAM_BETA1 ** (calls + 1)
    root_bias = np.sqrt(1 - _ADAM_BETA2 ** (calls + 1))
    annealing = (1 + np.cos(np.pi * calls / total)) / 2
    return np.stack([mean_bias, root_bias, annealing], axis=1)


@dataclass(frozen=True)
class Optimizer:
    """The rule that updates one group of weights w from their gradient g.

    First the gradient is penalised and clipped: g ← clip(g + l1 sign(w)) + l2 w. Then, with running moments m and v::

        adam      m ← 0.9 m + 0.1 g,  v ← 0.999 v + 0.001 g²,  w ← w - lr m' / (sqrt(v') + ε)
        rmsprop   v ← 0.99 v + 0.01 g²,                        w ← w - lr g / (sqrt(v) + ε)
        sgd       m ← 0.9 m + g,                               w ← w - lr m

    Here m' and v' are corrected for their start at zero (Kingma and Ba, 2015), and ε is 1e-8.

    Attributes
    ----------
    rule : {"adam", "rmsprop", "sgd"}, default="adam"
    lr : str, default="lr"
        The name of the members' setting that holds the learning rate.
    l1 : str, optional
        The name of the setting that weights an L1 penalty. It counts as part of the loss, so it is clipped too.
    l2 : str, optional
        The name of the setting that weights coupled weight decay, which is added after clipping.
    clip : float, optional
        The greatest Euclidean norm of one member's gradient.
    bound : float, optional
        The greatest absolute value of a weight, as a Wasserstein critic needs.
    anneal : bool, default=False
        Whether the learning rate falls to zero along a cosine.
    """

    rule: Literal["adam", "rmsprop", "sgd"] = "adam"
    lr: str = "lr"
    l1: str | None = None
    l2: str | None = None
    clip: float | None = None
    bound: float | None = None
    anneal: bool = False

    @property
    def state_names(self) -> tuple[str, ...]:
        """The parts of its state: "weights", and then the running moments that the rule keeps."""
        return "weights", *_MOMENTS[self.rule]

    def step(self, state: list[Tensor], gradient: Tensor, batch: Tensors) -> list[Tensor]:
        """Take one step.

        Parameters
        ----------
        state : list of Tensor of shape (members, weights)
            In the order of `state_names`. It isn't changed.
        gradient : Tensor of shape (members, weights)
        batch : mapping of str to Tensor
            The members' settings, and under "schedule" this call's row of `schedule`.

        Returns
        -------
        list of Tensor
            The next state.
        """
        weights, *moments = state
        mean_bias, root_bias, annealing = batch["schedule"]
        lr = batch[self.lr][:, None]
        if self.anneal:
            lr = lr * annealing
        gradient = self._penalised_and_clipped(gradient, weights, batch)

        if self.rule == "adam":
            square = _ADAM_BETA2 * moments[0] + (1 - _ADAM_BETA2) * gradient.square()
            mean = _ADAM_BETA1 * moments[1] + (1 - _ADAM_BETA1) * gradient
            change = lr * (root_bias / mean_bias) * mean / (square.sqrt() + _EPSILON * root_bias)
            moments = [square, mean]
        elif self.rule == "rmsprop":
            square = _RMSPROP_DECAY * moments[0] + (1 - _RMSPROP_DECAY) * gradient.square()
            change = lr * gradient / (square.sqrt() + _EPSILON)
            moments = [square]
        else:
            mean = _SGD_MOMENTUM * moments[0] + gradient
            change = lr * mean
            moments = [mean]

        weights = weights - change
        if self.bound:
            weights = weights.clamp(-self.bound, self.bound)
        return [weights, *moments]

    def _penalised_and_clipped(self, gradient: Tensor, weights: Tensor, batch: Tensors) -> Tensor:
        if self.l1:
            gradient = gradient + batch[self.l1][:, None] * weights.sign()
        if self.clip:
            norm = gradient.square().sum(1, keepdim=True).sqrt()
            gradient = gradient * (self.clip / (norm + _CLIPPING_EPSILON)).clamp(max=1)
        if self.l2:
            gradient = gradient + batch[self.l2][:, None] * weights
        return gradient
