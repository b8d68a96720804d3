"""Every member of the population, fitted to every fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from noflite.arrays import Array, Matrix
from noflite.distributions.law import blocks
from noflite.errors import Diverged
from noflite.features import Screen
from noflite.models.auto.blend import member_weights
from noflite.models.auto.networks import Design, MeanNetwork
from noflite.models.auto.products import Products
from noflite.models.auto.pursuit import THRESHOLDS, Pursuit
from noflite.observed import Observed
from noflite.parallel import cores, spread
from noflite.training.stack import Curve, Weights
from noflite.training.trainer import train

NETWORKS: dict[str, tuple[Design, ...]] = {
    "index": (Design(1, 4, sparsity=2, knee=0.01, l1=3),),
    "narrow": (Design(4, 12, sparsity=3, knee=0.03, l1=1), Design(4, 12, sparsity=1, knee=0.1, l1=3, l2=10)),
    "wide": (Design(16, 16, sparsity=4, knee=0.05, l1=1.5), Design(16, 16, sparsity=8, knee=0.1, l1=0.5, l2=2)),
}
_WORTH_PRODUCTS = 0.15  # where the quick pursuit earns less of the blend than this, the slower search adds nothing


@dataclass(frozen=True)
class Population:
    """One screen and one of each search a fold. The networks of one shape are a stack, by design and then by fold."""

    screens: list[Screen]
    stacks: list[tuple[MeanNetwork, Weights]]
    pursuits: list[Pursuit]
    limits: tuple[float, float]
    """The training outcomes' range, widened on each side by twice itself."""
    products: list[Products] = field(default_factory=list)

    def predict(self, features: Array, x: Matrix, folds: slice = slice(None)) -> Array:
        """(members, folds, rows, arms)."""
        joined = np.array([screen.joined(features, x) for screen in self.screens[folds]])
        columns, means = torch.from_numpy(joined.astype(float)).mT, []
        for network, stack in self.stacks:
            weights = {name: torch.from_numpy(w[:, folds].astype(float)).flatten(0, 1) for name, w in stack.items()}
            designs = len(next(iter(stack.values())))
            found = network.means(weights, columns.repeat(designs, 1, 1)[:, None])
            means.append(found.unflatten(0, (designs, -1)).numpy())
        kinds: list[Sequence[Pursuit | Products]] = [self.pursuits[folds], self.products[folds]]
        for searches in filter(None, kinds):
            means.append(np.stack([one.predict(part) for one, part in zip(searches, joined, strict=True)], axis=1))
        return np.concatenate(means).clip(*self.limits)


def fit_population(
    table: Observed,
    features: Array,
    held_out: Sequence[Array],
    without: Sequence[str],
    effort: float,
    seed: int,
    device: str,
    n_jobs: int | None,
    curves: list[Curve],
) -> tuple[Population, Array]:
    """With each row's held-out means, (members, rows, arms). The outcome must be standardised."""
    screens, tables = [], []
    for rows in held_out:
        training = np.delete(np.arange(len(table)), rows)
        screens.append(Screen.of(table[training]))
        tables.append(
            Observed(screens[-1].joined(features[training], table.x[training]), table.t[training], table.y[training])
        )
    low, high = table.y.min(), table.y.max()
    nobody = Population(screens, [], [], (3 * low - 2 * high, 3 * high - 2 * low))

    def unseen(population: Population) -> Array:
        means = [
            population.predict(features[rows[part]], table.x[rows[part]], slice(fold, fold + 1))[:, 0]
            for fold, rows in enumerate(held_out)
            for part in blocks(len(rows), 16)
        ]
        return np.concatenate(means, axis=1)[:, np.argsort(np.concatenate(held_out))]

    designs = [design for name, group in NETWORKS.items() if name not in without for design in group]
    steps = max(10, round(600 * effort * np.clip(len(table) / 2000, 1, 25) ** 0.5))
    stacks, most = _train(designs, tables, steps, seed, device, n_jobs, curves), round(100 * effort**0.5)
    pursuits = []
    if "pursuit" not in without:
        pursuits = spread(partial(Pursuit.fit, most_terms=most), tables, "Searching", workers=cores(n_jobs))
    population = replace(nobody, stacks=stacks, pursuits=pursuits)
    means = [unseen(population)] if stacks or pursuits else []
    if "products" not in without and not (pursuits and _pursuit_share(means[0], table) < _WORTH_PRODUCTS):
        products = spread(partial(Products.fit, most_weights=most), tables, "Refining", workers=cores(n_jobs))
        population = replace(population, products=products)
        means.append(unseen(replace(nobody, products=products)))
    if not means:
        raise Diverged("Every member diverged or was left out.")
    return population, np.concatenate(means)


def _pursuit_share(means: Array, table: Observed) -> float:
    return float(member_weights(means, table.t, table.y)[-len(THRESHOLDS) :].sum())


def _train(
    designs: list[Design],
    tables: list[Observed],
    steps: int,
    seed: int,
    device: str,
    n_jobs: int | None,
    curves: list[Curve],
) -> list[tuple[MeanNetwork, Weights]]:
    """A network that diverges in any fold is left out of all."""
    pairs = [(design, part) for design in designs for part in tables]
    members = [design.member(part, steps, seed + index, device) for index, (design, part) in enumerate(pairs)]
    trained = train(members, [curves] * len(members), n_jobs)
    by_shape: dict[tuple[int, int], list[list[Any]]] = {}
    for index, design in enumerate(designs):
        fits = trained[index * len(tables) :][: len(tables)]
        if not any(isinstance(fit, Diverged) for fit in fits):
            by_shape.setdefault((design.width, design.hidden), []).append(fits)
    return [
        (
            MeanNetwork(0, tables[0].x.shape[1], *shape, whole=True),
            {name: np.array([[fit[name] for fit in fits] for fits in group]) for name in group[0][0]},
        )
        for shape, group in by_shape.items()
    ]
