"""Members of one kind, trained as one: a leading axis on every weight and setting, and their tables end to end."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array
from noflite.errors import Diverged
from noflite.training.compiler import Step, compiled
from noflite.training.graphs import graphed
from noflite.training.layers import Weight
from noflite.training.network import Member, Stage, Update
from noflite.training.optimizers import schedule
from noflite.training.parallel import advance

Weights: TypeAlias = dict[str, Array]
"""One member's trained weights, by name."""
CallInputs: TypeAlias = list[Tensor]
"""What is new in one call of an update: its row of the optimizers' schedule, and then its draws."""

_DRAWS_IN_A_BLOCK = 2**17
_SHORTEST_BLOCK = 10
_LONGEST_BLOCK = 250


@dataclass(frozen=True)
class LossCurve:
    """The course of one loss of one member.

    Attributes
    ----------
    name : str
        The network's class and the update's name.
    steps : list of int
        The number of steps done by the end of each block of steps.
    losses : ndarray
        The mean loss over each block.
    """

    name: str
    steps: list[int]
    losses: Array


@dataclass(frozen=True)
class Block:
    """Consecutive steps of a stage. Their inputs are drawn together, which is far faster than one step at a time.

    Attributes
    ----------
    start, stop : int
        The numbers of steps done before it and by its end.
    calls : list of list of CallInputs
        For each update of the stage, the inputs of each of its calls.
    """

    start: int
    stop: int
    calls: list[list[CallInputs]]


