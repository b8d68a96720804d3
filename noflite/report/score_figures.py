"""Figures of scores: the paper's Figures 4 to 6, and calibration."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from noflite.report.results import ORACLE, Results
from noflite.report.summary import direction, summarise
from noflite.report.tables import file_name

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
        number = _FIGURE_NUMBERS.get(data.removesuffix("_sim"))
        yield (f"figure{number}_" if number else "") + f"truncation_{file_name(data)}", figure


def calibration(results: Results) -> Iterator[tuple[str, Figure]]:
    counts: dict[str, dict[str, list[list[int]]]] = {data: {} for data in results.datas}
    for entry in results.entries:
        if not entry.cell.error:
            counts[entry.data].setdefault(entry.method, []).append(entry.cell.details["calibration"])
    counts = {data: by_method for data, by_method in counts.items() if by_method}
    if not counts:
        return
    columns = min(len(counts), 4)
    rows = -(-len(counts) // columns)
    methods, lines, legend_columns = results.methods(), {}, max(columns - 1, 2)
    figure = Figure((max(1.8 * columns, 4.4), 1.8 * rows + 0.3 + 0.16 * -(-len(methods) // legend_columns)))
    for index, (data, by_method) in enumerate(counts.items()):
        axes = figure.add_subplot(rows, columns, index + 1, aspect=1)
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=3)
        for method, histograms in by_method.items():
            cdf = np.r_[0, np.cumsum(np.sum(histograms, axis=0))] / np.sum(histograms)
            covered = (cdf - cdf[::-1])[len(cdf) // 2 :]
            place = methods.index(method)
            colour, dashes = ("black", ":") if method == ORACLE else (f"C{place}", "--" if place > 6 else "-")
            (lines[method],) = axes.plot(
                np.linspace(0, 1, len(covered))[:-1], covered[:-1], color=colour, linestyle=dashes
            )
        axes.set(title=data, xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 0.9], yticks=[0, 0.5, 0.9])
        axes.set(xlabel="level of the interval", ylabel="effects inside it" * (index % columns == 0))
    shown = [method for method in methods if method in lines]
    figure.legend([lines[method] for method in shown], shown, loc="outside lower center", ncols=legend_columns)
    yield "calibration", figure


def _tails(results: Results, data: str, metric: str) -> list[str]:
    names = [name for name in results.metrics(data) if name.startswith(f"{metric}@")]
    return sorted((name.partition("@")[2] for name in names if _SUBJECT in results.values(data, name)), key=float)


def _truncation_panel(axes: Axes, results: Results, data: str, metric: str, tails: list[str]) -> None:
    curve = [summarise(results, data, f"{metric}@{tail}")[_SUBJECT] for tail in tails]
    places, means, errors = range(len(tails)), np.array([s.mean for s in curve]), np.array([s.se for s in curve])
    axes.plot(places, means, marker="o", markersize=2.5, label=_SUBJECT)
    axes.fill_between(places, means - errors, means + errors, alpha=0.2, linewidth=0)
    others = {
        method: summary.mean
        for method, summary in summarise(results, data, metric).items()
        if method != ORACLE and not method.startswith(_SUBJECT)
    }
    if others:
        best = max(others, key=lambda method: direction(metric) * others[method])
        axes.axhline(others[best], color="C1", linestyle="--", label=f"best baseline: {best}")
    axes.set_xticks(places, tails, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_title(_PANELS[metric])
    low, high = axes.get_ylim()
    axes.set_ylim(low - 0.4 * (high - low), high)  # room for the legend
    axes.legend(loc="lower left", handlelength=1.4, borderpad=0)
