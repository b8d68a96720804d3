"""The population's networks: NOFLITE with a narrow, sparse representation and one noise level an arm."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from noflite.observed import Observed
from noflite.training.batches import Draw, take
from noflite.training.layers import MLP, Tensors, Weight, column_penalty, layout_of, linear
from noflite.training.learner import Learner, Member, Update
from noflite.training.optimizers import Optimizer

_BATCH = 1024


@dataclass(frozen=True)
class Design:
    """A member. Penalties weigh against the summed log-likelihood."""

    width: int
    hidden: int
    sparsity: float
    knee: float
    l1: float
    l2: float = 0.0

    def member(self, table: Observed, steps: int, seed: int, device: str) -> Member:
        rows, whole = len(table), len(table) <= _BATCH
        size = -(-rows // 32) * 32 if whole else _BATCH
        network = MeanNetwork(size, table.x.shape[1], self.width, self.hidden, whole)
        tables = {"x": table.x, "y": table.y[:, None], "arms": np.column_stack([~table.t, table.t])}
        settings = {name: getattr(self, name) / rows for name in ("sparsity", "l1", "l2")}
        settings |= {"lr": 0.03, "knee": self.knee}
        if whole:  # nothing is drawn, so the rows are given outright
            settings |= {name: np.pad(part, ((0, size - rows), (0, 0))) for name, part in tables.items()}
        return Member(network, steps, seed, table.arm_sizes, {} if whole else tables, settings, device)


@dataclass(frozen=True)
class MeanNetwork(Learner):
    """x -> a code -> an ELU layer. Each arm's mean is linear in that layer and in the code.

    An arm's output weights are shared ones plus its own, so the penalty favours a simple effect. A wide code is itself
    an ELU layer. A code of one number u is an index, and reaches each arm as (exp(k u) - 1) / k: straight, convex or
    concave as k is learned, like the link of a generalised linear model, which extrapolates where ELUs go straight.
    """

    columns: int
    width: int
    hidden: int
    whole: bool
    """Whether every step uses all the rows, which are then at most `batch_size`."""

    @cached_property
    def _nets(self) -> tuple[MLP, MLP]:
        code = MLP("code.net", (self.columns,), (self.width,), activate_last=self.width > 8)
        return code, MLP("head.net", (self.width,), (self.hidden,), activate_last=True)

    def layout(self) -> dict[str, Weight]:
        layout = layout_of(*self._nets) | {"head.out": Weight((1, self.hidden, 3), 0.1)}
        layout |= {f"free.{name}": Weight((1, 2, 1)) for name in ("mean", "log_scale")}
        if self.width > 1:
            return layout | {"head.skip": Weight((1, self.width, 3), 0.1)}
        return layout | {"head.curve": Weight((1, 2, 1), 0.05), "code.skip": Weight((1, 1, 3), 0.1)}

    def stages(self) -> list[list[Update]]:
        optimizers = {
            "code": Optimizer(l1="l1" if self.width > 1 else None, l2="l2", anneal=True),
            "head": Optimizer(l1="l1", l2="l2", anneal=True),
            "free": Optimizer(anneal=True),
        }
        return [[Update(self.loss, optimizers, {} if self.whole else {"rows": Draw("rows", (1, self.batch_size))})]]

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Rows that only pad the table are in neither arm."""
        x, y, arms = ((batch[name][:, None] if self.whole else take(batch, name)).mT for name in ("x", "y", "arms"))
        code, log_scale = self._nets[0](weights, x), weights["free.log_scale"].clamp(min=-6)
        counts = arms.sum(-1, keepdim=True)
        errors = (arms * (self._head(weights, code) - y).square()).sum(-1, keepdim=True)
        loss = (errors * (-2 * log_scale).exp() / 2 + counts * log_scale).sum((1, 2, 3)) / counts.sum((1, 2, 3))
        return loss + column_penalty(weights[self._nets[0].weight_name(0)], batch)

    def means(self, weights: Tensors, x: Tensor) -> Tensor:
        """(members, rows, arms)."""
        return self._head(weights, self._nets[0](weights, x))[:, 0].mT

    def _head(self, weights: Tensors, code: Tensor) -> Tensor:
        names = ("head.skip" if self.width > 1 else "code.skip", "head.out")
        skip, out = (weights[name][..., :1] + weights[name][..., 1:] for name in names)
        if self.width > 1:
            direct = linear(skip, code)
        else:
            curve = weights["head.curve"]
            curve = torch.where(curve.abs() < 1e-3, curve + 2e-3, curve)
            direct = skip.mT * (curve * code).clamp(max=8).expm1() / curve
        return weights["free.mean"] + direct + linear(out, self._nets[1](weights, code))
