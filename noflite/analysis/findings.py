"""What `noflite fit` tells the analyst, in words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from noflite.analysis.assessment import Assessment
from noflite.analysis.average_effect import AverageEffect
from noflite.analysis.calibration import coverage
from noflite.analysis.means import mean_and_error
from noflite.arrays import Array
from noflite.data.columns.names import counted
from noflite.data.outliers import is_wild
from noflite.estimator import Estimator
from noflite.io.tables.study import StudyData

_MANY_EXTREME = 0.05
_ROUNDING = 1e-3  # of a log-likelihood, in tabulating a distribution


@dataclass(frozen=True)
class Findings:
    """The checks of a fitted model, on the data that it was fitted to.

    Attributes
    ----------
    data : StudyData
    model : Estimator
    assessment : Assessment
    cautions : dict of str to list of str
        Sentences on copies and wild values, by the title of their section.
    without_wild_outcomes : AverageEffect or None
        The average effect from fits and rows that leave out the wild outcomes, if there are any.
    """

    data: StudyData
    model: Estimator
    assessment: Assessment
    cautions: dict[str, list[str]]
    without_wild_outcomes: AverageEffect | None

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
        rows = self.assessment.rows
        low, high = np.quantile(rows.propensity, [0.01, 0.99])
        known = " as given," if rows.propensity_is_known else ""
        extent = f"between {low:.2f} and {high:.2f} for 98% of rows"
        if not np.ptp(rows.propensity):
            extent = f"{low:.3g} for every row"
        return [
            f"The propensity, a row's chance of being treated,{known} is {extent}.",
            f"{self.model.outside_overlap(self.data.x).mean():.1%} of the rows are outside the overlap, as "
            "`noflite predict` marks them.",
        ]

    def _held_out(self) -> list[str]:
        rows = self.assessment.rows
        lines = []
        for arm, name in enumerate(("Control", "Treated")):
            share, standard_error = coverage(rows, 0.9, arm)
            independent_error = np.sqrt(0.9 * 0.1 / np.sum(rows.treated == arm))
            lines.append(f"{name}: 90% intervals hold {share:.1%} of outcomes.")
            if abs(share - 0.9) > max(3 * standard_error, 3 * independent_error, 0.02):
                lines[-1] += " They are too narrow." if share < 0.9 else " They are too wide."
        lines.append(f"Both arms: 90% intervals hold {self.assessment.coverage(0.9):.1%} of outcomes.")
        return [*lines, self._log_likelihood()]

    def _log_likelihood(self) -> str:
        rows = self.assessment.rows[~self._wild_outcomes]
        own, baseline = (
            np.average(values, weights=rows.weight) for values in (rows.log_likelihood, rows.baseline_log_likelihood)
        )
        gain, standard_error = mean_and_error(rows.log_likelihood - rows.baseline_log_likelihood, rows)
        sentence = (
            f"Log-likelihood: {own:.3f} a row, against {baseline:.3f} when covariates are ignored "
            f"(gain {gain:.3f} ± {standard_error:.3f})."
        )
        if self._wild_outcomes.any():
            sentence += " That leaves out the rows with a wild outcome."
        if gain <= 2 * standard_error + _ROUNDING:
            sentence += " This model shows no clear gain, so don't trust its differences between people."
        return sentence

    def _average(self) -> list[str]:
        rows = self.assessment.rows
        lines = [f"{_with_interval(self.assessment.population_average_effect)} (doubly robust)."]
        if wild := int(self._wild_outcomes.sum()):
            lines[0] += (
                f" That keeps the {counted(wild, 'row')} with a wild outcome. Without {'it' if wild == 1 else 'them'} "
                f"the average is {_with_interval(self.without_wild_outcomes)}."
            )
        lines.append("That interval is for the average only. One person's is q05 to q95 from `noflite predict`.")
        if not rows.propensity_is_known and rows.trimming.is_extreme(rows.propensity).mean() > _MANY_EXTREME:
            lines.append(
                "Many rows have hardly any like them in the other arm. For those it rests on the outcome model alone, "
                "whose error the interval leaves out."
            )
        return lines

    @cached_property
    def _wild_outcomes(self) -> Array:
        return is_wild(self.assessment.rows.outcome)


def _with_interval(average: AverageEffect | None) -> str:
    if average is None:
        return "unknown, as too few rows are left"
    low, high = average.confidence_interval()
    return f"{average.estimate:.4g}, with 95% confidence interval {low:.4g} to {high:.4g}"
