"""The tables of scores that any store gets."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from noflite.harness.runs import KEY_LENGTH, Run
from noflite.io import fingerprint
from noflite.metrics import population
from noflite.report import cells, notes
from noflite.report.cells import APART, APART_MEANING, cell_text
from noflite.report.formats import Table
from noflite.report.results import MethodVersion, Results
from noflite.report.summary import Summary, paired_gaps, paired_p, summarise

_OVERVIEW_METRICS = ("ll_kde", "sqrt_pehe", "iou", "coverage")
_VARIANT_METRICS = ("ll_kde", "ll_exact", "sqrt_pehe")
_MEANS = "Mean ± standard error over replications, with their count in brackets."
_POPULATION_NAMES = "in: the training rows. out: the test rows. 0: under control. 1: under treatment."

_Columns = dict[tuple[str, str], dict[str, Summary]]
"""For each data set and metric, the summary of each method."""


class _View(NamedTuple):
    """One of the three tables that show the same scores: their means, their medians or their tests."""

    name: str
    title: str
    meaning: str
    text: Callable[[Summary], str]


_EFFECT_VIEWS = (
    _View("table2", "Table 2, with the proper metrics", _MEANS, cells.mean_text),
    _View(
        "table2_medians",
        "Table 2, medians",
        "Median over replications, with their count in brackets.",
        cells.median_text,
    ),
    _View(
        "table2_tests",
        "Table 2, paired tests",
        "The p-value against the best, and the count of replications.",
        cells.p_text,
    ),
)
_POPULATION_VIEWS = (
    _View("population", "Interventional distributions", _MEANS, cells.mean_text),
    _View(
        "population_medians", "Interventional distributions, medians", "Median over replications.", cells.median_text
    ),
    _View(
        "population_tests", "Interventional distributions, paired tests", "The p-value against the best.", cells.p_text
    ),
)


def overviews(results: Results) -> Iterator[Table]:
    """Tabulate the main metrics of individual effects, one column a data set, as the NOFLITE paper's Table 2 does."""
    if not results.data_labels:
        return
    columns = _columns(results, results.data_labels, _OVERVIEW_METRICS)
    versions = results.versions(results.data_labels)

    def cell(view: _View, metric: str, version: MethodVersion, data: str) -> str:
        if data in version.data_labels:
            return cell_text(results, data, version.method, columns[data, metric], view.text)
        return "other code" if results.run_of(data, version.method) else "not run"

    for view in _EFFECT_VIEWS:
        rows = [
            [metric, version.label, *(cell(view, metric, version, data) for data in results.data_labels)]
            for metric in _OVERVIEW_METRICS
            for version in versions
        ]
        header = ["metric", "method", *results.data_labels]
        own_notes = [f"{view.meaning} {cells.legend(columns.values())}", *results.notes]
        yield Table(view.name, view.title, header, rows, own_notes, _numbers(columns))


def population_overviews(results: Results) -> Iterator[Table]:
    """Tabulate the metrics of interventional distributions, one row for each method on each data set."""
    metrics = population.SCORED
    data_labels = [data for data in results.data_labels if set(results.metrics(data)) & set(metrics)]
    if not data_labels:
        return
    columns = _columns(results, data_labels, list(metrics))
    for view in _POPULATION_VIEWS:
        rows = [
            [data, method, *(cell_text(results, data, method, columns[data, metric], view.text) for metric in metrics)]
            for data in data_labels
            for method in results.methods(data)
        ]
        own_notes = [f"{_POPULATION_NAMES} {view.meaning} {cells.legend(columns.values())}", *results.notes]
        yield Table(view.name, view.title, ["data set", "method", *metrics], rows, own_notes, _numbers(columns))


def details(results: Results) -> Iterator[Table]:
    """Tabulate every metric but the truncated ones, one table a data set."""
    for data in results.data_labels:
        if metrics := [name for name in results.metrics(data) if "@" not in name]:
            columns = _columns(results, [data], metrics)
            methods = results.methods(data)
            rows = [
                [metric, *(cell_text(results, data, method, columns[data, metric]) for method in methods)]
                for metric in metrics
            ]
            own_notes = [f"{_MEANS} {cells.legend(columns.values())}"]
            title = f"All metrics on {data}"
            yield Table(file_name(data), title, ["metric", *methods], rows, own_notes, _numbers(columns))


