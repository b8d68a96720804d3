"""The tables of scores."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import product

import numpy as np

from noflite import fingerprint
from noflite.report.formats import Bold, Table
from noflite.report.results import Results, changes_of
from noflite.report.summary import SIGNIFICANCE, Summary, paired_p, summarise

_TABLE2 = ("ll_kde", "sqrt_pehe", "iou", "coverage")
_CHANGED = ("ll_kde", "ll_exact", "sqrt_pehe")
MARKS = (
    f"Bold: the best method. †: not told apart from it by a paired test at {SIGNIFICANCE:.0%} (Wilcoxon, or the t-test "
    "below 10 replications), nor beaten in every one of five or more. The oracle is the data's true law. Names ending "
    "in _sim are simulated."
)
MEANS = "Mean ± standard error over replications, with their count in brackets."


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
    for name, title, meaning, text in views:
        rows = [
            [
                metric,
                method,
                *(cell_text(results, data, method, summaries[data, metric], text) for data in results.datas),
            ]
            for metric in _TABLE2
            for method in results.methods()
        ]
        notes = [f"{meaning} {MARKS}", *results.notes]
        yield Table(name, title, ["metric", "method", *results.datas], rows, notes, numbers_of(summaries))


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
            header, notes = ["metric", *results.methods(data)], [f"{MEANS} {MARKS}"]
            yield Table(file_name(data), f"All metrics on {data}", header, rows, notes, numbers_of(summaries))


def unseen_ihdp(results: Results) -> Iterator[Table]:
    if "noflite_auto" in results.methods("ihdp"):
        for table in details(results.only("ihdp", range(20, 100))):
            title = f"{table.title}, replications 20 to 99, which AutoNoflite was not developed on"
            yield replace(table, name=f"{table.name}_20_to_99", title=title)


def variants(results: Results) -> Iterator[Table]:
    """What each overridden setting changes: a method against the one that lacks only that override."""
    rows, numbers = [], []
    for data in results.datas:
        kinds = {e.method: {e.batch.model, *changes_of(e.batch, "model")} for e in results.entries if e.data == data}
        for method, base in product(kinds, kinds):
            if not (kinds[base] < kinds[method] and len(kinds[method] - kinds[base]) == 1):
                continue
            (change,) = kinds[method] - kinds[base]
            rows.append([data, base, change])
            for metric in _CHANGED:
                pair = results.values(data, metric).reindex(columns=[method, base]).dropna()
                gaps = pair[method] - pair[base]
                gap, p = gaps.mean(), paired_p(gaps.to_numpy())
                rows[-1].append(f"{gap:+.3f} (p {p:.2g}, n {len(pair)})" if len(pair) else "n/a")
                names = {"dataset": data, "method": base, "change": change, "metric": metric}
                numbers.append(names | {"difference": gap, "p": p, "replications": len(pair)})
    if rows:
        note = "The mean change in each metric, with the p-value of a paired test and the count of replications."
        yield Table(
            "variants", "What each setting changes", ["data set", "method", "change", *_CHANGED], rows, [note], numbers
        )


def leaderboards(results: Results, wanted: Sequence[str]) -> Iterator[Table]:
    """One table a data set and one row a method. Lacking all the wanted metrics, it shows the first it has."""
    for data in results.datas:
        metrics = [name for name in wanted if name in results.metrics(data)] or results.metrics(data)[: len(wanted)]
        summaries = [summarise(results, data, metric) for metric in metrics]
        rows = []
        for method in results.methods(data):
            count = max((found[method].replications for found in summaries if method in found), default=0)
            means = (_stressed(mean_text(s[method]), s[method]) if method in s else "n/a" for s in summaries)
            rows.append([method, str(count), *means])
        if summaries:
            yield Table(data, data, ["method", "n", *metrics], rows)


def file_name(label: str) -> str:
    return label if re.fullmatch(r"\w+", label) else f"{label.partition(' ')[0]}_{fingerprint.of_values(label)[:6]}"


def p_text(summary: Summary) -> str:
    return "best" if summary.best else f"{summary.p_against_best:.2g}" if np.isfinite(summary.p_against_best) else "n/a"


def _stressed(text: str, summary: Summary) -> str:
    return Bold(text) if summary.best else text


def cell_text(
    results: Results, data: str, method: str, summaries: dict[str, Summary], text: Callable[[Summary], str] = mean_text
) -> str:
    failed = results.failures[data, method]
    if method not in summaries:
        return f"{failed} failed" if failed else "n/a" if (data, method) in results.ran else "not run"
    summary = summaries[method]
    count = f"{summary.replications}, {failed} failed" if failed else summary.replications
    return _stressed(f"{text(summary)}{'†' * summary.tied} ({count})", summary)


def numbers_of(summaries: dict[tuple[str, str], dict[str, Summary]]) -> Sequence[dict[str, object]]:
    return [
        {"dataset": data, "metric": metric, "method": method, **asdict(summary)}
        for (data, metric), by_method in summaries.items()
        for method, summary in by_method.items()
    ]
