"""The ensemble's networks: NOFLITE with a narrow, sparse representation and one noise level an arm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array
from noflite.models.auto.learners.base import Learner, Options
from noflite.models.auto.weighting import weights_of
from noflite.observed import Observed
from noflite.training.batches import Draw, take
from noflite.training.layers import MLP, Tensors, Weight, column_penalty, layout_of, linear
from noflite.training.network import Member, Network, Update
from noflite.training.optimizers import Optimizer
from noflite.training.stack import Weights
from noflite.training.trainer import complete_groups, train

_BATCH = 1024
_ROWS_FOR_WIDE = 6000  # on fewer rows the wide networks add nothing to the narrow ones
_PADDING = 32  # folds whose sizes differ by a row are padded to one size, so that they train together


@dataclass(frozen=True)
class Design:
    """The shape and the penalties of one network. Penalties weigh against the summed log-likelihood.

    Attributes
    ----------
    width, hidden : int
        The sizes of the representation and of the layer after it.
    sparsity, knee : float
        The weight and the knee of `column_penalty`, which removes useless columns.
    l1, l2 : float
        The weights of the lasso and of the ridge penalty.
    """

    width: int
    hidden: int
    sparsity: float
    knee: float
    l1: float
    l2: float = 0.0

    def member(self, table: Observed, steps: int, seed: int, device: str) -> Member:
        """Describe this network to the trainer, for these training rows."""
        rows = len(table)
        whole = rows <= _BATCH
        size = math.ceil(rows / _PADDING) * _PADDING if whole else _BATCH
        network = MeanNetwork(size, table.x.shape[1], self.width, self.hidden, whole)
        arms = np.column_stack([~table.t, table.t]) * weights_of(table)[:, None]  # a row's weight, in its own arm
        tables = {"x": table.x, "y": table.y[:, None], "arms": arms}
        settings = {name: getattr(self, name) / rows for name in ("sparsity", "l1", "l2")}
        settings |= {"lr": 0.03, "knee": self.knee}
        if whole:  # no rows are drawn, so they are given outright, as settings are
            settings |= {name: np.pad(part, ((0, size - rows), (0, 0))) for name, part in tables.items()}
            tables = {}
        return Member(network, steps, seed, table.arm_sizes, tables, settings, device)


@dataclass(frozen=True)
class MeanNetwork(Network):
    """A network for both arms' means, with normal noise of one size in each arm.

    The features map to a representation u, and u to a hidden layer h of ELUs. Arm a's mean is

        mean_a + (w + w_a) · u + (v + v_a) · h.

    The arms share w and v, so penalising w_a and v_a favours a simple effect. A representation of more than 8 numbers
    is itself a layer of ELUs. One of a single number is an index, and enters as (exp(k_a u) - 1) / k_a. That is
    straight, convex or concave as k_a is learned, like the link of a generalised linear model, and so it extrapolates
    where ELUs go straight.

    Attributes
    ----------
    columns, width, hidden : int
        The sizes of the features, of u and of h.
    whole : bool
        Whether every step uses all the rows, which are then at most `batch_size`.
    """

    columns: int
    width: int
    hidden: int
    whole: bool

    @cached_property
    def _nets(self) -> tuple[MLP, MLP]:
        code = MLP("code.net", (self.columns,), (self.width,), activate_last=self.width > 8)
        return code, MLP("head.net", (self.width,), (self.hidden,), activate_last=True)

    def layout(self) -> dict[str, Weight]:
        """Give the shape and the start of each weight. An output layer has a shared column and one for each arm."""
        layout = layout_of(*self._nets) | {"head.out": Weight((1, self.hidden, 3), 0.1)}
        layout |= {f"free.{name}": Weight((1, 2, 1)) for name in ("mean", "log_scale")}
        if self.width > 1:
            return layout | {"head.skip": Weight((1, self.width, 3), 0.1)}
        return layout | {"head.curve": Weight((1, 2, 1), 0.05), "code.skip": Weight((1, 1, 3), 0.1)}

    def stages(self) -> list[list[Update]]:
        """Train in one stage. The index and the arms' means and noise sizes have no lasso penalty."""
        optimizers = {
            "code": Optimizer(l1="l1" if self.width > 1 else None, l2="l2", anneal=True),
            "head": Optimizer(l1="l1", l2="l2", anneal=True),
            "free": Optimizer(anneal=True),
        }
        return [[Update(self.loss, optimizers, {} if self.whole else {"rows": Draw("rows", (1, self.batch_size))})]]

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Give each member's mean negative log-likelihood, plus its column penalty. Padding is in neither arm."""
        x, y, arms = ((batch[name][:, None] if self.whole else take(batch, name)).mT for name in ("x", "y", "arms"))
        code = self._nets[0](weights, x)
        log_scale = weights["free.log_scale"].clamp(min=-6)
        counts = arms.sum(-1, keepdim=True)
        errors = (arms * (self._head(weights, code) - y).square()).sum(-1, keepdim=True)
        loss = (errors * (-2 * log_scale).exp() / 2 + counts * log_scale).sum((1, 2, 3)) / counts.sum((1, 2, 3))
        return loss + column_penalty(weights[self._nets[0].weight_name(0)], batch)

    def means(self, weights: Tensors, x: Tensor) -> Tensor:
        """Predict the means, (members, rows, 2), from features of shape (members, 1, features, rows)."""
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


