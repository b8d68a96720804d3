"""What `noflite fit` tells the analyst, in words."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from noflite.assessment import Assessment
from noflite.estimator import Estimator
from noflite.study.reading import StudyData

_EXTREME = 0.05


@dataclass(frozen=True)
class Findings:
    """The checks of a fitted model, on the data that it was fitted to."""

    data: StudyData
    model: Estimator
    assessment: Assessment

    def sections(self) -> dict[str, list[str]]:
        """Give the findings as sentences, by the title of their section."""
        return {
            "Overlap": self._overlap(),
            "Checks on held-out rows": self._held_out(),
            "The population's average effect": self._average(),
            "What the data can't check": [
                "Every covariate must precede the treatment, and together they must hold all that affects both the "
                "treatment and the outcome.",
                "Nobody is seen under both arms, so a person's spread and p_positive assume that the two outcomes are "
                "independent given the covariates. p_positive_low and p_positive_high hold without that.",
            ],
        }

    def _overlap(self) -> list[str]:
        propensity = self.assessment.propensity
        low, high = np.quantile(propensity, [0.01, 0.99])
        extreme = np.mean(np.abs(propensity - 0.5) > 0.5 - _EXTREME)
        return [
            f"The chance of being treated is between {low:.2f} and {high:.2f} for 98% of rows, "
            f"and below {_EXTREME} or above {1 - _EXTREME} for {extreme:.1%}.",
            f"{self.model.outside_overlap(self.data.x).mean():.1%} of these rows would be marked outside_overlap.",
        ]

    def _held_out(self) -> list[str]:
        found = self.assessment
        lines = []
        for arm, name in enumerate(("Control", "Treated")):
            coverage, error = found.coverage(0.9, arm), np.sqrt(0.09 / np.sum(found.treated == arm))
            off = abs(coverage - 0.9) > max(3 * error, 0.02)
            verdict = f" They are too {'narrow' if coverage < 0.9 else 'wide'}." if off else ""
            lines.append(f"{name}: 90% intervals hold {coverage:.1%} of outcomes.{verdict}")
        gain = found.log_likelihood - found.blind_log_likelihood
        verdict = (
            ""
            if gain.mean() > 2 * stats.sem(gain)
            else " That is no clear gain, so don't trust differences between people."
        )
        return [
            *lines,
            f"Both arms: 90% intervals hold {found.coverage(0.9):.1%} of outcomes.",
            f"Log-likelihood: {found.log_likelihood.mean():.3f} a row, against {found.blind_log_likelihood.mean():.3f} "
            f"when covariates are ignored (gain {gain.mean():.3f} ± {stats.sem(gain):.3f}).{verdict}",
        ]

    def _average(self) -> list[str]:
        average = self.assessment.population_average_effect
        low, high = average.confidence_interval()
        return [
            f"{average.estimate:.4g}, with 95% confidence interval {low:.4g} to {high:.4g} (doubly robust).",
            "That interval is for the average only. One person's is q05 to q95 from `noflite predict`.",
        ]
