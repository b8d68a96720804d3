"""One metric on one data set, summarised over replications and compared between methods."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import stats

from noflite.arrays import Array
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


@lru_cache(maxsize=1024)  # several tables and the page show each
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
    for method, column in zip(values.columns, values.to_numpy().T, strict=True):
        p, tied, own = np.nan, False, column[~np.isnan(column)]
        if best and method not in (best, ORACLE):
            gaps = direction(metric) * (column - values[best].to_numpy())
            gaps = gaps[~np.isnan(gaps)]
            p = paired_p(gaps)
            tied = bool(p >= SIGNIFICANCE and not (len(gaps) >= 5 and (gaps < 0).all()))
        se = own.std(ddof=1) / len(own) ** 0.5 if len(own) > 1 else np.nan
        summaries[method] = Summary(own.mean(), se, float(np.median(own)), len(own), method == best, p, tied)
    return summaries


def paired_p(gaps: Array) -> float:
    """Two-sided. Wilcoxon's signed-rank test, since a few replications dominate; with few pairs, the t-test."""
    if len(gaps) < 2:
        return np.nan
    if np.ptp(gaps) < 1e-12:
        return float(abs(gaps[0]) < 1e-12)
    if len(gaps) < _RANK_TEST_PAIRS:
        return float(stats.ttest_1samp(gaps, 0).pvalue)
    # Left to choose, SciPy meets ties in a small sample with a slow permutation test.
    distinct = len(np.unique(np.abs(np.r_[gaps, 0]))) > len(gaps)
    return float(stats.wilcoxon(gaps, method="auto" if distinct else "approx").pvalue)
