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
    apart: bool
    """Of other replications, code, data or scoring than the rest of its column, and so neither best nor tied."""


def direction(metric: str) -> int:
    """1 if higher is better, -1 if lower is, and 0 if neither."""
    return metric.startswith(_HIGHER) - metric.startswith(_LOWER)


@lru_cache(maxsize=1024)  # several tables and the page show each
def summarise(results: Results, data: str, metric: str) -> dict[str, Summary]:
    """Summarise one metric on one data set.

    Parameters
    ----------
    results : Results
    data, metric : str

    Returns
    -------
    dict
        By method. The best has the best mean of those that aren't set apart, which all rest on the same replications.
        The oracle doesn't compete. A method that differs only in its replications is tested on those that it shares
        with the best.
    """
    values, places = results.values(data, metric), results.places(data, metric)
    apart = results.odd_ones(data, places)
    columns = dict(zip(values.columns, values.to_numpy().T, strict=True))
    rivals = [method for method in columns if method != ORACLE and method not in apart]
    best = None
    if direction(metric) and len(rivals) > 1:
        best = max(rivals, key=lambda method: direction(metric) * np.nanmean(columns[method]))
    summaries = {}
    for method, column in columns.items():
        p, tied = np.nan, False
        if best and method in rivals and method != best:
            gaps = direction(metric) * (column - columns[best])
            gaps = gaps[~np.isnan(gaps)]
            p = paired_p(gaps)
            tied = bool(p >= SIGNIFICANCE and not (len(gaps) >= 5 and (gaps < 0).all()))
        elif best and method not in (best, ORACLE) and results.comparable(data, method):
            p = paired_p(paired_gaps(results, data, metric, method, best))
        own = column[~np.isnan(column)]
        se = own.std(ddof=1) / len(own) ** 0.5 if len(own) > 1 else np.nan
        median = float(np.median(own))
        summaries[method] = Summary(own.mean(), se, median, len(own), method == best, p, tied, method in apart)
    return summaries


def paired_gaps(results: Results, data: str, metric: str, method: str, other: str) -> Array:
    """Subtract another method's score from one's, in each replication, using only the splits that both have."""
    places = results.places(data, metric)
    shared = places.get(method, frozenset()) & places.get(other, frozenset())
    if not shared:
        return np.array([])
    values = results.values(data, metric, shared)
    return (values[method] - values[other]).to_numpy()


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
