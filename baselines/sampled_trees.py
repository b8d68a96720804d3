"""What BART and BCF share: a posterior that is known through the draws of stochtree's sampler."""

from abc import abstractmethod
from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.distributions.posterior import NormalPosterior
from noflite.errors import InputError

from .posterior import PosteriorEstimator

_ROWS_AT_ONCE = 2048


class SampledTrees(PosteriorEstimator):
    """A sum of trees plus normal noise, whose posterior is sampled by MCMC.

    The posterior of each row's two mean outcomes is summarised by the mean and covariance of its draws. The interval
    for its mean effect lies between two quantiles of that effect's draws.

    Notes
    -----
    A subclass writes ``_infer``, ``_mean_draws`` and ``_noise``.
    """

    @abstractmethod
    def _mean_draws(self, x: Array) -> Array:
        """Give the draws of each row's standardised mean outcomes, of shape (rows, 2, draws), with control first."""

    @abstractmethod
    def _noise(self) -> Array:
        """Give the posterior mean of the variance of each arm's standardised noise, of shape (2,)."""

    def check_settings(self) -> None:
        """Raise an `InputError` if a setting breaks its rule, or if stochtree isn't installed."""
        super().check_settings()
        if find_spec("stochtree") is None:
            raise InputError(
                f'{type(self).__name__} needs stochtree: run `make setup`, or install noflite with the extra "[bart]".'
            )

    def _posterior(self, x: Array) -> NormalPosterior:
        means = []
        covariances = []
        for draws in self._blocks_of_draws(x):
            mean = draws.mean(axis=2)
            centred = draws - mean[..., None]
            means.append(mean)
            covariances.append(centred @ centred.mT / draws.shape[2])
        return NormalPosterior(np.concatenate(means), np.concatenate(covariances), self._noise())

    def _effect_interval(self, x: Matrix, level: float) -> tuple[Array, Array]:
        levels = [(1 - level) / 2, (1 + level) / 2]
        blocks = self._blocks_of_draws(self._prepared(x))
        ends = [np.quantile(draws[:, 1] - draws[:, 0], levels, axis=1) for draws in blocks]
        low, high = self.scaling_.y_scale * np.hstack(ends)
        return low, high

    def _blocks_of_draws(self, x: Array) -> Iterator[Array]:
        for start in range(0, len(x), _ROWS_AT_ONCE):
            yield self._mean_draws(x[start : start + _ROWS_AT_ONCE])
