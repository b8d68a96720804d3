"""What `noflite fit` tells the analyst, in words."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from noflite.assessment import Assessment
from noflite.estimator import Estimator

_EXTREME = 0.05


@dataclass(frozen=True)
class Findings:
    table: str
    treatment: str
    outcome: str
    rows_without: dict[str, int]
    unused_columns: list[str]
    model: Estimator
    assessment: Assessment
    x: pd.DataFrame

    def sections(self) -> dict[str, list[str]]:
        return {
            "Data": self._data(),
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

    def text(self) -> str:
        def item(line: str) -> str:
            printable = "".join(character if character.isprintable() else "?" for character in line)
            return textwrap.fill(printable, 100, initial_indent="  ", subsequent_indent="    ")

        return "\n".join("\n".join([title, *map(item, lines)]) for title, lines in self.sections().items())

    def _data(self) -> list[str]:
        arms, treated = self.model.arms_, self.assessment.treated
        left_out = " and ".join(f"{count:,} without {what}" for what, count in self.rows_without.items() if count)
        covariates = (f"{column.name} ({column.kind})" for column in self.model.encoder_.columns)
        return [
            f"Control: {self.treatment} = {arms.control} ({(~treated).sum():,} rows). "
            f"Treated: {self.treatment} = {arms.treated} ({treated.sum():,} rows).",
            f"The effect is {self.outcome} if treated, minus {self.outcome} if not.",
            f"Rows used: {len(treated):,}. Left out: {left_out or 'none'}.",
            f"Covariates: {', '.join(covariates)}.",
            f"Columns not used as covariates: {', '.join(self.unused_columns) or 'none'}.",
        ]

    def _overlap(self) -> list[str]:
        propensity = self.assessment.propensity
        low, high = np.quantile(propensity, [0.01, 0.99])
        extreme = np.mean(np.abs(propensity - 0.5) > 0.5 - _EXTREME)
        return [
            f"The chance of being treated is between {low:.2f} and {high:.2f} for 98% of rows, "
            f"and below {_EXTREME} or above {1 - _EXTREME} for {extreme:.1%}.",
            f"{self.model.outside_overlap(self.x).mean():.1%} of these rows would be marked outside_overlap.",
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