class Stack:
    """Members that train together, each as it would alone.

    Parameters
    ----------
    members : sequence of Member
        They must be of one `Member.kind`.

    Attributes
    ----------
    first : Member
        The first member, which stands for all in what they have in common.
    groups : dict
        The layout of each group of weights, by the group's name.
    state : dict of str to Tensor
        All that a step reads besides its `CallInputs`: each update's running sum of losses, each group's weights and
        moments, the settings, and the tables. A group's weights are one tensor of shape (members, size), so that its
        optimizer is a few long operations.
    curves : list of list of LossCurve
        Each member's, once it is trained.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        self.first = members[0]
        self.rngs = [np.random.default_rng(member.seed) for member in members]
        self.groups: dict[str, dict[str, Weight]] = {}
        for name, weight in self.first.network.layout().items():
            group = name.partition(".")[0]
            self.groups.setdefault(group, {})[name] = weight

        tables, self.first_rows = self._joined_tables()
        self.state = self._initial_loss_sums() | self._initial_weights() | self._stacked_settings() | tables
        self.compiled_steps: dict[tuple[int, int], Step] = {}  # by the numbers of the stage and of the update in it
        self.curves: list[list[LossCurve]] = [[] for _ in members]
        self.finite = np.ones(len(members), bool)

    def compile(self) -> bool:
        """Load or build the native step of every update, for `train` to use.

        Returns
        -------
        bool
            False if one of them can't be built.
        """
        tables = self._positions(list(self.first.tables))
        for number, stage in enumerate(self.first.network.stages()):
            for index, update in enumerate(stage):
                inputs = self._draw_calls(update, 0, 1, deepcopy(self.rngs))[0]  # an example mustn't use up draws
                example = [*self.state.values(), *inputs]
                names = [number, index, *self.state]
                step = compiled(partial(self._step, update), example, tables, self.first.network, names)
                if step is None:
                    return False
                self.compiled_steps[number, index] = step
        return True

    def train(self) -> list[Weights | Diverged]:
        """Run every stage.

        Returns
        -------
        list of dict or Diverged
            Each member's weights by name, or its failure if a loss or a weight of its own wasn't finite.
        """
        stages = self.first.network.stages()
        for number in range(len(stages)):
            self._train_stage(stages, number)

        stacked = {name: weight.cpu().numpy() for name, weight in self._weights(self.state).items()}
        results: list[Weights | Diverged] = []
        for index, finite in enumerate(self.finite):
            weights = {name: weight[index].copy() for name, weight in stacked.items()}
            if finite and all(np.isfinite(weight).all() for weight in weights.values()):
                results.append(weights)
            else:
                advice = "A lower learning rate, or standardised data, usually cures that."
                results.append(Diverged(f"Training diverged. {advice}"))
        return results

    def _initial_loss_sums(self) -> dict[str, Tensor]:
        updates = [update for stage in self.first.network.stages() for update in stage]
        return {_loss_sum_name(update): self._tensor(np.zeros(len(self.members))) for update in updates}

    def _initial_weights(self) -> dict[str, Tensor]:
        """Draw each group's weights, and set its optimizer's moments to zero."""
        state = {}
        for group, layout in self.groups.items():
            starts = [np.concatenate([weight.start(rng).ravel() for weight in layout.values()]) for rng in self.rngs]
            weights = self._tensor(np.stack(starts))
            state[f"{group}:weights"] = weights
            state[f"{group}:square"] = torch.zeros_like(weights)
            state[f"{group}:mean"] = torch.zeros_like(weights)
        return state

    def _stacked_settings(self) -> dict[str, Tensor]:
        return {
            name: self._tensor(np.array([member.settings[name] for member in self.members], np.float32))
            for name in self.first.settings
        }

    def _joined_tables(self) -> tuple[dict[str, Tensor], list[int]]:
        """Lay the tables end to end, and give each member's first row. Members with the same tables share one copy."""
        distinct = []
        first_row_by_id: dict[int, int] = {}
        rows = 0
        for member in self.members:
            if id(member.tables) not in first_row_by_id:
                distinct.append(member.tables)
                first_row_by_id[id(member.tables)] = rows
                rows += member.rows
        joined = {}
        for name, table in self.first.tables.items():
            whole: Array = np.concatenate([tables[name] for tables in distinct], dtype=_training_dtype(table))
            joined[name] = self._tensor(np.ascontiguousarray(whole))
        return joined, [first_row_by_id[id(member.tables)] for member in self.members]

    def _train_stage(self, stages: Sequence[Stage], number: int) -> None:
        """Run one stage to its end, or until every member has diverged, and record its loss curves."""
        stage = stages[number]
        steps: list[Step] = []
        stops = []
        losses = []
        for block in self._blocks(stage):
            if not steps:  # a CUDA graph needs example inputs
                steps = [self._fastest_step(stage, number, index, calls[0]) for index, calls in enumerate(block.calls)]
            self._run(stage, steps, block)
            advance((number + block.stop / self.first.steps) / len(stages))
            stops.append(block.stop)
            losses.append([self._collect_mean_loss(update, block) for update in stage])
            if not self.finite.any():
                break

        names = [f"{type(self.first.network).__name__}/{update.name}" for update in stage]
        by_member: Array = np.transpose(losses)  # (members, updates, blocks)
        for curves, own in zip(self.curves, by_member, strict=True):
            curves.extend(LossCurve(name, stops, curve) for name, curve in zip(names, own, strict=True))

    def _blocks(self, stage: Stage) -> Iterator[Block]:
        """Cut a stage into blocks. Their length depends on the network alone, so no member's draws depend on others."""
        draws_a_step = sum(update.repeats * math.prod(draw.shape) for update in stage for draw in update.draws.values())
        length = int(np.clip(_DRAWS_IN_A_BLOCK // max(draws_a_step, 1), _SHORTEST_BLOCK, _LONGEST_BLOCK))
        for start in range(0, self.first.steps, length):
            stop = min(start + length, self.first.steps)
            yield Block(start, stop, [self._draw_calls(update, start, stop, self.rngs) for update in stage])

    def _draw_calls(
        self, update: Update, start: int, stop: int, rngs: Sequence[np.random.Generator]
    ) -> list[CallInputs]:
        """Make the inputs of each call of an update from step `start` up to step `stop`."""
        calls = np.arange(start * update.repeats, stop * update.repeats)
        arrays = [schedule(calls, self.first.steps * update.repeats)]
        for draw in update.draws.values():
            by_member = [
                draw.sample(rng, len(calls), member.arm_sizes, first_row)
                for rng, member, first_row in zip(rngs, self.members, self.first_rows, strict=True)
            ]
            arrays.append(np.stack(by_member, axis=1))
        by_input = [self._tensor(array).unbind() for array in arrays]
        return [list(inputs) for inputs in zip(*by_input, strict=True)]

    def _fastest_step(self, stage: Stage, number: int, index: int, example: CallInputs) -> Step:
        """Give an update as a CUDA graph on a GPU, as native code if it was compiled, and otherwise as it is."""
        step = partial(self._step, stage[index])
        if self.first.device == "cuda":
            return graphed(step, list(self.state.values()), example, self._positions(_changed_by(stage[index])))
        return self.compiled_steps.get((number, index), step)

    def _run(self, stage: Stage, steps: list[Step], block: Block) -> None:
        """Run a block's steps. This is the inner loop, so the state is a list in it."""
        state = list(self.state.values())
        changed = [self._positions(_changed_by(update)) for update in stage]
        with _flushing_denormals():
            for turn in range(block.stop - block.start):
                for update, step, calls, positions in zip(stage, steps, block.calls, changed, strict=True):
                    for inputs in calls[turn * update.repeats : (turn + 1) * update.repeats]:
                        for position, tensor in zip(positions, step(state + inputs), strict=True):
                            state[position] = tensor
        self.state = dict(zip(self.state, state, strict=True))

    def _step(self, update: Update, inputs: list[Tensor]) -> list[Tensor]:
        """Make one call of an update, as a pure function of tensors so that it can be traced.

        It takes the values of `state` and then the `CallInputs`. It gives the new values of what `_changed_by` names.
        """
        batch = dict(zip([*self.state, "schedule", *update.draws], inputs, strict=True))
        weights = self._weights(batch)
        trained = {name: weights[name].requires_grad_() for group in update.optimizers for name in self.groups[group]}
        with torch.enable_grad():
            loss = update.loss(weights, batch)
            # No loss mixes members, so the gradient of their sum holds each member's own gradient.
            gradients = dict(zip(trained, torch.autograd.grad(loss.sum(), list(trained.values())), strict=True))
        changed = [batch[_loss_sum_name(update)] + loss.detach()]
        for group, optimizer in update.optimizers.items():
            gradient = torch.cat([gradients[name].flatten(1) for name in self.groups[group]], dim=1)
            changed += optimizer.step([batch[f"{group}:{part}"] for part in optimizer.state_names], gradient, batch)
        return changed

    def _weights(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """Cut each group's flat tensor into views with the layout's names and shapes."""
        weights = {}
        for group, layout in self.groups.items():
            parts = state[f"{group}:weights"].split([weight.size for weight in layout.values()], dim=1)
            for (name, weight), part in zip(layout.items(), parts, strict=True):
                weights[name] = part.unflatten(1, weight.shape).detach()
        return weights

    def _collect_mean_loss(self, update: Update, block: Block) -> Array:
        """Give each member's mean loss over the block just run, note who diverged, and reset the running sum."""
        total = self.state[_loss_sum_name(update)]
        mean = total.cpu().numpy() / ((block.stop - block.start) * update.repeats)
        total.zero_()
        self.finite &= np.isfinite(mean)
        return mean

    def _positions(self, names: list[str]) -> list[int]:
        """Find these names among the values of `state`."""
        order = list(self.state)
        return [order.index(name) for name in names]

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array.astype(_training_dtype(array), copy=False)).to(self.first.device)


def _loss_sum_name(update: Update) -> str:
    return f"{update.name}:loss"


def _changed_by(update: Update) -> list[str]:
    """Name the state that an update changes: the sum of its losses, and then the state of its optimizers."""
    names = [_loss_sum_name(update)]
    for group, optimizer in update.optimizers.items():
        names += [f"{group}:{part}" for part in optimizer.state_names]
    return names


def _training_dtype(array: Array) -> type:
    return np.int32 if array.dtype.kind == "i" else np.float32


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Treat denormal numbers as zero. Penalised weights decay into that range, where arithmetic is slow."""
    was_flushing = sys.float_info.min / 2 == 0  # PyTorch has no call that reads this setting
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
