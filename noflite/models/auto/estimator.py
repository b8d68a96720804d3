"""The AutoNoflite estimator, which only composes its parts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from noflite.arrays import Array, Matrix
from noflite.data.outliers import is_wild
from noflite.data.splitting import split
from noflite.distributions import Distribution
from noflite.estimator import Estimator
from noflite.models.auto.effects.stage import EffectStage
from noflite.models.auto.ensemble import ROWS_AT_ONCE, fit_ensemble
from noflite.models.auto.epistemic import EpistemicVariance
from noflite.models.auto.first_stage import FirstStage
from noflite.models.auto.learners import LEARNERS
from noflite.models.auto.learners.base import Options
from noflite.models.auto.means import Means
from noflite.models.auto.noise import fit_noise
from noflite.models.auto.out_of_fold import OutOfFold, means_of, stack_out_of_fold
from noflite.models.auto.stacking import Stacking, balance_arms
from noflite.models.auto.support import fit_likelihood
from noflite.models.auto.weighting import own_arm
from noflite.observed import Observed
from noflite.rules import N_JOBS, RATE, Rule
from noflite.training.trainer import resolve_device

_LEAST_ROWS_AN_ARM = 10
_FOLDS = 5


def ingredients() -> list[str]:
    """List the names that ``without`` takes: those of the base learners, and then of the later stages' options."""
    learners = [name for learner in LEARNERS for name in learner.ingredients()]
    return [*learners, "effect_stage", "flows", "uneven_noise", "widening"]


