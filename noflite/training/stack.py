"""Members of one kind, trained as one: a leading axis on every weight and setting, and their tables end to end."""

import math
import sys
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array
from noflite.errors import Diverged
from noflite.training.compiler import Step, compiled
from noflite.training.graphs import graphed
from noflite.training.layers import Weight
from noflite.training.network import Member, Update
from noflite.training.optimizers import clock
from noflite.training.parallel import advance

Weights = dict[str, Array]

_DRAWS_IN_A_BLOCK = 1 << 17


@dataclass(frozen=True)
class LossCurve:
    """One loss of one member: its mean over each block of steps, and the steps done by the end of each."""

    name: str
    steps: list[int]
    losses: Array


class Stack:
    """Each group of weights is one (members, size) tensor, so that its optimizer is a few long operations."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        self.first = first = members[0]
        self.rngs = [np.random.default_rng(member.seed) for member in members]
        self.groups: dict[str, dict[str, Weight]] = {}
        for name, weight in first.network.layout().items():
            self.groups.setdefault(name.partition(".")[0], {})[name] = weight

        self.compiled_steps: dict[tuple[int, int], Step] = {}
        self.curves: list[list[LossCurve]] = [[] for _ in members]
        self.finite = np.ones(len(members), bool)
        totals = (_changed_by(update)[0] for stage in first.network.stages() for update in stage)
        self.state = {name: self._tensor(np.zeros(len(members))) for name in totals}
        for group, layout in self.groups.items():
            starts = [np.concatenate([weight.start(rng).ravel() for weight in layout.values()]) for rng in self.rngs]
            self.state[f"{group}:weights"] = weights = self._tensor(np.stack(starts))
            self.state |= {f"{group}:{moment}": torch.zeros_like(weights) for moment in ("square", "mean")}
        for name in first.settings:
            self.state[name] = self._tensor(np.array([member.settings[name] for member in members], np.float32))
        owners = {id(member.tables): member for member in members}  # members that share their tables share one copy
        firsts = dict(zip(owners, accumulate((sum(own.arm_sizes) for own in owners.values()), initial=0), strict=False))
        self.first_rows = [firsts[id(member.tables)] for member in members]
        for name, table in first.tables.items():
            parts = [owner.tables[name] for owner in owners.values()]
            self.state[name] = self._tensor(np.ascontiguousarray(np.concatenate(parts, dtype=_narrow(table))))

    def compile(self) -> bool:
        """Load or build the native step of every update, for `train` to use.

        Returns
        -------
        bool
            False if one of them can't be built.
        """
        tables = [list(self.state).index(name) for name in self.first.tables]
        for number, stage in enumerate(self.first.network.stages()):
            for index, update in enumerate(stage):
                draws = self._inputs(update, 0, 1, deepcopy(self.rngs))[0]
                example = [*self.state.values(), *draws]
                names = [number, index, *self.state]
                step = compiled(partial(self._step, update), example, tables, self.first.network, names)
                if step is None:
                    return False
                self.compiled_steps[number, index] = step
        return True

    def train(self) -> list[Weights | Diverged]:
        stages = self.first.network.stages()
        for number, stage in enumerate(stages):
            steps: list[Step] = []
            ends, losses = [], []
            for end, block in self._blocks(stage):
                steps = steps or [self._prepare(stage, number, index, block[index][0]) for index in range(len(stage))]
                self._run(stage, steps, block)
                advance((number + end / self.first.steps) / len(stages))
                ends.append(end)
                losses.append([self._mean_loss(update, len(calls)) for update, calls in zip(stage, block, strict=True)])
                if not self.finite.any():
                    break
            for curves, own in zip(self.curves, np.transpose(losses), strict=True):
                names = (f"{type(self.first.network).__name__}/{update.name}" for update in stage)
                curves += [LossCurve(name, ends, curve) for name, curve in zip(names, own, strict=True)]
        weights = {name: weight.cpu().numpy() for name, weight in self._weights(self.state).items()}
        return [
            {name: weight[index].copy() for name, weight in weights.items()}
            if healthy and all(np.isfinite(weight[index]).all() for weight in weights.values())
            else Diverged("Training diverged. A lower learning rate, or standardised data, usually cures that.")
            for index, healthy in enumerate(self.finite)
        ]

    def _run(self, stage: Sequence[Update], steps: list[Step], block: list[list[list[Tensor]]]) -> None:
        names, state = list(self.state), list(self.state.values())
        places = [[names.index(name) for name in _changed_by(update)] for update in stage]
        was_flushing = sys.float_info.min / 2 == 0  # PyTorch has no call that reads this setting
        torch.set_flush_denormal(True)  # penalised weights decay into the denormal range, where arithmetic is slow
        try:
            for turn in range(len(block[0]) // stage[0].repeats):
                for update, step, inputs, changed in zip(stage, steps, block, places, strict=True):
                    for call in inputs[turn * update.repeats : (turn + 1) * update.repeats]:
                        for place, tensor in zip(changed, step(state + call), strict=True):
                            state[place] = tensor
        finally:
            torch.set_flush_denormal(was_flushing)
        self.state = dict(zip(names, state, strict=True))

    def _blocks(self, stage: Sequence[Update]) -> Iterator[tuple[int, list[list[list[Tensor]]]]]:
        """The steps done by the end of a block, and its inputs by update, then by call.

        A block's length depends on the network alone, so a member's stream doesn't depend on its neighbours.
        """
        size = sum(update.repeats * math.prod(draw.shape) for update in stage for draw in update.draws.values())
        length = int(np.clip(_DRAWS_IN_A_BLOCK // max(size, 1), 10, 250))
        for start in range(0, self.first.steps, length):
            stop = min(start + length, self.first.steps)
            yield stop, [self._inputs(update, start, stop, self.rngs) for update in stage]

    def _inputs(self, update: Update, start: int, stop: int, rngs: Sequence[np.random.Generator]) -> list[list[Tensor]]:
        calls = np.arange(start * update.repeats, stop * update.repeats)
        arrays = [clock(calls, self.first.steps * update.repeats)]
        for draw in update.draws.values():
            streams = zip(rngs, self.members, self.first_rows, strict=True)
            arrays.append(np.stack([draw.block(rng, len(calls), own.arm_sizes, row) for rng, own, row in streams], 1))
        return [list(call) for call in zip(*(self._tensor(array).unbind() for array in arrays), strict=True)]

    def _prepare(self, stage: Sequence[Update], number: int, index: int, example: list[Tensor]) -> Step:
        step = partial(self._step, stage[index])
        if self.first.device == "cuda":
            changed = [list(self.state).index(name) for name in _changed_by(stage[index])]
            return graphed(step, list(self.state.values()), example, changed)
        return self.compiled_steps.get((number, index), step)

    def _step(self, update: Update, inputs: list[Tensor]) -> list[Tensor]:
        """One gradient step, as a pure function of tensors so that it can be traced."""
        batch = dict(zip([*self.state, "clock", *update.draws], inputs, strict=True))
        weights = self._weights(batch)
        trained = {name: weights[name].requires_grad_() for group in update.optimizers for name in self.groups[group]}
        with torch.enable_grad():
            loss = update.loss(weights, batch)
            gradients = dict(zip(trained, torch.autograd.grad(loss.sum(), list(trained.values())), strict=True))
        changed = [batch[_changed_by(update)[0]] + loss.detach()]
        for group, optimizer in update.optimizers.items():
            gradient = torch.cat([gradients[name].flatten(1) for name in self.groups[group]], dim=1)
            changed += optimizer.step([batch[f"{group}:{slot}"] for slot in optimizer.slots], gradient, batch)
        return changed

    def _weights(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        weights = {}
        for group, layout in self.groups.items():
            parts = state[f"{group}:weights"].split([math.prod(weight.shape) for weight in layout.values()], dim=1)
            for (name, weight), part in zip(layout.items(), parts, strict=True):
                weights[name] = part.unflatten(1, weight.shape).detach()
        return weights

    def _mean_loss(self, update: Update, calls: int) -> Array:
        """Each member's, since this was last asked."""
        total = self.state[_changed_by(update)[0]]
        mean = total.cpu().numpy() / calls
        total.zero_()
        self.finite &= np.isfinite(mean)
        return mean

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array.astype(_narrow(array), copy=False)).to(self.first.device)


def _changed_by(update: Update) -> list[str]:
    """The sum of its losses, then the state of its optimizers."""
    return [
        f"{update.name}:loss",
        *(f"{group}:{slot}" for group, rule in update.optimizers.items() for slot in rule.slots),
    ]


def _narrow(array: Array) -> type:
    return np.int32 if array.dtype.kind == "i" else np.float32
