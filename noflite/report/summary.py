"""One metric on one data set, summarised over replications and compared between methods."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import stats

from noflite.arrays import Array
from noflite.harness.current import ORACLE
from noflite.report.results import Results

SIGNIFICANCE = 0.05
_RANK_TEST_PAIRS = 10
_CLEAN_SWEEP_PAIRS = 5  # from this many on, losing every replication is no tie
_NEGLIGIBLE_GAP = 1e-12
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
    """One method's scores in one column.

    Attributes
    ----------
    mean, se, median : float
        Over replications. The standard error `se` is NaN for a single one.
    replications : int
    best : bool
        Whether it has the best mean of two or more methods that are compared.
    p_against_best : float
        Of a paired test, or NaN if there is none.
    tied : bool
        Whether it is neither told apart from the best by that test, nor beaten in every one of five or more
        replications.
    apart : bool
        Whether it has other replications, code, data or scoring than the rest, and so is neither best nor tied.
    """

    mean: float
    se: float
    median: float
    replications: int
    best: bool
    p_against_best: float
    tied: bool
    apart: bool


def direction(metric: str) -> int:
    """Give 1 if a higher value of a metric is better, -1 if a lower one is, and 0 if neither."""
    if metric.startswith(_HIGHER):
        return 1
    return -1 if metric.startswith(_LOWER) else 0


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
    values = results.values(data, metric)
    apart = results.odd_ones(data, results.split_ids(data, metric))
    columns = dict(zip(values.columns, values.to_numpy().T, strict=True))
    rivals = [method for method in columns if method != ORACLE and method not in apart]
    best = None
    if direction(metric) and len(rivals) > 1:
        best = max(rivals, key=lambda method: direction(metric) * np.nanmean(columns[method]))
    summaries = {}
    for method, column in columns.items():
        p = np.nan
        tied = False
        if best and method in rivals and method != best:
            gaps = direction(metric) * (column - columns[best])
            gaps = gaps[~np.isnan(gaps)]
            p = paired_p(gaps)
            always_beaten = len(gaps) >= _CLEAN_SWEEP_PAIRS and (gaps < 0).all()
            tied = bool(p >= SIGNIFICANCE and not always_beaten)
        elif best and method not in (best, ORACLE) and results.comparable(data, method):
            p = paired_p(paired_gaps(results, data, metric, method, best))
        own = column[~np.isnan(column)]
        se = own.std(ddof=1) / len(own) ** 0.5 if len(own) > 1 else np.nan
        median = float(np.median(own))
        summaries[method] = Summary(own.mean(), se, median, len(own), method == best, p, tied, method in apart)
    return summaries


def paired_gaps(results: Results, data: str, metric: str, method: str, other: str) -> Array:
    """Subtract another method's score from one's, in each replication, using only the splits that both have."""
    split_ids = results.split_ids(data, metric)
    shared = split_ids.get(method, frozenset()) & split_ids.get(other, frozenset())
    if not shared:
        return np.array([])
    values = results.values(data, metric, shared)
    return (values[method] - values[other]).to_numpy()


def paired_p(gaps: Array) -> float:
    """Give the two-sided p-value that paired differences centre on 0, or NaN for fewer than two.

    It is that of the signed-rank test (Wilcoxon, 1945), since a few replications dominate the means. With fewer than
    ten pairs, where ranks have little power, it is that of the t-test.
    """
    if len(gaps) < 2:
        return np.nan
    if np.ptp(gaps) < _NEGLIGIBLE_GAP:
        return float(abs(gaps[0]) < _NEGLIGIBLE_GAP)
    if len(gaps) < _RANK_TEST_PAIRS:
        return float(stats.ttest_1samp(gaps, 0).pvalue)
    # Left to choose, SciPy meets ties in a small sample with a slow permutation test.
    distinct = len(np.unique(np.abs(np.r_[gaps, 0]))) > len(gaps)
    return float(stats.wilcoxon(gaps, method="auto" if distinct else "approx").pvalue)
