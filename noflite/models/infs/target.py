"""The second stage of INFs: one unconditional flow an arm, fitted to the one-step estimate by cross-entropy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from noflite.arrays import Array
from noflite.distributions import SplineDistribution
from noflite.models.infs.correction import Histogram
from noflite.models.infs.heads import SplineHead
from noflite.models.noflite.flows import Spline
from noflite.training.layers import Tensors, Weight
from noflite.training.network import Network, Update
from noflite.training.optimizers import Optimizer
from noflite.training.stack import Weights


@dataclass(frozen=True)
class TargetFlows(Network):
    """The paper's loss is linear in the rows, so its mean over them all is taken once, and every step is exact."""

    head: SplineHead

    def layout(self) -> dict[str, Weight]:
        start = Spline(self.head.bins).start()[:, None]
        return {"flow.spline": Weight((2, len(start), 1), centre=start), "flow.free": Weight((2, self.head.free, 1))}

    def stages(self) -> list[list[Update]]:
        return [[Update(self.loss, {"flow": Optimizer(anneal=True)}, {})]]

    @staticmethod
    def settings(arms: Sequence[Histogram], shift: float, scale: float) -> dict[str, Array]:
        edges = (np.array([cells.edges for cells in arms]) - shift) / scale
        box = np.array([edges.max() + edges.min(), np.ptp(edges)]) / 2
        return {"edges": edges[:, None], "masses": np.array([[cells.proper().masses] for cells in arms]), "box": box}

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Minus the masses times Jensen's bound on each cell's log-probability, so it is never below 0.

        The total variation of the spline's log slope is added, or a single heavily weighted row would get a spike.
        """
        scores = self.head.score(batch["edges"], weights["flow.spline"], weights["flow.free"], batch["box"])[0]
        low, high = scores[..., :-1], scores[..., 1:]
        log_mass = ((high - low).abs() + 1e-6).log() - (low * low + low * high + high * high) / 6
        widths, heights, slopes = (part.log() for part in Spline(self.head.bins).bins(weights["flow.spline"]))
        roughness = (slopes[:, :, :-1] - heights + widths).abs() + (slopes[:, :, 1:] - heights + widths).abs()
        fit = batch["masses"] * (0.5 * math.log(2 * math.pi) - log_mass)
        return fit.sum((1, 2, 3)) + batch["smoothing"] * roughness.sum((1, 2, 3))

    def distributions(self, weights: Weights, box: Array) -> SplineDistribution:
        """One row an arm."""
        return self.head.distribution(np.hstack([weights["flow.spline"], weights["flow.free"]])[..., 0], box)
