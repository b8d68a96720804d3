"""The AutoNoflite estimator."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from noflite.arrays import Array, Matrix
from noflite.distributions import Law
from noflite.distributions.law import blocks
from noflite.estimator import Estimator
from noflite.features import Features
from noflite.models.auto.blend import Doubt, blended, simplex_weights
from noflite.models.auto.links import fit_link
from noflite.models.auto.noise import Noise
from noflite.models.auto.population import NETWORKS, fit_population
from noflite.observed import Observed
from noflite.rules import RATE, Rule
from noflite.training.trainer import resolve_device

INGREDIENTS = (*NETWORKS, "pursuit", "flows", "uneven_noise", "widening")
SMALLEST_ARM = 10
_FOLDS = 5


class AutoNoflite(Estimator):
    """NOFLITE with nothing to tune. It learns from factual rows alone, each scored by models that never saw it.

    A population of networks and sparse regressions is cross-validated and blended into each arm's mean. Small NOFLITEs
    then learn the law of the blend's held-out residuals. `effort` scales the training, and so the time. `without`
    leaves out named ingredients, for ablations.
    """

    rules: ClassVar[dict[str, Rule]] = {
        "effort": RATE,
        "without": (
            f"a list of some of {', '.join(INGREDIENTS)}",
            lambda value: isinstance(value, list | tuple) and set(value) <= set(INGREDIENTS),
        ),
    }

    def __init__(
        self, *, effort: float = 1.0, without: Sequence[str] = (), device: str = "auto", random_state: int | None = None
    ) -> None:
        self.effort = effort
        self.without = without
        self.device = device
        self.random_state = random_state

    def _fit(self, table: Observed) -> None:
        table.require_arms(SMALLEST_ARM, "cross-validation")
        device, table = resolve_device(self.device), table[np.random.default_rng(self.seed_).permutation(len(table))]
        x, t = table.x, table.t
        # Rounded, so that the outcome's units can't break the pursuit's ties through their last digits.
        y = ((table.y - table.y.mean()) / table.y.std()).astype(np.float32).astype(float)
        self.features_ = Features.of(table, self.seed_)
        features, held_out = self.features_(x), table.folds(_FOLDS)
        self.population_ = fit_population(
            Observed(x, t, y), features, held_out, self.without, self.effort, self.seed_, device, self.curves_
        )

        means = [
            self.population_.predict(features[rows[part]], x[rows[part]], slice(fold, fold + 1))[:, 0]
            for fold, rows in enumerate(held_out)
            for part in blocks(len(rows), 16)
        ]
        unseen = np.concatenate(means, axis=1)[:, np.argsort(np.concatenate(held_out))]
        factual = np.arange(len(table)), t.astype(int)
        self.weights_ = simplex_weights((unseen[:, *factual] - y).T)
        mean, disagreement = blended(unseen, self.weights_)
        self.doubt_ = Doubt.fit(features, t, y - mean[factual])
        doubt = self._doubt(features, disagreement)[factual]
        self.link_ = fit_link(table.y, t, mean[factual], doubt)
        bounds, steps = self.link_.bounds(table.y, t, mean[factual], doubt), max(10, round(400 * self.effort))
        self.noise_ = Noise.fit(np.hstack([features, mean]), t, bounds, self.without, steps, self.seed_, device)

    def _outcomes(self, x: Matrix) -> tuple[Law, Law]:
        features = self.features_(x)
        by_fold = (self.population_.predict(features[rows], x[rows]) for rows in blocks(len(features), 64))
        blends = np.concatenate([blended(means, self.weights_) for means in by_fold], axis=2)
        # Without the highest and lowest fold, as one that extrapolates wildly would carry the average away.
        mean, disagreement = np.sort(blends[0], axis=0)[1:-1].mean(axis=0), blends[1].mean(axis=0)
        doubt, noises = self._doubt(features, disagreement), self.noise_.laws(np.hstack([features, mean]))
        control, treated = (self.link_.law(noises[arm], arm, mean[:, arm], doubt[:, arm]) for arm in (0, 1))
        return control, treated

    def _doubt(self, features: Array, disagreement: Array) -> Array:
        return np.ones_like(disagreement) if "widening" in self.without else self.doubt_(features, disagreement)
