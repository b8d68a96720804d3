"""The INFs paper's figures: population densities, and scores against the shift between the arms."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from noflite.report.results import ORACLE, Entry, Results
from noflite.report.summary import summarise
from noflite.report.tables import APART, file_name

_ARMS = ("control", "treatment")
_TITLES = {
    "polynomial": ("Two distributions with the same mean and variance (polynomial, b = 3)", "outcome"),
    "tobacco": ("Cigarette sales with and without Proposition 99", "packs a person a year"),
}


def densities(results: Results) -> Iterator[tuple[str, Figure]]:
    """One panel a method, for data whose point is the picture, or for the only data set that there is."""
    for data in results.datas:
        drawn = {e.method: e for e in results.entries if e.data == data and e.cell.details.get("densities")}
        if not drawn or not (data in _TITLES or len(results.datas) == 1):
            continue
        methods = [method for method in results.methods(data) if method in drawn and method != ORACLE] or [ORACLE]
        rows = -(-len(methods) // 4)
        columns = -(-len(methods) // rows)
        figure = Figure((max(7.2 * min(columns, 3) / 3, 4.4), 1.5 * rows + 0.9))
        title, units = _TITLES.get(data, (f"The population's outcomes on {data}", "outcome"))
        panels = figure.subplots(rows, columns, sharex=True, squeeze=False).ravel()
        for axes, method in zip(panels, methods, strict=False):
            _density_panel(axes, drawn[method], drawn.get(ORACLE))
        for axes in panels[len(methods) :]:
            axes.remove()
        ranges = [arm["range"] for arm in drawn.get(ORACLE, drawn[methods[-1]]).cell.details["densities"]]
        panels[0].set(xlim=(np.min(ranges), np.max(ranges)))
        for axes in panels[::columns]:
            axes.set(ylabel="density")
        for axes in panels[: len(methods)][-columns:]:
            axes.set(xlabel=units)
        figure.suptitle(title)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
        yield f"densities_{file_name(data)}", figure


def against_shift(results: Results) -> Iterator[tuple[str, Figure]]:
    settings = {e.data: e.batch.config["dataset"] for e in results.entries if e.batch.dataset == "polynomial"}
    settings = {data: own for data, own in settings.items() if {"b", "rows"} <= set(own)}
    rows = min((own["rows"] for own in settings.values()), default=0)
    shifts = sorted((own["b"], data) for data, own in settings.items() if own["rows"] == rows)
    if len(shifts) < 2:
        return
    curves = results.by_code([data for _, data in shifts])
    figure = Figure((7.2, 3))
    panels = figure.subplots(1, 2)
    for arm, axes in enumerate(panels):
        found = {data: summarise(results, data, f"log_prob_out_{arm}") for _, data in shifts}
        for place, (method, label, own) in enumerate(curves):
            points = [(b, found[data][method]) for b, data in shifts if data in own and method in found[data]]
            style = _line(method, place)
            if usual := [(b, summary.mean, summary.se) for b, summary in points if not summary.apart]:
                axes.errorbar(*np.transpose(usual), label=label, elinewidth=0.5, **style)
            if odd := [(b, summary.mean) for b, summary in points if summary.apart]:
                axes.plot(*np.transpose(odd), "x", color=style["color"], label=f"{label}{APART} (set apart)")
        means = [summary.mean for own in found.values() for summary in own.values()]
        if means:  # one wild method would flatten the rest
            axes.set_ylim(max(min(means), max(means) - 6) - 0.2, max(means) + 0.2)
        axes.set(title=f"under {_ARMS[arm]}", xlabel="shift b between the arms' covariates")
    panels[0].set(ylabel="log-probability of test rows")
    figure.suptitle("polynomial: the score as overlap is lost (mean and standard error)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    yield "score_against_shift", figure


def _line(method: str, place: int) -> dict[str, Any]:
    if method == ORACLE:
        return {"color": "black", "linestyle": ":"}
    return {"color": f"C{place}", "linestyle": "--" if place > 6 else "-", "linewidth": 1 + (place > 6)}


def _density_panel(axes: Axes, entry: Entry, truth: Entry | None) -> None:
    def curves(of: Entry) -> Iterator[tuple[Any, Any]]:
        for arm in of.cell.details["densities"]:
            yield np.linspace(arm["range"][0], arm["range"][1], len(arm["density"])), arm["density"]

    for arm, curve in enumerate(curves(truth) if truth else ()):
        axes.fill_between(*curve, color=f"C{arm}", alpha=0.2, linewidth=0, label=f"true, {_ARMS[arm]}")
    for arm, curve in enumerate(curves(entry)):
        axes.plot(*curve, color=f"C{arm}", label=f"under {_ARMS[arm]}")
    axes.set(title=entry.method, ylim=(0, None))
