"""Every member of the population, fitted to every fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.errors import Diverged
from noflite.models.auto.features import Screen
from noflite.models.auto.networks import Design, MeanNetwork
from noflite.models.auto.pursuit import Pursuit
from noflite.observed import Observed
from noflite.parallel import cores, spread
from noflite.training.inference import evaluate
from noflite.training.stack import Weights
from noflite.training.trainer import train

NETWORKS: dict[str, tuple[Design, ...]] = {
    "index": (Design(1, 4, sparsity=2, knee=0.01, l1=3), Design(1, 4, sparsity=1, knee=0.03, l1=1)),
    "narrow": (Design(4, 12, sparsity=3, knee=0.03, l1=1), Design(4, 12, sparsity=1, knee=0.1, l1=3, l2=10)),
    "wide": (
        Design(16, 16, sparsity=4, knee=0.05, l1=1.5),
        Design(16, 16, sparsity=8, knee=0.1, l1=0.5, l2=2),
        Design(16, 16, sparsity=2, knee=0.05, l1=4),
    ),
    "balancing": (Design(16, 16, sparsity=4, knee=0.05, l1=1.5, balance=100),),
}


@dataclass(frozen=True)
class Fold:
    """The members as fitted to one fold's training rows."""

    screen: Screen
    networks: list[tuple[MeanNetwork, Weights]]
    pursuit: Pursuit | None
    limits: tuple[float, float]

    def predict(self, features: Array, x: Matrix) -> Array:
        """(members, rows, arms), within the training outcomes' range widened by twice itself."""
        joined = self.screen.joined(features, x)
        means = [evaluate(network.means, weights, joined)[:, 0] for network, weights in self.networks]
        return np.clip([*means, *(self.pursuit.predict(joined) if self.pursuit else ())], *self.limits)


def fit_folds(
    table: Observed,
    features: Array,
    held_out: Sequence[Array],
    without: Sequence[str],
    effort: float,
    seed: int,
    device: str,
) -> list[Fold]:
    """The outcome must be standardised. A network that diverges in any fold is left out of all."""
    screens, tables = [], []
    for rows in held_out:
        training = np.delete(np.arange(len(table)), rows)
        screens.append(Screen.of(table[training]))
        tables.append(
            Observed(screens[-1].joined(features[training], table.x[training]), table.t[training], table.y[training])
        )

    designs = [design for name, group in NETWORKS.items() if name not in without for design in group]
    steps = max(10, round(600 * effort * np.clip(len(table) / 2000, 1, 25) ** 0.5))
    pairs = [(design, part) for design in designs for part in tables]
    members = [design.member(part, steps, seed + index, device) for index, (design, part) in enumerate(pairs)]
    trained = list(zip(members, train(members), strict=True))
    by_design = [trained[start : start + len(tables)] for start in range(0, len(trained), len(tables))]
    by_design = [fits for fits in by_design if not any(isinstance(weights, Diverged) for _, weights in fits)]

    pursuits: Sequence[Pursuit | None] = [None] * len(tables)
    if "pursuit" not in without:
        pursuits = spread(
            partial(Pursuit.fit, most_terms=round(100 * effort**0.5)), tables, "Searching", workers=cores()
        )
    elif not by_design:
        raise Diverged("Every member diverged or was left out.")
    low, high = table.y.min(), table.y.max()
    limits = (3 * low - 2 * high, 3 * high - 2 * low)
    return [
        Fold(screen, [(fits[index][0].learner, fits[index][1]) for fits in by_design], pursuit, limits)  # type: ignore[misc]
        for index, (screen, pursuit) in enumerate(zip(screens, pursuits, strict=True))
    ]
