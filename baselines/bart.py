"""BART for causal inference: Hill (2011), fitted by stochtree."""

from typing import Any, ClassVar

import numpy as np

from noflite.arrays import Array
from noflite.observed import Observed
from noflite.rules import COUNT, SIZE, SWITCH, Rule

from .sampled_trees import SampledTrees


class BART(SampledTrees):
    """Bayesian additive regression trees: y is a sum of many small trees, plus normal noise.

    The posterior of each row's two mean outcomes is summarised by the mean and covariance of its MCMC draws. This needs
    the package stochtree, whose defaults apply to all that isn't listed here.

    Parameters
    ----------
    per_arm : bool, default=True
        Whether each arm has its own forest. Otherwise one forest reads the covariates and the treatment.
    trees : int, default=200
        The number of trees in a forest.
    draws : int, default=500
        The number of MCMC draws that are kept.
    burn_in : int, default=0
        The number of MCMC draws that are discarded first.
    components : int, optional
        If there are more covariates than this, they are replaced by this many principal components.
    standardize : bool, default=True
        Whether to standardise the covariates. The outcome always is.
    random_state : int, optional
        The seed of the sampler.

    Attributes
    ----------
    forests_ : list of stochtree.BARTModel
        The control arm's and the treated arm's, or one for both.

    References
    ----------
    Chipman, George and McCulloch (2010). BART: Bayesian Additive Regression Trees. Annals of Applied Statistics.

    Hill (2011). Bayesian Nonparametric Modeling for Causal Inference. Journal of Computational and Graphical
    Statistics.
    """

    rules: ClassVar[dict[str, Rule]] = SampledTrees.rules | {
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

    def _mean_draws(self, x: Array) -> Array:
        return np.stack([self._arm_draws(x, arm) for arm in (0, 1)], axis=1)

    def _noise(self) -> Array:
        return np.array([self._forest(arm).global_var_samples.mean() for arm in (0, 1)])

    @property
    def _was_fitted_per_arm(self) -> bool:
        """The setting may have changed since the fit."""
        return len(self.forests_) == 2

    def _forest(self, arm: int) -> Any:
        return self.forests_[arm] if self._was_fitted_per_arm else self.forests_[0]

    def _arm_draws(self, x: Array, arm: int) -> Array:
        """Give the posterior draws of each row's mean outcome in one arm, with shape (rows, draws)."""
        inputs = x if self._was_fitted_per_arm else np.column_stack([x, np.full(len(x), float(arm))])
        return self._forest(arm).predict(inputs, terms="y_hat")
