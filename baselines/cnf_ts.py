"""A truncated cosine series with one-step coefficients (Kennedy, Balakrishnan and Wasserman, 2023), over a CNF."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from noflite.arrays import Array
from noflite.distributions import SplineDistribution
from noflite.models.infs.correction import Histogram
from noflite.observed import Observed
from noflite.rules import SIZE, Rule

from .cnf import CNF
from .smoothing import TwoStage, proper


def series_density(histogram: Histogram, low: float, high: float, terms: int, points: Array) -> Array:
    """Project a measure onto a cosine series, and evaluate the resulting density.

    With u = (y - low) / (high - low) and b_j(u) = sqrt(2) cos(π j u), the density is
    (1 + Σ_j c_j b_j(u)) / (high - low), where c_j is the mean of b_j under the measure.

    Parameters
    ----------
    histogram : Histogram
        The measure.
    low, high : float
        The ends of the interval, outside which the density is 0.
    terms : int
        The number of cosines.
    points : ndarray of shape (points,)

    Returns
    -------
    ndarray of shape (points,)
        It may be negative in places.
    """

    def basis(values: Array) -> Array:
        u = ((values - low) / (high - low)).clip(0, 1)
        return np.sqrt(2) * np.cos(np.pi * np.outer(u, np.arange(1, terms + 1)))

    coefficients = histogram.masses @ basis(histogram.middles)
    density = (1 + basis(points) @ coefficients) / (high - low)
    return np.where((low <= points) & (points <= high), density, 0)


@dataclass(kw_only=True, eq=False, repr=False)
class CNFSeries(TwoStage, CNF):
    """Each arm's one-step estimate over a `CNF`, projected onto a truncated cosine series. It is for populations only.

    The series spans the range of the training outcomes. `series_density` gives its formula. The defaults of
    `noise_r`, `noise_y` and `lr` differ from `CNF`'s, but ``model=cnf_ts`` sets them to the same values.

    Parameters
    ----------
    terms : int, default=10
        The number of cosines.
    bins : int, default=20
        The number of bins in the flow's spline.
    hidden : int, default=10
        The width of the representation and of the hidden layers.
    noise_r : float, default=0.01
        The SD of the training noise on the representation.
    noise_y : float, default=0.01
        The SD of the training noise on the standardised outcome.
    optimizer : {"adam", "sgd"}, default="sgd"
        Adam's learning rate falls to 0 along a cosine. SGD has a momentum of 0.9.
    lr : float, default=0.005
        The learning rate.
    batch_size : int, default=64
        The number of rows in a batch, half from each arm.
    steps : int, default=5000
        The number of gradient steps.
    compile, device, n_jobs, random_state
        As for `Noflite`.

    References
    ----------
    Kennedy, Balakrishnan and Wasserman (2023). Semiparametric Counterfactual Density Estimation. Biometrika.
    """

    rules: ClassVar[dict[str, Rule]] = CNF.rules | {"terms": SIZE}

    terms: int = 10

    def _smooth(self, histogram: Histogram, arm: int, table: Observed) -> SplineDistribution:
        density = partial(series_density, histogram, table.y.min(), table.y.max(), self.terms)
        return proper(density, table.y, table.y)
