"""The Bayesian causal forest (BCF) of Hahn, Murray and Carvalho (2020), fitted by stochtree."""

import warnings
from typing import ClassVar

import numpy as np

from noflite.arrays import Array
from noflite.observed import Observed
from noflite.rules import COUNT, SIZE, Rule

from .sampled_trees import SampledTrees


class BCF(SampledTrees):
    """The Bayesian causal forest: y = mu(x, e(x)) + t tau(x) + normal noise, where mu and tau are sums of trees.

    The prior shrinks tau towards a constant. The propensity e is stochtree's own, from a BART fit to the treatment.
    This needs the package stochtree, whose defaults apply to all that isn't listed here. A fit uses one thread.

    Parameters
    ----------
    warm_starts : int, default=10
        The number of grow-from-root sweeps that come before the MCMC. Their draws aren't kept.
    draws : int, default=300
        The number of MCMC draws that are kept.
    prognostic_trees : int, default=250
        The number of trees in mu.
    effect_trees : int, default=100
        The number of trees in tau.
    components : int, optional
        If there are more covariates than this, they are replaced by this many principal components.
    standardize : bool, default=True
        Whether to standardise the covariates. The outcome always is.
    random_state : int, optional
        The seed of the sampler.

    Attributes
    ----------
    forests_ : stochtree.BCFModel

    References
    ----------
    Hahn, Murray and Carvalho (2020). Bayesian Regression Tree Models for Causal Inference: Regularization,
    Confounding, and Heterogeneous Effects. Bayesian Analysis.
    """

    rules: ClassVar[dict[str, Rule]] = SampledTrees.rules | {
        "warm_starts": COUNT,
        "draws": SIZE,
        "prognostic_trees": SIZE,
        "effect_trees": SIZE,
    }
    single_threaded = True

    def __init__(
        self,
        *,
        warm_starts: int = 10,
        draws: int = 300,
        prognostic_trees: int = 250,
        effect_trees: int = 100,
        components: int | None = None,
        standardize: bool = True,
        random_state: int | None = None,
    ) -> None:
        self.warm_starts = warm_starts
        self.draws = draws
        self.prognostic_trees = prognostic_trees
        self.effect_trees = effect_trees
        self.components = components
        self.standardize = standardize
        self.random_state = random_state

    def _infer(self, table: Observed) -> None:
        from stochtree import BCFModel

        self.forests_ = BCFModel()
        with warnings.catch_warnings():
            # It warns of every covariate that has many ties, as nearly every real table's do.
            warnings.filterwarnings("ignore", message=".*grow-from-root", category=UserWarning)
            self.forests_.sample(
                table.x,
                table.t.astype(float),
                table.y,
                num_gfr=self.warm_starts,
                num_mcmc=self.draws,
                general_params={"random_seed": self.seed_, "num_threads": 1},
                prognostic_forest_params={"num_trees": self.prognostic_trees},
                treatment_effect_forest_params={"num_trees": self.effect_trees},
            )

    def _mean_draws(self, x: Array) -> Array:
        terms = self.forests_.predict(x, np.zeros(len(x)), terms=["prognostic_function", "cate"])
        control = terms["prognostic_function"].reshape(len(x), -1)  # stochtree drops an axis of length 1
        effect = terms["cate"].reshape(len(x), -1)
        return np.stack([control, control + effect], axis=1)

    def _noise(self) -> Array:
        return np.full(2, self.forests_.global_var_samples.mean())
