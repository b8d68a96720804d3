"""BART for causal inference: Hill (2011), fitted by stochtree."""

from importlib.util import find_spec
from typing import ClassVar

import numpy as np

from noflite.arrays import Array
from noflite.data.observed import Observed
from noflite.distributions.posterior import NormalPosterior
from noflite.errors import InputError
from noflite.rules import COUNT, SIZE, SWITCH, Rule

from .posterior import PosteriorEstimator

_ROWS_AT_ONCE = 2048


class BART(PosteriorEstimator):
    """A forest for each arm, or one over (x, t). The posterior is summarised by its draws' mean and covariance."""

    rules: ClassVar[dict[str, Rule]] = PosteriorEstimator.rules | {
        "per_arm": SWITCH,
        "trees": SIZE,
        "draws": SIZE,
        "burn_in": COUNT,
    }

    def __init__(
        self,
        *,
        per_arm: bool = True,
        trees: int = 200,
        draws: int = 500,
        burn_in: int = 0,
        components: int | None = None,
        standardize: bool = True,
        random_state: int | None = None,
    ) -> None:
        self.per_arm = per_arm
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

        parts = (table[~table.t], table[table.t]) if self.per_arm else (table,)
        self.forests_ = [BARTModel() for _ in parts]
        for index, (forest, part) in enumerate(zip(self.forests_, parts, strict=True)):
            forest.sample(
                part.x if self.per_arm else np.column_stack([part.x, part.t]),
                part.y,
                num_burnin=self.burn_in,
                num_mcmc=self.draws,
                general_params={"random_seed": self.seed_ ^ index},
                mean_forest_params={"num_trees": self.trees},
            )

    def _posterior(self, x: Array) -> NormalPosterior:
        forests, means, covariances = (self.forests_[0], self.forests_[-1]), [], []
        per_arm = len(self.forests_) == 2  # as it was fitted, whatever the setting is now
        for start in range(0, len(x), _ROWS_AT_ONCE):
            rows = x[start : start + _ROWS_AT_ONCE]
            inputs = (rows if per_arm else np.column_stack([rows, np.full(len(rows), arm)]) for arm in (0.0, 1.0))
            draws = np.stack([f.predict(part, terms="y_hat") for f, part in zip(forests, inputs, strict=True)], axis=1)
            means.append(draws.mean(axis=2))
            centred = draws - means[-1][..., None]
            covariances.append(centred @ centred.mT / draws.shape[2])
        noise = np.array([forest.global_var_samples.mean() for forest in forests])
        return NormalPosterior(np.concatenate(means), np.concatenate(covariances), noise)
