"""The figure of the population's densities under control and under treatment."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from noflite.arrays import Array
from noflite.harness.current import ORACLE
from noflite.report.results import Entry, Results
from noflite.report.styles import ARMS
from noflite.report.tables import file_name

_MOST_COLUMNS = 4


def densities(results: Results, titles: Mapping[str, tuple[str, str]]) -> Iterator[tuple[str, Figure]]:
    """Draw one figure a data set, with one panel a method.

    Parameters
    ----------
    results : Results
    titles : mapping
        The data sets to draw, each with a title and the outcome's units. A store's only data set is always drawn.

    Yields
    ------
    tuple of str and Figure
        A file name and its figure.
    """
    for data in results.data_labels:
        entries = [entry for entry in results.entries if entry.data == data and entry.cell.details.get("densities")]
        if entries and (data in titles or len(results.data_labels) == 1):
            by_method = {entry.method: entry for entry in entries}
            methods = [method for method in results.methods(data) if method in by_method and method != ORACLE]
            title, units = titles.get(data, (f"The population's outcomes on {data}", "outcome"))
            shown = [by_method[method] for method in methods or [ORACLE]]
            yield f"densities_{file_name(data)}", _figure(shown, by_method.get(ORACLE), title, units)


def _figure(entries: list[Entry], truth: Entry | None, title: str, units: str) -> Figure:
    rows = math.ceil(len(entries) / _MOST_COLUMNS)
    columns = math.ceil(len(entries) / rows)
    figure = Figure((max(7.2 * min(columns, 3) / 3, 4.4), 1.5 * rows + 0.9))
    panels = figure.subplots(rows, columns, sharex=True, squeeze=False).ravel()
    for axes, entry in zip(panels, entries, strict=False):
        _panel(axes, entry, truth)
    for axes in panels[len(entries) :]:
        axes.remove()
    ranges = [arm["range"] for arm in (truth or entries[-1]).cell.details["densities"]]
    panels[0].set(xlim=(np.min(ranges), np.max(ranges)))
    for axes in panels[::columns]:
        axes.set(ylabel="density")
    for axes in panels[: len(entries)][-columns:]:
        axes.set(xlabel=units)
    figure.suptitle(title)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _panel(axes: Axes, entry: Entry, truth: Entry | None) -> None:
    if truth:
        for arm, (grid, density) in enumerate(_by_arm(truth)):
            axes.fill_between(grid, density, color=f"C{arm}", alpha=0.2, linewidth=0, label=f"true, {ARMS[arm]}")
    for arm, (grid, density) in enumerate(_by_arm(entry)):
        axes.plot(grid, density, color=f"C{arm}", label=f"under {ARMS[arm]}")
    axes.set(title=entry.method, ylim=(0, None))


def _by_arm(entry: Entry) -> Iterator[tuple[Array, Array]]:
    """Give each arm's grid of outcomes and its density there."""
    for arm in entry.cell.details["densities"]:
        yield np.linspace(arm["range"][0], arm["range"][1], len(arm["density"])), np.array(arm["density"])
