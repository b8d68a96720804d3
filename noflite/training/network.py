"""What a neural method tells the trainer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from noflite.arrays import Array
from noflite.training.batches import Draw
from noflite.training.layers import Tensors, Weight
from noflite.training.optimizers import Optimizer


@dataclass(frozen=True)
class Update:
    """Gradient steps on one loss.

    The loss takes the weights and a batch, which holds the members' tables and settings and this step's draws. It
    gives one number a member and must not mix members. `optimizers` has an entry for each group of weights that it
    trains; a weight's group is its name up to the first dot.
    """

    loss: Callable[[Tensors, Tensors], Tensor]
    optimizers: Mapping[str, Optimizer]
    draws: Mapping[str, Draw]
    repeats: int = 1

    @property
    def name(self) -> str:
        return "+".join(self.optimizers)


@dataclass(frozen=True)
class Network(ABC):
    """The structure of a network and of its training. Its fields must say all of it: they key the compiled step."""

    batch_size: int

    @property
    def arm_batch(self) -> int:
        """The rows from each arm in a batch that is split by arm."""
        return (self.batch_size + 1) // 2

    @abstractmethod
    def layout(self) -> dict[str, Weight]: ...

    @abstractmethod
    def stages(self) -> Sequence[Sequence[Update]]:
        """The stages run one after another, and one step of a stage runs each of its updates in turn."""


@dataclass(frozen=True)
class Member:
    """One network to train. Tables have one entry a row, control rows first; settings are numbers or arrays."""

    network: Network
    steps: int
    seed: int
    arm_sizes: tuple[int, int]
    tables: Mapping[str, Array]
    settings: Mapping[str, Array | float]
    device: str = "cpu"
    compile: bool = False
    shared: bool = False
    """Whether several methods train this very member, so that it is worth keeping."""

    @property
    def kind(self) -> Hashable:
        """Members of one kind can share a stack."""
        tables = tuple((name, table.shape[1:]) for name, table in self.tables.items())
        settings = tuple((name, np.shape(value)) for name, value in self.settings.items())
        return self.network, self.steps, tables, settings, self.device, self.compile
