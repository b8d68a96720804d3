"""The AutoNoflite estimator."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.distributions import Law
from noflite.distributions.law import blocks
from noflite.estimator import Estimator
from noflite.features import Features
from noflite.models.auto.blend import Doubt, blended, member_weights, trimmed_mean
from noflite.models.auto.links import fit_link
from noflite.models.auto.noise import Noise
from noflite.models.auto.population import NETWORKS, fit_population
from noflite.observed import Observed
from noflite.rules import N_JOBS, RATE, Rule
from noflite.training.trainer import resolve_device

INGREDIENTS = (*NETWORKS, "pursuit", "products", "flows", "uneven_noise", "widening")
SMALLEST_ARM = 10
_FOLDS = 5


class AutoNoflite(Estimator):
    """NOFLITE with nothing to tune. It learns from factual rows alone, each scored by models that never saw it.

    A population of networks and sparse regressions is cross-validated and blended into each arm's mean. Small NOFLITEs
    then learn the law of the blend's held-out residuals.

    Parameters
    ----------
    effort : float, default=1.0
        Scales the training, and so the time.
    without : sequence of str, default=()
        Ingredients to leave out, for ablations.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where the networks train. "auto" is the CPU.
    n_jobs : int, optional
        The most processes to fit with. None and -1 mean one for each core. The results don't depend on it.
    random_state : int, optional
        Seeds the folds, the training and the draws.
    """

    rules: ClassVar[dict[str, Rule]] = {
        "effort": RATE,
        "without": (
            f"a list of some of {', '.join(INGREDIENTS)}",
            lambda value: isinstance(value, list | tuple) and set(value) <= set(INGREDIENTS),
        ),
        "n_jobs": N_JOBS,
    }
    single_threaded = True
    prediction_settings = ("without",)  # for "widening"
    _trims_members = False  # a model saved in format 1 or 2 trims whole folds only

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

    def _fit(self, table: Observed) -> None:
        table.require_arms(SMALLEST_ARM, "cross-validation")
        device, table = resolve_device(self.device), table[np.random.default_rng(self.seed_).permutation(len(table))]
        x, t = table.x, table.t
        # Rounded, so that the outcome's units can't break the pursuit's ties through their last digits.
        y = ((table.y - table.y.mean()) / table.y.std()).astype(np.float32).astype(float)
        self.features_ = Features.of(table, self.seed_)
        features = self.features_(x)
        self.population_, unseen = fit_population(
            Observed(x, t, y),
            features,
            table.folds(_FOLDS),
            self.without,
            self.effort,
            self.seed_,
            device,
            self.n_jobs,
            self.curves_,
        )
        factual = np.arange(len(table)), t.astype(int)
        self.weights_, self._trims_members = member_weights(unseen, t, y), True
        mean, disagreement = blended(unseen, self.weights_)
        self.doubt_ = Doubt.fit(features, t, y - mean[factual])
        doubt = self._doubt(features, disagreement)[factual]
        self.link_ = fit_link(table.y, t, mean[factual], doubt)
        bounds, steps = self.link_.bounds(table.y, t, mean[factual], doubt), max(10, round(400 * self.effort))
        inputs = np.hstack([features, mean])
        self.noise_ = Noise.fit(inputs, t, bounds, self.without, steps, self.seed_, device, self.n_jobs)

    def _outcomes(self, x: Matrix) -> tuple[Law, Law]:
        features = self.features_(x)
        by_fold = (self.population_.predict(features[rows], x[rows]) for rows in blocks(len(features), 64))
        mean, disagreement = np.concatenate([self._blend(means) for means in by_fold], axis=1)
        doubt, noises = self._doubt(features, disagreement), self.noise_.laws(np.hstack([features, mean]))
        control, treated = (self.link_.law(noises[arm], arm, mean[:, arm], doubt[:, arm]) for arm in (0, 1))
        return control, treated

    def _blend(self, means: Array) -> Array:
        centres, disagreements = blended(means, self.weights_)
        pool = (means, self.weights_) if self._trims_members else (centres[None], np.ones(1))
        return np.array([trimmed_mean(*pool), disagreements.mean(axis=0)])

    def _doubt(self, features: Array, disagreement: Array) -> Array:
        return np.ones_like(disagreement) if "widening" in self.without else self.doubt_(features, disagreement)
