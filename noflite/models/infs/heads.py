"""Heads: families of distributions for a standardised outcome. A network's raw parameters pick one for each row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array
from noflite.distributions import Normal, NormalMixture, SplineDistribution
from noflite.models.noflite.flows import Spline
from noflite.models.noflite.priors import NormalPrior

_BOX_MARGIN = 1.0
_LEAST_REACH = 3.0  # a box holds at least this many SDs on each side of the mean, before its margin


def box_of(y: Array) -> Array:
    """Give the *box* of standardised outcomes: the centre and half the width of an interval that holds them amply."""
    low = min(y.min(), -_LEAST_REACH) - _BOX_MARGIN
    high = max(y.max(), _LEAST_REACH) + _BOX_MARGIN
    return np.array([high + low, high - low]) / 2


@dataclass(frozen=True)
class Head(ABC):
    """A family of distributions, as the last part of a `NuisanceNetwork`.

    A subclass writes `outputs`, `log_density` and `distribution`. The last two must describe the same distribution.

    Attributes
    ----------
    free : int
        The number of its raw parameters that are the same for every row, and so are weights themselves.
    """

    free: ClassVar[int] = 0

    @property
    def per_arm(self) -> bool:
        """Whether each arm has its own network. Otherwise one network reads the treatment."""
        return False

    @property
    def shifted(self) -> bool:
        """Whether the last output shifts the whole distribution. Each arm then adds a linear function of x to it."""
        return False

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The number of its raw parameters that the network gives for each row."""

    @abstractmethod
    def log_density(self, y: Tensor, outputs: Tensor, free: Tensor, box: Tensor) -> Tensor:
        """Compute the log density, for training.

        Parameters
        ----------
        y : Tensor of shape (members, arms, 1, batch)
            The standardised outcomes.
        outputs : Tensor of shape (members, arms, outputs, batch)
        free : Tensor of shape (members, copies, free, 1)
        box : Tensor of shape (members, 2)
            The centre and half the width of the outcomes' range, as `box_of` gives them.

        Returns
        -------
        Tensor of shape (members, arms, 1, batch)
        """

    @abstractmethod
    def distribution(self, raw: Array, box: Array) -> SplineDistribution | Normal | NormalMixture:
        """Build the distributions, for prediction.

        Parameters
        ----------
        raw : ndarray of shape (rows, outputs + free)
            Each row's outputs, and then the free parameters.
        box : ndarray of shape (2,)

        Returns
        -------
        Distribution
            One distribution a row.
        """


@dataclass(frozen=True)
class SplineHead(Head):
    """A spline flow over a normal prior: (g(y - shift) - mean) / scale is standard normal.

    Here g is a rational-quadratic `Spline` that is stretched over the box. The outputs are its raw parameters and then
    the shift, if there is one. The free parameters are the mean and the log scale.

    Attributes
    ----------
    bins : int
        The number of the spline's bins.
    shift : bool, default=False
        Whether there is a shift, and a network for each arm. A distribution can then move without changing its shape,
        and so follow a trend to where its arm has few rows.
    """

    bins: int
    shift: bool = False
    free: ClassVar[int] = 2

    @property
    def shifted(self) -> bool:
        """Whether the last output is a shift."""
        return self.shift

    @property
    def per_arm(self) -> bool:
        """Whether each arm has its own network, as it does with a shift."""
        return self.shift

    @property
    def outputs(self) -> int:
        """The number of the spline's raw parameters, and one more for a shift."""
        return self._spline_size + 1 if self.shift else self._spline_size

    @property
    def _spline_size(self) -> int:
        return 3 * self.bins - 1

    def score(self, y: Tensor, outputs: Tensor, free: Tensor, box: Tensor) -> tuple[Tensor, Tensor]:
        """Give the normal score (g(y - shift) - mean) / scale and the log of its slope, shaped as in `log_density`."""
        centre = box[:, 0].view(-1, 1, 1, 1)
        stretch = box[:, 1].view(-1, 1, 1, 1) / Spline.bound
        spline_raw = outputs
        if self.shift:
            spline_raw = outputs[:, :, :-1]
            y = y - outputs[:, :, -1:]
        latent, log_slope = Spline(self.bins)((y - centre) / stretch, spline_raw)
        mean, log_scale = free.chunk(2, dim=2)
        return (centre + stretch * latent - mean) * (-log_scale).exp(), log_slope - log_scale

    def log_density(self, y: Tensor, outputs: Tensor, free: Tensor, box: Tensor) -> Tensor:
        """Compute log φ(score) + log score'(y)."""
        score, log_slope = self.score(y, outputs, free, box)
        return NormalPrior().log_density(score) + log_slope

    def distribution(self, raw: Array, box: Array) -> SplineDistribution:
        """Build the distributions exactly, since a `SplineDistribution`'s normal score is just such a spline."""
        bins = Spline(self.bins).bins(torch.from_numpy(raw[:, : self._spline_size].T.astype(float)))
        widths, heights, slopes = (np.ascontiguousarray(part.numpy().T) for part in bins)
        values = _knots(widths, box)
        if self.shift:
            values = values + raw[:, self._spline_size, None]
        mean = raw[:, -2:-1]
        scale = np.exp(raw[:, -1:].astype(float))
        return SplineDistribution(values, (_knots(heights, box) - mean) / scale, slopes / scale)


def _knots(lengths: Array, box: Array) -> Array:
    """Lay each row's bins, of shape (rows, bins), end to end across the box."""
    centre, half_width = box
    from_left = np.pad(lengths.cumsum(axis=1), ((0, 0), (1, 0)))
    return centre + half_width * (from_left / Spline.bound - 1)
