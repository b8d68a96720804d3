"""Figures of scores: the paper's Figures 4 to 6, and calibration."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from noflite.arrays import Array
from noflite.harness.current import usual_places
from noflite.report.results import ORACLE, Results
from noflite.report.summary import direction, summarise
from noflite.report.tables import APART, file_name

_FIGURE_NUMBERS = {"ihdp": 4, "edu": 5, "news": 6}
_PANELS = {
    "ll_kde": "LL at the realised effect",
    "published_ll": "LL as published",
    "sqrt_pehe": "root PEHE",
    "iou": "IoU",
}
_SUBJECT = "noflite"


def truncation(results: Results) -> Iterator[tuple[str, Figure]]:
    for data in results.datas:
        curves = {metric: tails for metric in _PANELS if (tails := _tails(results, data, metric))}
        if not curves:
            continue
        figure = Figure((7.2, 2.3))
        figure.suptitle(f"Sensitivity to truncation on {data} (mean and standard error)")
        panels = figure.subplots(1, len(curves), squeeze=False)[0]
        for axes, (metric, tails) in zip(panels, curves.items(), strict=True):
            _truncation_panel(axes, results, data, metric, tails)
        figure.supxlabel("probability cut from each tail of each arm", size=8)
        yield truncation_name(data), figure


def truncation_name(data: str) -> str:
    """Name the figure of truncation on a data set, with its number in the paper if it has one."""
    number = _FIGURE_NUMBERS.get(data.removesuffix("_sim"))
    return (f"figure{number}_" if number else "") + f"truncation_{file_name(data)}"


def calibration(results: Results) -> Iterator[tuple[str, Figure]]:
    """Draw how often each method's central intervals hold the effect, one panel a data set."""
    counts = {data: by_method for data in results.datas if (by_method := _histograms(results, data))}
    if not counts:
        return
    odd = {data: results.odd_ones(data, {m: frozenset(own) for m, own in counts[data].items()}) for data in counts}
    curves: dict[str, list[tuple[str, str]]] = {}
    for method, label, datas in results.by_code(list(counts)):
        for data in datas:
            if method in counts[data]:
                shown = f"{label}{APART} (set apart)" if method in odd[data] else label
                curves.setdefault(shown, []).append((data, method))

    columns = min(len(counts), 4)
    rows = math.ceil(len(counts) / columns)
    legend_columns = max(columns - 1, 2)
    figure = Figure((max(1.8 * columns, 4.4), 1.8 * rows + 0.3 + 0.16 * math.ceil(len(curves) / legend_columns)))
    panels = {}
    for index, data in enumerate(counts):
        panels[data] = axes = figure.add_subplot(rows, columns, index + 1, aspect=1)
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=3)
        axes.set(title=data, xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 0.9], yticks=[0, 0.5, 0.9])
        axes.set(xlabel="level of the interval", ylabel="" if index % columns else "effects inside it")
    lines = {}
    for place, (label, own) in enumerate(curves.items()):
        colour, dashes = ("black", ":") if label == ORACLE else (f"C{place}", "--" if place > 6 else "-")
        if APART in label:
            dashes = "-."
        for data, method in own:
            histogram = np.sum(list(counts[data][method].values()), axis=0)
            cdf = np.r_[0, np.cumsum(histogram)] / histogram.sum()
            covered = (cdf - cdf[::-1])[len(cdf) // 2 :]
            levels = np.linspace(0, 1, len(covered))
            (lines[label],) = panels[data].plot(levels[:-1], covered[:-1], color=colour, linestyle=dashes)
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=legend_columns)
    yield "calibration", figure


def _histograms(results: Results, data: str) -> dict[str, dict[tuple[int, int], Array]]:
    """Of the PIT values, by method and then by replication and split, with seeds averaged."""
    by_seed: dict[str, dict[tuple[int, int], list[list[int]]]] = {}
    for entry in results.entries:
        if entry.data == data and "calibration" in entry.cell.details:
            own = by_seed.setdefault(entry.method, {})
            own.setdefault((entry.cell.replication, entry.cell.split), []).append(entry.cell.details["calibration"])
    return {
        method: {place: np.mean(histograms, axis=0) for place, histograms in own.items()}
        for method, own in by_seed.items()
    }


def _tails(results: Results, data: str, metric: str) -> list[str]:
    """Those that make one curve, by resting on the same replications."""
    names = [name for name in results.metrics(data) if name.startswith(f"{metric}@")]
    places = {name.partition("@")[2]: results.places(data, name).get(_SUBJECT) for name in names}
    usual = usual_places([own for own in places.values() if own])
    return sorted((tail for tail, own in places.items() if own == usual), key=float)


def _truncation_panel(axes: Axes, results: Results, data: str, metric: str, tails: list[str]) -> None:
    curve = [summarise(results, data, f"{metric}@{tail}")[_SUBJECT] for tail in tails]
    places, means, errors = range(len(tails)), np.array([s.mean for s in curve]), np.array([s.se for s in curve])
    axes.plot(places, means, marker="o", markersize=2.5, label=_SUBJECT)
    axes.fill_between(places, means - errors, means + errors, alpha=0.2, linewidth=0)
    shown = results.places(data, f"{metric}@{tails[0]}")[_SUBJECT]
    others = {
        method: results.values(data, metric, shown)[method].mean()
        for method, own in results.places(data, metric).items()
        if method != ORACLE and not method.startswith(_SUBJECT) and results.comparable(data, method) and shown <= own
    }
    if others:
        best = max(others, key=lambda method: direction(metric) * others[method])
        axes.axhline(others[best], color="C1", linestyle="--", label=f"best baseline: {best}")
    axes.set_xticks(places, tails, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_title(_PANELS[metric])
    low, high = axes.get_ylim()
    axes.set_ylim(low - 0.4 * (high - low), high)  # room for the legend
    axes.legend(loc="lower left", handlelength=1.4, borderpad=0)
