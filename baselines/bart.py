"""BART for causal inference: Hill (2011), fitted by stochtree."""

from importlib.util import find_spec
from typing import ClassVar

import numpy as np

from noflite.arrays import Array
from noflite.distributions.posterior import NormalPosterior
from noflite.errors import InputError
from noflite.estimator import COUNT, SIZE, Rule
from noflite.observed import Observed

from .posterior import PosteriorEstimator

_ROWS_AT_ONCE = 2048


class BART(PosteriorEstimator):
    """One forest over (x, t). The posterior of the two means is summarised by its draws' mean and covariance."""

    rules: ClassVar[dict[str, Rule]] = PosteriorEstimator.rules | {"trees": SIZE, "draws": SIZE, "burn_in": COUNT}

    def __init__(
        self,
        *,
        trees: int = 200,
        draws: int = 500,
        burn_in: int = 0,
        components: int | None = None,
        standardize: bool = True,
        random_state: int | None = None,
    ) -> None:
        self.trees = trees
        self.draws = draws
        self.burn_in = burn_in
        self.components = components
        self.standardize = standardize
        self.random_state = random_state

    def check_settings(self) -> None:
        super().check_settings()
        if find_spec("stochtree") is None:
            raise InputError('BART needs stochtree: run `make setup`, or install noflite with the extra "[bart]".')

    def _infer(self, table: Observed) -> None:
        from stochtree import BARTModel

        self.model_ = BARTModel()
        self.model_.sample(
            np.column_stack([table.x, table.t]),
            table.y,
            num_burnin=self.burn_in,
            num_mcmc=self.draws,
            general_params={"random_seed": self.seed_},
            mean_forest_params={"num_trees": self.trees},
        )

    def _posterior(self, x: Array) -> NormalPosterior:
        means, covariances = [], []
        for start in range(0, len(x), _ROWS_AT_ONCE):
            rows = x[start : start + _ROWS_AT_ONCE]
            both = np.column_stack([np.repeat(rows, 2, axis=0), np.tile([0.0, 1.0], len(rows))])
            draws = self.model_.predict(both, terms="y_hat").reshape(len(rows), 2, -1)
            means.append(draws.mean(axis=2))
            centred = draws - means[-1][..., None]
            covariances.append(centred @ centred.mT / draws.shape[2])
        noise = np.full(2, self.model_.global_var_samples.mean())
        return NormalPosterior(np.concatenate(means), np.concatenate(covariances), noise)
