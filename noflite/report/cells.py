"""The text of one cell of a table, and what its marks mean."""

from collections.abc import Callable, Iterable

import numpy as np

from noflite.report.formats import Bold
from noflite.report.results import Results
from noflite.report.summary import SIGNIFICANCE, Summary

TIED = "†"
APART = "‡"
MARKS = (
    f"Bold: the best method. {TIED}: not told apart from it by a paired test at {SIGNIFICANCE:.0%} (Wilcoxon, or the "
    "t-test below 10 replications), nor beaten in every one of five or more. The oracle is the data's true "
    "distribution. Names ending in _sim are simulated."
)
APART_MEANING = (
    f"{APART}: set apart, and not to be compared with the others. It rests on other replications or splits than they "
    "do, or differs as its label says."
)


def number(value: float) -> str:
    """Write a score with three decimals, or with three digits if it is 100 or more in size."""
    return f"{value:.3f}" if abs(value) < 100 else f"{value:.3g}"


def mean_text(summary: Summary) -> str:
    """Write the mean, with its standard error if there are two replications or more."""
    if np.isfinite(summary.se):
        return f"{number(summary.mean)} ± {number(summary.se)}"
    return number(summary.mean)


def median_text(summary: Summary) -> str:
    """Write the median."""
    return number(summary.median)


def p_text(summary: Summary) -> str:
    """Write the p-value of the paired test against the best method."""
    if summary.best:
        return "best"
    return f"{summary.p_against_best:.2g}" if np.isfinite(summary.p_against_best) else "n/a"


def marked(text: str, summary: Summary, ending: str) -> str:
    """Mark a score's `text` as best, tied or set apart, as its `summary` says, and add an `ending` after the mark."""
    if summary.best:
        return Bold(text + ending)
    if summary.tied:
        return text + TIED + ending
    if summary.apart:
        return text + APART + ending
    return text + ending


def cell_text(
    results: Results, data: str, method: str, summaries: dict[str, Summary], text: Callable[[Summary], str] = mean_text
) -> str:
    """Write one method's cell in a column.

    Parameters
    ----------
    results : Results
    data, method : str
    summaries : dict
        The column's, by method.
    text : callable
        Writes the score.

    Returns
    -------
    str
        The marked score with its counts of replications and failures, or else the reason that there is none.
    """
    run = results.run_of(data, method)
    if run is None:
        return "not run"
    failed = len(run.failures)
    if method not in summaries:
        return f"{failed} failed" if failed else "n/a"
    summary = summaries[method]
    count = f"{summary.replications}, {failed} failed" if failed else summary.replications
    return marked(text(summary), summary, f" ({count})")


def any_apart(columns: Iterable[dict[str, Summary]]) -> bool:
    """Tell whether any method is set apart in any of these columns of summaries."""
    return any(summary.apart for by_method in columns for summary in by_method.values())


def legend(columns: Iterable[dict[str, Summary]]) -> str:
    """Explain the marks of a table that shows these columns of summaries."""
    return f"{MARKS} {APART_MEANING}" if any_apart(columns) else MARKS
