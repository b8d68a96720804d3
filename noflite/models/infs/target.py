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
from noflite.training.network import Network, Stage, Update
from noflite.training.optimizers import Optimizer
from noflite.training.stack import Weights

_LEAST_SCORE_GAP = 1e-6  # two edges may coincide
_CUSP_WEIGHT = 0.5


@dataclass(frozen=True)
class TargetFlows(Network):
    """A spline flow for each arm's population, fitted to that arm's histogram of the one-step estimate.

    The paper's loss is linear in the rows. So its mean over all of them is taken once, as the histogram, and every step
    has the exact gradient.

    Attributes
    ----------
    batch_size : int
        The number of edges in a histogram, which take the place of a batch's rows.
    head : SplineHead
        The family of the flows. Their raw parameters are the weights themselves.
    """

    head: SplineHead

    def layout(self) -> dict[str, Weight]:
        """Describe each arm's spline, which starts as the identity, and its latent's mean and log scale."""
        start = Spline(self.head.bins).start()[:, None]
        return {"flow.spline": Weight((2, len(start), 1), centre=start), "flow.free": Weight((2, self.head.free, 1))}

    def stages(self) -> list[Stage]:
        """Train on `loss` by Adam, with nothing drawn at random."""
        return [[Update(self.loss, {"flow": Optimizer(anneal=True)}, draws={})]]

    @staticmethod
    def settings(arms: Sequence[Histogram], shift: float, scale: float) -> dict[str, Array]:
        """Turn the one-step estimate into settings for `loss`.

        Parameters
        ----------
        arms : sequence of Histogram
            The control arm's and the treated arm's.
        shift, scale : float
            The mean and SD that standardise the outcome.

        Returns
        -------
        dict
            The standardised "edges", of shape (2, 1, edges); the "masses", of shape (2, 1, edges - 1), none of which is
            negative; and the "box", which is the centre and half the width of the edges' range.
        """
        edges = (np.array([histogram.edges for histogram in arms]) - shift) / scale
        masses = np.array([histogram.proper().masses for histogram in arms])
        box = np.array([edges.max() + edges.min(), np.ptp(edges)]) / 2
        return {"edges": edges[:, None], "masses": masses[:, None], "box": box}

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Compute the cross-entropy -Σ_k mass_k log P(cell k) of both arms, plus "smoothing" times their roughness.

        The setting "smoothing" has one value for each arm.

        For a cell whose edges have the normal scores a and b, log P is replaced by Jensen's lower bound on it,
        log(b - a) - (a² + ab + b²) / 6 - log(2π) / 2. So the loss is never below 0.
        """
        scores, _ = self.head.score(batch["edges"], weights["flow.spline"], weights["flow.free"], batch["box"])
        low = scores[..., :-1]
        high = scores[..., 1:]
        log_bound = ((high - low).abs() + _LEAST_SCORE_GAP).log() - (low * low + low * high + high * high) / 6
        roughness = self._roughness(weights["flow.spline"])
        cross_entropy = batch["masses"] * (0.5 * math.log(2 * math.pi) - log_bound)
        return cross_entropy.sum((1, 2, 3)) + (batch["smoothing"] * roughness).sum(1)

    def distributions(self, weights: Weights, box: Array) -> SplineDistribution:
        """Build the standardised outcome's distributions, one row an arm, from trained weights and their "box"."""
        raw = np.hstack([weights["flow.spline"], weights["flow.free"]])[..., 0]
        return self.head.distribution(raw, box)

    def _roughness(self, raw: Tensor) -> Tensor:
        """Measure each arm's roughness, of shape (members, 2), which is free of the outcome's units.

        One term is how much the log slope varies in each bin, from its left end to its secant and on to its right end.
        It removes spikes and ripples. The other is how sharply the log slope turns at each knot, where the density
        would have a cusp. Both grow only logarithmically, so a sharp feature that many rows show is kept.
        """
        widths, heights, slopes = Spline(self.head.bins).bins(raw)
        left = slopes[:, :, :-1] * widths / heights
        right = slopes[:, :, 1:] * widths / heights
        variation = left.log().abs() + right.log().abs()
        # These are the derivatives of a rational-quadratic bin's log slope, at its two ends.
        at_left = 2 * (1 / left + 1 - left - right) / widths
        at_right = -2 * (1 / right + 1 - left - right) / widths
        turns = (at_left[:, :, 1:] - at_right[:, :, :-1]) * (widths[:, :, 1:] * widths[:, :, :-1]).sqrt()
        return variation.sum((2, 3)) + _CUSP_WEIGHT * turns.square().log1p().sum((2, 3))
