"""The figure of calibration: how often each method's central intervals hold the realised effect."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from noflite.arrays import Array
from noflite.report.cells import APART
from noflite.report.results import Results
from noflite.report.styles import line_style

_MOST_COLUMNS = 4

_Histograms = dict[str, dict[tuple[int, int], Array]]
"""Of PIT values, by method and then by replication and split."""


def calibration(results: Results) -> Iterator[tuple[str, Figure]]:
    """Draw coverage against the interval's level, one panel a data set, and give the figure with its file name."""
    histograms = {data: own for data in results.data_labels if (own := _histograms(results, data))}
    if not histograms:
        return
    methods_by_label = _lines(results, histograms)
    columns = min(len(histograms), _MOST_COLUMNS)
    rows = math.ceil(len(histograms) / columns)
    legend_columns = max(columns - 1, 2)
    legend_rows = math.ceil(len(methods_by_label) / legend_columns)
    figure = Figure((max(1.8 * columns, 4.4), 1.8 * rows + 0.3 + 0.16 * legend_rows))
    panels = {data: _panel(figure, data, rows, columns, index) for index, data in enumerate(histograms)}
    lines = {}
    for index, (label, drawn) in enumerate(methods_by_label.items()):
        style = line_style(label, index)
        if APART in label:
            style["linestyle"] = "-."
        for data, method in drawn:
            pooled = np.sum(list(histograms[data][method].values()), axis=0)
            (lines[label],) = panels[data].plot(*_coverage(pooled), **style)
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=legend_columns)
    yield "calibration", figure


def _histograms(results: Results, data: str) -> _Histograms:
    """Collect the histograms of one data set, with seeds averaged."""
    by_seed: dict[str, dict[tuple[int, int], list[Array]]] = {}
    for entry in results.entries:
        if entry.data == data and "calibration" in entry.cell.details:
            own = by_seed.setdefault(entry.method, {})
            own.setdefault((entry.cell.replication, entry.cell.split), []).append(entry.cell.details["calibration"])
    return {
        method: {split_id: np.mean(histograms, axis=0) for split_id, histograms in own.items()}
        for method, own in by_seed.items()
    }


def _lines(results: Results, histograms: dict[str, _Histograms]) -> dict[str, list[tuple[str, str]]]:
    """Give each label of the legend the data sets and methods that are drawn under it."""
    odd = {
        data: results.odd_ones(data, {method: frozenset(own) for method, own in by_method.items()})
        for data, by_method in histograms.items()
    }
    lines: dict[str, list[tuple[str, str]]] = {}
    for method, label, data_labels in results.versions(list(histograms)):
        for data in data_labels:
            if method in histograms[data]:
                shown = f"{label}{APART} (set apart)" if method in odd[data] else label
                lines.setdefault(shown, []).append((data, method))
    return lines


def _panel(figure: Figure, data: str, rows: int, columns: int, index: int) -> Axes:
    axes = figure.add_subplot(rows, columns, index + 1, aspect=1)
    axes.plot([0, 1], [0, 1], color="0.8", linewidth=3)
    axes.set(title=data, xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 0.9], yticks=[0, 0.5, 0.9])
    axes.set(xlabel="level of the interval", ylabel="" if index % columns else "effects inside it")
    return axes


def _coverage(histogram: Array) -> tuple[Array, Array]:
    """Give levels a below 1, and the coverage F((1 + a) / 2) - F((1 - a) / 2), where F is the PIT values' CDF."""
    cdf = np.r_[0, np.cumsum(histogram)] / histogram.sum()
    covered = (cdf - cdf[::-1])[len(cdf) // 2 :]
    levels = np.linspace(0, 1, len(covered))
    return levels[:-1], covered[:-1]