DESIGNS: dict[str, tuple[Design, ...]] = {
    "index": (Design(1, 4, sparsity=2, knee=0.01, l1=3),),
    "narrow": (Design(4, 12, sparsity=3, knee=0.03, l1=1), Design(4, 12, sparsity=1, knee=0.1, l1=3, l2=10)),
    "wide": (Design(16, 16, sparsity=4, knee=0.05, l1=1.5), Design(16, 16, sparsity=8, knee=0.1, l1=0.5, l2=2)),
}
"""The members, by ingredient. Those of one ingredient have the same shape."""


@dataclass(frozen=True)
class Networks(Learner):
    """Small networks of three shapes. They are one learner so that all of them, in all folds, train at the same time.

    Attributes
    ----------
    shapes : dict of str to MeanNetwork
        By ingredient.
    weights : dict of str to dict of str to ndarray
        By ingredient and then by the weight's name, with that ingredient's members on the first axis.
    """

    name = "networks"
    shapes: dict[str, MeanNetwork]
    weights: dict[str, Weights]

    @classmethod
    def ingredients(cls) -> tuple[str, ...]:
        """Give the names of the shapes, each of which can be left out."""
        return tuple(DESIGNS)

    @classmethod
    def fit(cls, table: Observed, options: Options) -> Self:
        """Train every member on one table."""
        return cls.fit_folds([table], options)[0]

    @classmethod
    def fit_folds(cls, tables: Sequence[Observed], options: Options) -> list[Self]:
        """Train every member on every fold. A member that diverges in any fold is left out of all."""
        designs = _designs(options)
        steps = _steps(options)
        members: list[Member] = []  # to the trainer, each fold's fit of a design is a member
        for _, design in designs:
            for table in tables:
                members.append(design.member(table, steps, options.seed + len(members), options.device))
        results = train(members, [options.curves] * len(members), options.n_jobs)

        shapes: dict[str, MeanNetwork] = {}
        trained: dict[str, list[list[Weights]]] = {}  # by ingredient, member and fold
        for (name, design), by_fold in zip(designs, complete_groups(results, len(tables)), strict=True):
            if by_fold is not None:
                shapes[name] = MeanNetwork(0, tables[0].x.shape[1], design.width, design.hidden, whole=True)
                trained.setdefault(name, []).append(by_fold)
        if not trained:
            return []
        return [
            cls(shapes, {name: _stacked([by_fold[fold] for by_fold in own]) for name, own in trained.items()})
            for fold in range(len(tables))
        ]

    def predict(self, x: Array) -> Array:
        """Predict each member's means, (members, rows, 2)."""
        columns = torch.from_numpy(x.astype(float)).mT
        means = []
        for name, network in self.shapes.items():
            weights = {key: torch.from_numpy(weight.astype(float)) for key, weight in self.weights[name].items()}
            means.append(network.means(weights, columns.repeat(self._member_count(name), 1, 1)[:, None]).numpy())
        return np.concatenate(means)

    def member_names(self, count: int) -> list[str]:
        """Give the name of each member's shape."""
        return [name for name in self.shapes for _ in range(self._member_count(name))]

    def _member_count(self, name: str) -> int:
        return len(self.weights[name]["head.out"])


def _designs(options: Options) -> list[tuple[str, Design]]:
    """Choose the members: the narrow networks for a short table, and the wide ones for a long table.

    If ``without`` leaves out one of those two kinds, the other is used whatever the table's length.
    """
    names = [name for name in DESIGNS if name not in options.without]
    if "narrow" in names and "wide" in names:
        names.remove("narrow" if options.rows >= _ROWS_FOR_WIDE else "wide")
    return [(name, design) for name in names for design in DESIGNS[name]]


def _steps(options: Options) -> int:
    """Give 600 steps up to 2,000 rows, growing with the root of the rows to 6,000, and more slowly to 50,000."""
    growth = np.clip(options.rows / 2000, 1, 3) ** 0.5 * np.clip(options.rows / 6000, 1, 25 / 3) ** 0.4
    return max(10, round(600 * options.effort * growth))


def _stacked(members: list[Weights]) -> Weights:
    return {name: np.array([member[name] for member in members]) for name in members[0]}
