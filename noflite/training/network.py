"""What a neural method tells the trainer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from torch import Tensor

from noflite.arrays import Array
from noflite.training.batches import Draw
from noflite.training.layers import Tensors, Weight
from noflite.training.optimizers import Optimizer


@dataclass(frozen=True)
class Update:
    """A gradient step on one loss.

    Attributes
    ----------
    loss : callable
        ``loss(weights, batch)`` gives a tensor of shape (members,). `Network` describes its arguments.
    optimizers : mapping of str to Optimizer
        One for each group of weights that this loss trains. A weight's group is its name up to the first dot.
    draws : mapping of str to Draw
        The random inputs that the loss finds in `batch`, drawn afresh for each call.
    repeats : int, default=1
        How many times in a row it is called in one step of its stage, as a GAN's discriminator may need.
    """

    loss: Callable[[Tensors, Tensors], Tensor]
    optimizers: Mapping[str, Optimizer]
    draws: Mapping[str, Draw]
    repeats: int = 1

    @property
    def name(self) -> str:
        """The groups that it trains, which name its loss curve."""
        return "+".join(self.optimizers)


Stage: TypeAlias = Sequence[Update]
"""Updates that take turns. One step of a stage runs each of them in order."""


@dataclass(frozen=True)
class Network(ABC):
    """The structure of a network and of its training. It holds no weights and no data.

    Attributes
    ----------
    batch_size : int
        The number of rows in a batch.

    Notes
    -----
    To write a network, subclass this as a frozen dataclass. Its fields must hold all that shapes the computation, such
    as widths and depths: equal networks share a stack and a compiled step. A number that only enters the arithmetic,
    such as a penalty's weight, belongs in `Member.settings`, where it may differ within a stack. Then write:

    ``layout(self)``
        Give each weight's name, shape and initial distribution. `layout_of` does that for `MLP` objects.
    ``stages(self)``
        Give the `Update` objects that train the weights. With a single loss that is ``[[Update(self.loss, ...)]]``.
    ``loss(self, weights, batch)``, under any name, for each update
        ``weights`` maps each name in the layout to a tensor of shape (members, *shape). ``batch`` maps names to the
        members' settings, of shape (members, ...), to the update's draws, and to the tables. Read it with `covariates`,
        `column` and `setting`. Give one number for each member, as `row_mean` does.

    A loss is traced once and replayed, on any device. So it must not mix members, branch on a tensor's value, draw its
    own random numbers, or copy data from the host. ``baselines/ccn.py`` is a complete example.

    Examples
    --------
    This is a linear regression for each arm.

    >>> from noflite.training.batches import column, covariates, row_mean
    >>> from noflite.training.layers import linear
    >>> from noflite.training.trainer import train
    >>> @dataclass(frozen=True)
    ... class Regression(Network):
    ...     columns: int
    ...
    ...     def layout(self):
    ...         return {"net.slopes": Weight((2, self.columns, 1))}
    ...
    ...     def stages(self):
    ...         return [[Update(self.loss, {"net": Optimizer()}, {"rows": Draw("rows", (2, self.arm_batch))})]]
    ...
    ...     def loss(self, weights, batch):
    ...         errors = column(batch, "y") - linear(weights["net.slopes"], covariates(batch))
    ...         return row_mean(batch, errors.square())
    >>> x = np.random.default_rng(0).normal(size=(100, 1))
    >>> y = x[:, 0] * np.repeat([1, 3], 50)  # 50 control rows, then 50 treated ones
    >>> settings = {"lr": 0.1, "shares": np.array([0.5, 0.5])}
    >>> network = Regression(batch_size=32, columns=1)
    >>> member = Member(network, steps=200, seed=0, arm_sizes=(50, 50), tables={"x": x, "y": y}, settings=settings)
    >>> train([member])[0]["net.slopes"].ravel().round(1).tolist()
    [1.0, 3.0]
    """

    batch_size: int

    @property
    def arm_batch(self) -> int:
        """The number of rows from each arm in a batch that is split by arm."""
        return (self.batch_size + 1) // 2

    @abstractmethod
    def layout(self) -> dict[str, Weight]:
        """Describe one member's weights, by name. The part of a name before its first dot is the weight's group."""

    @abstractmethod
    def stages(self) -> Sequence[Stage]:
        """List the stages of training. They run one after another, each for `Member.steps` steps."""


@dataclass(frozen=True)
class Member:
    """One network to train, with its own rows, settings and seed.

    Attributes
    ----------
    network : Network
    steps : int
        The number of steps in each stage.
    seed : int
        It decides the initial weights and every draw.
    arm_sizes : tuple of int
        The numbers of control and of treated rows in the tables.
    tables : mapping of str to ndarray of shape (rows, ...)
        The data that batches are drawn from, with the control rows first.
    settings : mapping of str to float or ndarray
        The numbers that the losses and optimizers read, such as "lr".
    device : {"cpu", "cuda"}, default="cpu"
    compile : bool, default=False
        Whether to build its steps into native code, if it trains for long enough on the CPU to repay that.
    shared : bool, default=False
        Whether several methods train this very member, so that its weights are worth caching.
    """

    network: Network
    steps: int
    seed: int
    arm_sizes: tuple[int, int]
    tables: Mapping[str, Array]
    settings: Mapping[str, Array | float]
    device: str = "cpu"
    compile: bool = False
    shared: bool = False

    @property
    def rows(self) -> int:
        """The number of rows in its tables."""
        return sum(self.arm_sizes)

    @property
    def kind(self) -> Hashable:
        """What must be equal for two members to share a stack."""
        tables = tuple((name, table.shape[1:]) for name, table in self.tables.items())
        settings = tuple((name, np.shape(value)) for name, value in self.settings.items())
        return self.network, self.steps, tables, settings, self.device, self.compile
