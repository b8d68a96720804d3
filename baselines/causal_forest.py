"""The causal forest of Athey, Tibshirani and Wager (2019), fitted by EconML."""

import math
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtri

from noflite.arrays import Array, Matrix
from noflite.data.scaling import Scaling
from noflite.distributions import Normal
from noflite.errors import InputError
from noflite.estimator import Estimator
from noflite.nuisance.trimming import Trimming
from noflite.observed import Observed, dense
from noflite.rules import SIZE, Rule

_SMALLEST_ARM = 5
_TREES_IN_A_BAG = 2  # they share a half-sample, and the spread between such bags gives the standard errors
_LEAST_NUISANCE_TREES = 50
_EXTRA_COLUMNS = 20  # a split tries this many columns more than the square root of their number
_ROWS_AT_ONCE = 1024
_LEAST_SD = 1e-6  # an arm whose outcomes are all equal must still have a density

# grf splits any node of more than 5 rows, and its leaves may be smaller. EconML's limits hold in both halves.
_NUISANCE_NODES = {"min_samples_split": 6, "min_samples_leaf": 2}


class CausalForest(Estimator):
    """An honest forest that regresses y - m(x) on t - e(x) locally, where m is the mean outcome and e the propensity.

    m and e are the out-of-bag predictions of two honest regression forests, and e is clipped to the bounds of
    `Trimming`. The interval for a mean effect is normal, with its variance from the bootstrap of little bags. This
    needs the package EconML. A fit uses one thread.

    The method estimates only means. So that it has distributions at all, each arm is taken to be normal about
    m + (t - e) tau, with the root mean square of that arm's out-of-bag residuals as its SD.

    Parameters
    ----------
    trees : int, default=2000
        The number of trees for the effect, which must be even. m and e get a quarter as many, and at least 50.
    leaf_size : int, default=10
        The fewest rows in a leaf of those trees, in the half that splits and in the half that estimates.
    random_state : int, optional
        The seed of the forests.

    Attributes
    ----------
    effect_forest_ : econml.grf.CausalForest
    outcome_forest_, propensity_forest_ : econml.grf.RegressionForest
    trimming_ : Trimming
    scaling_ : Scaling
    scales_ : ndarray of shape (2,)
        The SD of the standardised outcome in the control arm and in the treated arm.

    Notes
    -----
    The numbers of trees, the half-samples, the honesty, the columns that a split tries and the least share of a node
    that a child gets are the defaults of ``causal_forest`` in R's grf. Three things differ. grf doesn't clip e. It asks
    for 5 rows of each arm in a leaf, for which `leaf_size` stands in. And it splits to make the effects differ most,
    where this uses EconML's default, the squared error.

    References
    ----------
    Athey, Tibshirani and Wager (2019). Generalized Random Forests. Annals of Statistics.
    """

    rules: ClassVar[dict[str, Rule]] = {
        "trees": ("an even number, at least 4", lambda value: SIZE[1](value) and value >= 4 and value % 2 == 0),
        "leaf_size": SIZE,
    }
    honours: ClassVar[frozenset[str]] = frozenset()  # its half-samples would divide clusters
    single_threaded = True

    def __init__(self, *, trees: int = 2000, leaf_size: int = 10, random_state: int | None = None) -> None:
        self.trees = trees
        self.leaf_size = leaf_size
        self.random_state = random_state

    def check_settings(self) -> None:
        """Raise an `InputError` if a setting breaks its rule, or if EconML isn't installed."""
        super().check_settings()
        if find_spec("econml") is None:
            raise InputError(
                'CausalForest needs EconML: run `make setup`, or install noflite with the extra "[econml]".'
            )

    def _fit(self, table: Observed) -> None:
        from econml import grf

        table.require_arms(_SMALLEST_ARM, "a causal forest")
        self.scaling_ = Scaling.of(table, x=True, y=True)  # the trees compare covariates in single precision
        self.trimming_ = Trimming(float(table.t.mean()))
        scaled = self.scaling_.table(table)
        x = dense(scaled.x)
        t = table.t.astype(float)

        nuisance = {"n_estimators": max(_LEAST_NUISANCE_TREES, self.trees // 4), "inference": False, **_NUISANCE_NODES}
        self.outcome_forest_ = grf.RegressionForest(**nuisance, **self._settings(x, stream=0)).fit(x, scaled.y)
        self.propensity_forest_ = grf.RegressionForest(**nuisance, **self._settings(x, stream=1)).fit(x, t)
        y_residuals = scaled.y - self.outcome_forest_.oob_predict(x)[:, 0]
        t_residuals = t - self.propensity_forest_.oob_predict(x)[:, 0].clip(*self.trimming_.bounds)

        self.effect_forest_ = grf.CausalForest(
            self.trees, min_samples_leaf=self.leaf_size, subforest_size=_TREES_IN_A_BAG, **self._settings(x, stream=2)
        ).fit(x, t_residuals, y_residuals)
        # In a tiny forest a row may be in every tree's sample, and so have no out-of-bag effect.
        errors = y_residuals - t_residuals * np.nan_to_num(self.effect_forest_.oob_predict(x)[:, 0])
        variances = [np.mean(errors[table.t == arm] ** 2) for arm in (0, 1)]
        self.scales_ = np.maximum(np.sqrt(variances), _LEAST_SD)

    def _settings(self, x: Array, stream: int) -> dict[str, Any]:
        """Give what the three forests share, with a seed for one of them."""
        columns = x.shape[1]
        return {
            "max_samples": len(x) // 2,
            "max_features": min(columns, math.ceil(math.sqrt(columns) + _EXTRA_COLUMNS)),
            "n_jobs": 1,
            "random_state": self.seed_ ^ stream,
        }

    def _outcomes(self, x: Matrix) -> tuple[Normal, Normal]:
        rows = dense(self.scaling_.covariates(x))
        mean = self.outcome_forest_.predict(rows)[:, 0]
        propensity = self.propensity_forest_.predict(rows)[:, 0].clip(*self.trimming_.bounds)
        effect = self.effect_forest_.predict(rows)[:, 0]
        control, treated = (
            Normal(mean + (arm - propensity) * effect, np.full(len(rows), self.scales_[arm])) for arm in (0, 1)
        )
        shift, scale = self.scaling_.y_shift, self.scaling_.y_scale
        return control.rescaled(shift, scale), treated.rescaled(shift, scale)

    def _effect_interval(self, x: Matrix, level: float) -> tuple[Array, Array]:
        rows = dense(self.scaling_.covariates(x))
        blocks = np.array_split(rows, math.ceil(len(rows) / _ROWS_AT_ONCE))  # EconML keeps every bag's moments
        effects, variances = zip(*map(self.effect_forest_.predict_and_var, blocks), strict=True)
        effect = np.concatenate(effects).ravel()
        standard_error = np.sqrt(np.maximum(np.concatenate(variances).ravel(), _LEAST_SD**2))
        reach = ndtri((1 + level) / 2) * standard_error
        return self.scaling_.y_scale * (effect - reach), self.scaling_.y_scale * (effect + reach)
