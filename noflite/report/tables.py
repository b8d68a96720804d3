"""The tables of scores."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import permutations

import numpy as np

from noflite.io import fingerprint
from noflite.report.formats import Bold, Table
from noflite.report.results import Results
from noflite.report.summary import SIGNIFICANCE, Summary, paired_gaps, paired_p, summarise

_TABLE2 = ("ll_kde", "sqrt_pehe", "iou", "coverage")
_CHANGED = ("ll_kde", "ll_exact", "sqrt_pehe")
MARKS = (
    f"Bold: the best method. †: not told apart from it by a paired test at {SIGNIFICANCE:.0%} (Wilcoxon, or the t-test "
    "below 10 replications), nor beaten in every one of five or more. The oracle is the data's true distribution. Names ending "
    "in _sim are simulated."
)
MEANS = "Mean ± standard error over replications, with their count in brackets."
APART = "‡"
APART_MEANING = (
    f"{APART}: set apart, and not to be compared with the others. It rests on other replications or splits than they "
    "do, or differs as its label says."
)


def marks(summaries: Iterable[dict[str, Summary]]) -> str:
    """Explain the marks of a table that shows these summaries."""
    if any(summary.apart for by_method in summaries for summary in by_method.values()):
        return f"{MARKS} {APART_MEANING}"
    return MARKS


def mean_text(summary: Summary) -> str:
    return number(summary.mean) + (f" ± {number(summary.se)}" if np.isfinite(summary.se) else "")


def median_text(summary: Summary) -> str:
    return number(summary.median)


def number(value: float) -> str:
    return f"{value:.3f}" if abs(value) < 100 else f"{value:.3g}"


def methods() -> Table:
    rows = [
        ("BART", "no", "yes", "no"),
        ("CMGP", "no", "yes", "yes"),
        ("CEVAE", "yes", "no", "no"),
        ("GANITE", "yes", "no", "yes"),
        ("CCN", "yes", "no", "yes"),
        ("NOFLITE", "yes", "yes", "yes"),
    ]
    header = ("method", "neural", "fits the likelihood", "adjusts for confounding")
    return Table("table1", "Table 1: the methods, as the NOFLITE paper classes them", header, rows)


def table2(results: Results) -> Iterator[Table]:
    """One column a data set: the means, the medians, and the p-values of the paired tests."""
    if not results.datas:
        return
    summaries = {(data, metric): summarise(results, data, metric) for data in results.datas for metric in _TABLE2}
    views: list[tuple[str, str, str, Callable[[Summary], str]]] = [
        ("table2", "Table 2, with the proper metrics", MEANS, mean_text),
        (
            "table2_medians",
            "Table 2, medians",
            "Median over replications, with their count in brackets.",
            median_text,
        ),
        (
            "table2_tests",
            "Table 2, paired tests",
            "The p-value against the best, and the count of replications.",
            p_text,
        ),
    ]
    labels = results.by_code(results.datas)
    for name, title, meaning, text in views:
        rows = []
        for metric in _TABLE2:
            for method, label, own in labels:
                cells = {data: cell_text(results, data, method, summaries[data, metric], text) for data in own}
                rows.append(
                    [metric, label, *(cells.get(data) or _elsewhere(results, data, method) for data in results.datas)]
                )
        notes = [f"{meaning} {marks(summaries.values())}", *results.notes]
        yield Table(name, title, ["metric", "method", *results.datas], rows, notes, numbers_of(summaries))


def _elsewhere(results: Results, data: str, method: str) -> str:
    """The text of a cell in a method's row for one code, on a data set where it had another or wasn't run."""
    return "other code" if (data, method) in results.ran else "not run"


def details(results: Results) -> Iterator[Table]:
    """Every metric, one table a data set."""
    for data in results.datas:
        if metrics := [name for name in results.metrics(data) if "@" not in name]:
            summaries = {(data, metric): summarise(results, data, metric) for metric in metrics}
            rows = [
                [
                    metric,
                    *(cell_text(results, data, method, summaries[data, metric]) for method in results.methods(data)),
                ]
                for metric in metrics
            ]
            header, notes = ["metric", *results.methods(data)], [f"{MEANS} {marks(summaries.values())}"]
            yield Table(file_name(data), f"All metrics on {data}", header, rows, notes, numbers_of(summaries))


def unseen_ihdp(results: Results) -> Iterator[Table]:
    if "noflite_auto" in results.methods("ihdp"):
        for table in details(results.only("ihdp", range(20, 100))):
            title = f"{table.title}, replications 20 to 99, which AutoNoflite was not developed on"
            yield replace(table, name=f"{table.name}_20_to_99", title=title)


def variants(results: Results) -> Iterator[Table]:
    """Tabulate what each overridden setting changes: a method against the one that lacks only that override.

    Two runs are compared only if neither is set apart, and then on the replications that both have.
    """
    rows, numbers = [], []
    for data in results.datas:
        runs = {entry.method: entry.run for entry in results.entries if entry.data == data}
        kinds = {method: {run.latest.model, *run.changes("model")} for method, run in runs.items()}
        for method, base in permutations(kinds, 2):
            if not (kinds[base] < kinds[method] and len(kinds[method] - kinds[base]) == 1):
                continue
            (change,) = kinds[method] - kinds[base]
            if runs[method].apart or runs[base].apart:
                rows.append([data, base, change + runs[method].tag, *("not compared" for _ in _CHANGED)])
                continue
            rows.append([data, base, change])
            for metric in _CHANGED:
                gaps, summaries = paired_gaps(results, data, metric, method, base), summarise(results, data, metric)
                gap, p = gaps.mean() if len(gaps) else np.nan, paired_p(gaps)
                apart = bool(len(gaps)) and (summaries[method].apart or summaries[base].apart)
                mark = APART if apart else ""
                rows[-1].append(f"{gap:+.3f}{mark} (p {p:.2g}, n {len(gaps)})" if len(gaps) else "n/a")
                names = {"dataset": data, "method": base, "change": change, "metric": metric}
                numbers.append(names | {"difference": gap, "p": p, "replications": len(gaps), "apart": apart})
    if rows:
        notes = ["The mean change in each metric, with the p-value of a paired test and the count of replications."]
        if any(row["apart"] for row in numbers):
            notes.append(f"{APART}: on the replications that the two share, which may not be those of the other rows.")
        header = ["data set", "method", "change", *_CHANGED]
        yield Table("variants", "What each setting changes", header, rows, notes, numbers)


def leaderboards(results: Results, wanted: Sequence[str]) -> Iterator[Table]:
    """One table a data set and one row a method. Lacking all the wanted metrics, it shows the first it has."""
    for data in results.datas:
        metrics = [name for name in wanted if name in results.metrics(data)] or results.metrics(data)[: len(wanted)]
        summaries = [summarise(results, data, metric) for metric in metrics]
        rows = [_leaderboard_row(method, summaries) for method in results.methods(data)]
        odd = any(summary.apart for by_method in summaries for summary in by_method.values())
        if summaries:
            yield Table(data, data, ["method", "n", *metrics], rows, [APART_MEANING] if odd else [])


def _leaderboard_row(method: str, summaries: list[dict[str, Summary]]) -> list[str]:
    """A cell gives its own count of replications if that isn't the row's."""
    own = [by_method.get(method) for by_method in summaries]
    count = max((summary.replications for summary in own if summary), default=0)
    row = [method, str(count)]
    for summary in own:
        if summary is None:
            row.append("n/a")
        else:
            ending = "" if summary.replications == count else f" ({summary.replications})"
            row.append(_marked(mean_text(summary), summary, ending))
    return row


def file_name(label: str) -> str:
    return label if re.fullmatch(r"\w+", label) else f"{label.partition(' ')[0]}_{fingerprint.of_values(label)[:6]}"


def p_text(summary: Summary) -> str:
    return "best" if summary.best else f"{summary.p_against_best:.2g}" if np.isfinite(summary.p_against_best) else "n/a"


def _marked(text: str, summary: Summary, ending: str) -> str:
    if summary.best:
        return Bold(text + ending)
    if summary.tied:
        return f"{text}†{ending}"
    if summary.apart:
        return f"{text}{APART}{ending}"
    return text + ending


def cell_text(
    results: Results, data: str, method: str, summaries: dict[str, Summary], text: Callable[[Summary], str] = mean_text
) -> str:
    failed = results.failures[data, method]
    if method not in summaries:
        return f"{failed} failed" if failed else "n/a" if (data, method) in results.ran else "not run"
    summary = summaries[method]
    count = f"{summary.replications}, {failed} failed" if failed else summary.replications
    return _marked(text(summary), summary, f" ({count})")


def numbers_of(summaries: dict[tuple[str, str], dict[str, Summary]]) -> Sequence[dict[str, object]]:
    return [
        {"dataset": data, "metric": metric, "method": method, **asdict(summary)}
        for (data, metric), by_method in summaries.items()
        for method, summary in by_method.items()
    ]