def variants(results: Results) -> Iterator[Table]:
    """Tabulate what each overridden setting changes: a method against the one that lacks only that override.

    Two runs are compared only if neither is set apart, and then on the replications that both have.
    """
    rows = []
    numbers = []
    for run, base, override in _pairs_one_override_apart(results):
        data = run.data_label
        if run.apart or base.apart:
            rows.append([data, base.label, override + run.tag, *("not compared" for _ in _VARIANT_METRICS)])
            continue
        changes = {metric: _change(results, metric, run, base) for metric in _VARIANT_METRICS}
        rows.append([data, base.label, override, *(change.text for change in changes.values())])
        for metric, change in changes.items():
            names = {"dataset": data, "method": base.label, "change": override, "metric": metric}
            numbers.append(names | change._asdict())
    if rows:
        own_notes = ["The mean change in each metric, with the p-value of a paired test and the count of replications."]
        if any(row["apart"] for row in numbers):
            own_notes.append(
                f"{APART}: on the replications that the two share, which may not be those of the other rows."
            )
        header = ["data set", "method", "change", *_VARIANT_METRICS]
        yield Table("variants", "What each setting changes", header, rows, own_notes, numbers)


def leaderboards(results: Results, wanted: Sequence[str]) -> Iterator[Table]:
    """Tabulate the `wanted` metrics, one table a data set and one row a method.

    A data set that has none of those metrics shows the first ones that it has.
    """
    for data in results.data_labels:
        metrics = [name for name in wanted if name in results.metrics(data)] or results.metrics(data)[: len(wanted)]
        if not metrics:
            continue
        columns = [summarise(results, data, metric) for metric in metrics]
        rows = [_leaderboard_row(method, columns) for method in results.methods(data)]
        own_notes = [APART_MEANING] if cells.any_apart(columns) else []
        for method in results.methods(data):
            own_notes += notes.on_code([run for run in results.ordered_runs if run.label == method])
        yield Table(data, data, ["method", "n", *metrics], rows, own_notes)


def file_name(label: str) -> str:
    """Make a safe file name of a label. One with overrides or a tag gets a checksum in their place."""
    if re.fullmatch(r"\w+", label):
        return label
    return f"{label.partition(' ')[0]}_{fingerprint.of_values(label)[:KEY_LENGTH]}"


def checksummed_names(results: Results, folder: Path, prefix: str = "") -> set[str]:
    """Find the stems of a folder's files that are `prefix` and what `file_name` makes of a tagged data set."""
    datasets = "|".join(re.escape(run.latest.dataset) for run in results.runs)
    pattern = re.compile(rf"{prefix}({datasets})_[0-9a-f]{{{KEY_LENGTH}}}(_20_to_99)?")
    return {path.stem for path in folder.glob("*") if pattern.fullmatch(path.stem)}


class _Change(NamedTuple):
    """The mean change in one metric, and its paired test."""

    difference: float
    p: float
    replications: int
    apart: bool

    @property
    def text(self) -> str:
        if not self.replications:
            return "n/a"
        mark = APART if self.apart else ""
        return f"{self.difference:+.3f}{mark} (p {self.p:.2g}, n {self.replications})"


def _change(results: Results, metric: str, run: Run, base: Run) -> _Change:
    gaps = paired_gaps(results, run.data_label, metric, run.label, base.label)
    if not len(gaps):
        return _Change(np.nan, np.nan, 0, apart=False)
    summaries = summarise(results, run.data_label, metric)
    return _Change(gaps.mean(), paired_p(gaps), len(gaps), summaries[run.label].apart or summaries[base.label].apart)


def _pairs_one_override_apart(results: Results) -> Iterator[tuple[Run, Run, str]]:
    """Give each run with the run that lacks just one of its overrides, and that override."""
    for data in results.data_labels:
        runs = [run for run in results.ordered_runs if run.data_label == data]
        parts = {run: {run.latest.model, *run.overrides_of("model")} for run in runs}
        for run, base in permutations(runs, 2):
            if parts[base] < parts[run] and len(parts[run]) == len(parts[base]) + 1:
                (override,) = parts[run] - parts[base]
                yield run, base, override


def _leaderboard_row(method: str, columns: list[dict[str, Summary]]) -> list[str]:
    """Write one method's row. A cell gives its own count of replications if that isn't the row's."""
    own = [by_method.get(method) for by_method in columns]
    count = max((summary.replications for summary in own if summary), default=0)
    row = [method, str(count)]
    for summary in own:
        if summary is None:
            row.append("n/a")
        else:
            ending = "" if summary.replications == count else f" ({summary.replications})"
            row.append(cells.marked(cells.mean_text(summary), summary, ending))
    return row


def _columns(results: Results, data_labels: Sequence[str], metrics: Sequence[str]) -> _Columns:
    return {(data, metric): summarise(results, data, metric) for data in data_labels for metric in metrics}


def _numbers(columns: _Columns) -> list[dict[str, object]]:
    return [
        {"dataset": data, "metric": metric, "method": method, **asdict(summary)}
        for (data, metric), by_method in columns.items()
        for method, summary in by_method.items()
    ]