class AutoNoflite(Estimator):
    """The distribution of each row's treatment effect, with nothing to tune.

    It takes continuous, positive, bounded, binary, ordinal, count and often-zero outcomes, and its distributions stay
    on the outcome's support. It is fitted in five stages:

    1. The propensity, and then an ensemble of networks and regressions for each arm's mean, are cross-fitted.
    2. Stacking weights the ensemble's members by their out-of-fold errors.
    3. The effect stage estimates the mean effect again from both residuals. That is doubly robust, is a constant
       unless the data show more, and gives `effect_interval`.
    4. The epistemic variance widens an arm where the members disagree or that arm has few rows.
    5. A small normalizing flow learns the distribution of the out-of-fold residuals.

    Rows with a wild outcome, such as a code for missing, are named in a warning and left out of the fit.

    Parameters
    ----------
    effort : float, default=1.0
        Scales the networks' training steps and the searches' size, and so the time.
    without : sequence of str, default=()
        Ingredients to leave out, for ablations: the networks "index", "narrow" and "wide"; "pursuit", which is MARS;
        "products", which is the Π method; "ridge"; "per_arm", the regressions of each arm alone; "effect_stage",
        without which the effect is the difference of the ensemble's means; "flows", without which the noise is normal;
        "uneven_noise", without which it is the same for every row; and "widening", the epistemic variance of each
        arm's mean.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where the networks train. "auto" is the CPU.
    n_jobs : int, optional
        The most processes to fit with. None and -1 mean one for each core. The results don't depend on it.
    random_state : int, optional
        Seeds the folds, the training and the draws.

    Attributes
    ----------
    learner_weights_ : dict of str to float
        Each base learner's stacking weight, by name. They sum to 1. A row's mean is a trimmed one: it leaves out the
        highest and the lowest fifth of the weight.
    n_features_in_ : int
        The number of columns that it was fitted to.
    feature_names_in_ : ndarray of str
        Their names, if they had any.
    curves_ : list of LossCurve
        The losses of the ensemble's networks, as they trained. They aren't saved.

    See Also
    --------
    noflite.assess : Checks on held-out rows, and the average effect with its confidence interval.
    noflite.INFs : The distribution of each outcome over a whole population.

    Notes
    -----
    It assumes unconfoundedness and overlap, and needs at least 10 rows in each arm. Nobody is seen under both arms, so
    the spread of an effect also assumes that a row's two outcomes are independent, unless ``rho`` couples them.

    To see who benefits, start with `summary`. It gives each row's mean effect with its quantiles, bounds on the
    probability of benefit that hold under any coupling, a recommendation, and whether the row is outside the overlap. A
    higher outcome counts as better. For a yes/no outcome, go by the mean effect: most rows' own effect is exactly 0, so
    the probability of a positive one is small even where the treatment helps.

    Examples
    --------
    >>> import numpy as np
    >>> from noflite import AutoNoflite
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 3))
    >>> t = rng.random(500) < 0.5
    >>> y = X[:, 0] + t * (1 + X[:, 1]) + 0.5 * rng.normal(size=500)
    >>> model = AutoNoflite(effort=0.2, random_state=0).fit(X, y, treatment=t)
    >>> new = [[0, 1, 0], [0, -2, 0]]
    >>> model.effect(new).round()  # each row's mean effect
    array([ 2., -1.])
    >>> low, high = model.effect_interval(new)  # how well that mean is known
    >>> effect = model.effect_distribution(new)  # and the effect's whole distribution
    >>> low, high = effect.interval(0.9)
    >>> effect.prob_positive() > 0.9
    array([ True, False])
    """

    rules: ClassVar[dict[str, Rule]] = {
        "effort": RATE,
        "without": (
            f"a list of some of {', '.join(ingredients())}",
            lambda value: isinstance(value, list | tuple) and set(value) <= set(ingredients()),
        ),
        "n_jobs": N_JOBS,
    }
    honours = frozenset({"sample_weight", "groups", "propensity"})
    cross_fits = True
    single_threaded = True

    def __init__(
        self,
        *,
        effort: float = 1.0,
        without: Sequence[str] = (),
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.effort = effort
        self.without = without
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def learner_weights_(self) -> dict[str, float]:
        """Each base learner's stacking weight, by name. One that was left out or skipped is absent."""
        check_is_fitted(self)
        return self.stacking_.weights_by_name(self.ensemble_.member_names)

    def _fit(self, table: Observed) -> None:
        table.require_arms(_LEAST_ROWS_AN_ARM, "cross-validation")
        assert self.assignment_ is not None
        self.features_ = self.assignment_.overlap.features
        self.propensity_ = self.assignment_.overlap.propensity

        # Rows with a wild outcome are left out. The folds are dealt first, so that the other rows keep theirs.
        order = np.random.default_rng(self.seed_).permutation(len(table))
        is_usual = ~is_wild(table.y[order])
        folds = split(table.t[order], _FOLDS, cluster=table[order].cluster).among(is_usual)
        fitted, wild_x = order[is_usual], table.x[order[~is_usual]]
        table, propensity = table[fitted], self.assignment_.estimated_propensity[fitted]

        options = Options(len(table), self.effort, self.without, self.seed_, resolve_device(self.device), self.n_jobs)
        self.curves_ = options.curves
        shift = float(np.average(table.y, weights=table.weight))
        scale = float(np.sqrt(np.average((table.y - shift) ** 2, weights=table.weight)))
        # Rounded, so that the outcome's units can't break the searches' ties through their last digits.
        standardised = replace(table, y=((table.y - shift) / scale).astype(np.float32).astype(float))
        features = self.features_.winsorised(table.x)

        has_effect_stage = "effect_stage" not in self.without
        inputs = _with_propensity(features, propensity) if has_effect_stage else features
        self.ensemble_, out_of_fold = fit_ensemble(LEARNERS, standardised, inputs, folds, options)
        balanced = balance_arms(standardised, propensity)
        self.stacking_ = Stacking.fit(out_of_fold, balanced)
        first = FirstStage(features, propensity, *self.stacking_.predict(out_of_fold[:, np.newaxis]))

        self.effect_stage_, effect = None, None
        if has_effect_stage:
            self.effect_stage_, effect = EffectStage.fit(standardised, first, self.seed_)
        self.epistemic_ = None
        if "widening" not in self.without:
            self.epistemic_ = EpistemicVariance.fit(features, table, standardised.y - own_arm(first.arms, table))
        means = means_of(first, effect, self.epistemic_)
        self.likelihood_ = fit_likelihood(table, means, shift, scale)
        residual_bounds = self.likelihood_.bounds(table, means)
        self.noise_, noise_parameters = fit_noise(np.hstack([features, means.arms]), table, residual_bounds, options)

        first = FirstStage(features, propensity, *stack_out_of_fold(out_of_fold, balanced, folds))
        if wild_x.shape[0]:  # no stage saw these rows, so they are predicted as new ones are
            first = FirstStage.joined([first, self._first_stage(wild_x)])
            noise_parameters = np.concatenate([noise_parameters, self._noise_parameters_and_means(wild_x)[0]])
        self.held_out_ = OutOfFold(
            table=standardised,
            first=first,
            noise_parameters=noise_parameters,
            positions=np.argsort(np.r_[fitted, order[~is_usual]]),
            folds=folds,
            effect_stage=self.effect_stage_,
            epistemic=self.epistemic_,
            noise=self.noise_,
            likelihood=self.likelihood_,
            seed=self.seed_,
        )

    def _outcomes(self, x: Matrix) -> tuple[Distribution, Distribution]:
        parameters, means = self._noise_parameters_and_means(x)
        return self.likelihood_.outcomes(self.noise_.distributions(parameters), means)

    def _effect(self, x: Matrix, rho: float | None) -> Distribution:
        parameters, means = self._noise_parameters_and_means(x)
        return self.likelihood_.effect(self.noise_.distributions(parameters), means, rho or 0.0)

    def _mean_effect(self, x: Matrix) -> Array:
        return self.likelihood_.mean_effect(self._means(self._first_stage(x)))

    def _effect_interval(self, x: Matrix, level: float) -> tuple[Array, Array] | None:
        if self.epistemic_ is None and self.effect_stage_ is None:
            return None
        return self.likelihood_.effect_interval(self._means(self._first_stage(x)), level)

    def _noise_parameters_and_means(self, x: Matrix) -> tuple[Array, Means]:
        first = self._first_stage(x)
        means = self._means(first)
        return self.noise_.parameters(np.hstack([first.features, means.arms])), means

    def _means(self, first: FirstStage) -> Means:
        effect = None if self.effect_stage_ is None else self.effect_stage_.predict(first)
        return means_of(first, effect, self.epistemic_)

    def _first_stage(self, x: Matrix) -> FirstStage:
        parts = []
        for start in range(0, x.shape[0], ROWS_AT_ONCE):
            rows = x[start : start + ROWS_AT_ONCE]
            features = self.features_(rows)
            propensity = self.propensity_(features, rows)
            inputs = features if self.effect_stage_ is None else _with_propensity(features, propensity)
            parts.append(
                FirstStage(features, propensity, *self.stacking_.predict(self.ensemble_.predict(inputs, rows)))
            )
        return FirstStage.joined(parts)


def _with_propensity(features: Array, propensity: Array) -> Array:
    """Add the propensity as a feature, so that a learner needn't use the arm in its place (Hahn et al., 2020)."""
    return np.column_stack([features, 4 * (propensity - 0.5)])
