"""The AutoNoflite estimator, which only composes its parts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from noflite.arrays import Array, Matrix
from noflite.data.features import Features
from noflite.data.splitting import split
from noflite.distributions import Distribution
from noflite.errors import Unsupported
from noflite.estimator import Estimator
from noflite.models.auto.ensemble import ROWS_AT_ONCE, fit_ensemble
from noflite.models.auto.epistemic import EpistemicVariance
from noflite.models.auto.learners import LEARNERS
from noflite.models.auto.learners.base import Options
from noflite.models.auto.likelihoods import NoiseDistribution
from noflite.models.auto.means import Means
from noflite.models.auto.noise import fit_noise
from noflite.models.auto.out_of_fold import OutOfFold, stack_out_of_fold
from noflite.models.auto.stacking import Stacking
from noflite.models.auto.support import fit_likelihood
from noflite.models.auto.weighting import own_arm
from noflite.observed import Observed
from noflite.rules import N_JOBS, RATE, Rule
from noflite.training.trainer import resolve_device

_LEAST_ROWS_AN_ARM = 10
_FOLDS = 5


def ingredients() -> list[str]:
    """List the names that ``without`` takes: those of the base learners, and then of the later stages' options."""
    return [*(name for learner in LEARNERS for name in learner.ingredients()), "flows", "uneven_noise", "widening"]


class AutoNoflite(Estimator):
    """The distribution of each row's treatment effect, with nothing to tune.

    It takes continuous, positive, bounded, binary, ordinal, count and often-zero outcomes, and its distributions stay
    on the outcome's support. It is fitted in four stages:

    1. An ensemble of networks and sparse regressions is cross-fitted in five folds, for each arm's mean.
    2. Stacking weights its members by their out-of-fold errors.
    3. The epistemic variance widens an arm where the members disagree or that arm has few rows.
    4. A small normalizing flow learns the distribution of the out-of-fold residuals.

    Parameters
    ----------
    effort : float, default=1.0
        Scales the networks' training steps and the searches' size, and so the time.
    without : sequence of str, default=()
        Ingredients to leave out, for ablations: the networks "index", "narrow" and "wide"; "pursuit", which is MARS;
        "products", which is the Π method; "flows", without which the noise is normal; "uneven_noise", without which
        it is the same for every row; and "widening", the epistemic variance.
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
    >>> effect = model.effect_distribution(new)  # and its whole distribution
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
        options = Options(len(table), self.effort, self.without, self.seed_, resolve_device(self.device), self.n_jobs)
        self.curves_ = options.curves
        order = np.random.default_rng(self.seed_).permutation(len(table))
        table = table[order]
        shift = float(np.average(table.y, weights=table.weight))
        scale = float(np.sqrt(np.average((table.y - shift) ** 2, weights=table.weight)))
        # Rounded, so that the outcome's units can't break the searches' ties through their last digits.
        y = ((table.y - shift) / scale).astype(np.float32).astype(float)
        standardised = replace(table, y=y)
        self.features_ = Features.fit(table.x, self.seed_)
        features = self.features_(table.x)

        folds = split(table.t, _FOLDS, cluster=table.cluster)
        self.ensemble_, out_of_fold = fit_ensemble(LEARNERS, standardised, features, folds, options)
        self.stacking_ = Stacking.fit(out_of_fold, standardised)

        # The noise is learned from the residuals that the weights were chosen to minimise.
        arms, disagreement = self.stacking_.mean_and_variance(out_of_fold)
        self.epistemic_ = None
        if "widening" not in self.without:
            self.epistemic_ = EpistemicVariance.fit(features, table, y - own_arm(arms, table))
        means = self._with_errors(arms, features, disagreement)
        self.likelihood_ = fit_likelihood(table, means, shift, scale)
        residual_bounds = self.likelihood_.bounds(table, means)
        self.noise_, noise_parameters = fit_noise(np.hstack([features, arms]), table, residual_bounds, options)

        arms, disagreement = stack_out_of_fold(out_of_fold, standardised, folds)
        means = self._with_errors(arms, features, disagreement)
        back = np.argsort(order)
        self.held_out_ = OutOfFold(means[back], noise_parameters[back], self.noise_, self.likelihood_)

    def _outcomes(self, x: Matrix) -> tuple[Distribution, Distribution]:
        return self.likelihood_.outcomes(*self._noises_and_means(x))

    def _effect(self, x: Matrix, rho: float | None) -> Distribution:
        return self.likelihood_.effect(*self._noises_and_means(x), rho or 0.0)

    def _mean_effect(self, x: Matrix) -> Array:
        return self.likelihood_.mean_effect(self._means(self.features_(x), x))

    def _effect_interval(self, x: Matrix, level: float) -> tuple[Array, Array]:
        if self.epistemic_ is None:
            raise Unsupported('This model was fitted without "widening", so it lacks the error of its means.')
        return self.likelihood_.effect_interval(self._means(self.features_(x), x), level)

    def _noises_and_means(self, x: Matrix) -> tuple[list[NoiseDistribution], Means]:
        features = self.features_(x)
        means = self._means(features, x)
        return self.noise_.distributions(self.noise_.parameters(np.hstack([features, means.arms]))), means

    def _means(self, features: Array, x: Matrix) -> Means:
        arms, disagreement = np.empty((2, len(features), 2))
        for start in range(0, len(features), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            arms[rows], disagreement[rows] = self.stacking_.predict(self.ensemble_.predict(features[rows], x[rows]))
        return self._with_errors(arms, features, disagreement)

    def _with_errors(self, arms: Array, features: Array, disagreement: Array) -> Means:
        if self.epistemic_ is None:
            return Means(arms, np.ones_like(arms), np.zeros(len(arms)))
        return self.epistemic_.means(arms, features, disagreement)
