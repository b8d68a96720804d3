"""One metric on one data set, summarised over replications and compared between methods."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from noflite.report.results import ORACLE, Results

SIGNIFICANCE = 0.05
_RANK_TEST_PAIRS = 10
_HIGHER = (
    "ll_kde",
    "ll_exact",
    "iou",
    "decision_accuracy",
    "published_ll",
    "published_iou",
    "log_prob",
    "validation_ll",
)
_LOWER = ("sqrt_pehe", "crps", "ate_error", "published_sqrt_pehe", "wasserstein")


@dataclass(frozen=True)
class Summary:
    mean: float
    se: float
    median: float
    replications: int
    best: bool
    p_against_best: float
    tied: bool
    """Not told apart from the best by the test, nor beaten in every one of five or more replications."""


def direction(metric: str) -> int:
    """1 if higher is better, -1 if lower is, and 0 if neither."""
    return metric.startswith(_HIGHER) - metric.startswith(_LOWER)


def summarise(results: Results, data: str, metric: str) -> dict[str, Summary]:
    """By method. The best has the best mean over the replications that all have; the oracle doesn't compete."""
    values = results.values(data, metric)
    rivals = values.drop(columns=ORACLE, errors="ignore")
    shared = rivals.dropna()
    best = (
        (direction(metric) * shared.mean()).idxmax()
        if direction(metric) and len(shared) and shared.shape[1] > 1
        else None
    )
    summaries = {}
    for method, column in values.items():
        p, tied = np.nan, False
        if best and method not in (best, ORACLE):
            p, gaps = paired_p(column, values[best]), direction(metric) * (column - values[best]).dropna()
            tied = bool(p >= SIGNIFICANCE and not (len(gaps) >= 5 and (gaps < 0).all()))
        count = int(column.count())
        summaries[method] = Summary(column.mean(), column.sem(), column.median(), count, method == best, p, tied)
    return summaries


def paired_p(first: pd.Series, second: pd.Series) -> float:
    """Two-sided. Wilcoxon's signed-rank test, since a few replications dominate; with few pairs, the t-test."""
    gaps = (first - second).dropna().to_numpy()
    if len(gaps) < 2:
        return np.nan
    if np.ptp(gaps) < 1e-12:
        return float(abs(gaps[0]) < 1e-12)
    if len(gaps) < _RANK_TEST_PAIRS:
        return float(stats.ttest_1samp(gaps, 0).pvalue)
    # Left to choose, SciPy meets ties in a small sample with a slow permutation test.
    distinct = len(np.unique(np.abs(np.r_[gaps, 0]))) > len(gaps)
    return float(stats.wilcoxon(gaps, method="auto" if distinct else "approx").pvalue)
