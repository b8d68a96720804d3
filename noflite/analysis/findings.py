"""What `noflite fit` tells the analyst, in words."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from noflite.analysis.assessment import Assessment
from noflite.estimator import Estimator
from noflite.io.tables.study import StudyData
from noflite.nuisance.trimming import Trimming

_MANY_EXTREME = 0.05
_ROUNDING = 1e-3  # of a log-likelihood, in tabulating a distribution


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
        low, high = np.quantile(self.assessment.held_out.propensity, [0.01, 0.99])
        return [
            f"The propensity, a row's chance of being treated, is between {low:.2f} and {high:.2f} for 98% of rows.",
            f"{self.model.outside_overlap(self.data.x).mean():.1%} of the rows are outside the overlap, as "
            "`noflite predict` marks them.",
        ]

    def _held_out(self) -> list[str]:
        rows = self.assessment.held_out
        lines = []
        for arm, name in enumerate(("Control", "Treated")):
            coverage = self.assessment.coverage(0.9, arm)
            standard_error = np.sqrt(0.9 * 0.1 / np.sum(rows.treated == arm))
            lines.append(f"{name}: 90% intervals hold {coverage:.1%} of outcomes.")
            if abs(coverage - 0.9) > max(3 * standard_error, 0.02):
                lines[-1] += " They are too narrow." if coverage < 0.9 else " They are too wide."
        lines.append(f"Both arms: 90% intervals hold {self.assessment.coverage(0.9):.1%} of outcomes.")
        gain = rows.log_likelihood - rows.baseline_log_likelihood
        lines.append(
            f"Log-likelihood: {rows.log_likelihood.mean():.3f} a row, against "
            f"{rows.baseline_log_likelihood.mean():.3f} when covariates are ignored "
            f"(gain {gain.mean():.3f} ± {stats.sem(gain):.3f})."
        )
        if gain.mean() <= 2 * stats.sem(gain) + _ROUNDING:
            lines[-1] += " This model shows no clear gain, so don't trust its differences between people."
        return lines

    def _average(self) -> list[str]:
        average, rows = self.assessment.population_average_effect, self.assessment.held_out
        low, high = average.confidence_interval()
        lines = [
            f"{average.estimate:.4g}, with 95% confidence interval {low:.4g} to {high:.4g} (doubly robust).",
            "That interval is for the average only. One person's is q05 to q95 from `noflite predict`.",
        ]
        if Trimming(float(rows.treated.mean())).is_extreme(rows.propensity).mean() > _MANY_EXTREME:
            lines.append(
                "Many rows have hardly any like them in the other arm. For those it rests on the outcome model alone, "
                "whose error the interval leaves out."
            )
        return lines
