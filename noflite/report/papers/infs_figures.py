"""The INFs paper's figure of scores against the shift between the arms' covariates."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from noflite.report.cells import APART
from noflite.report.results import Results
from noflite.report.styles import ARMS, line_style
from noflite.report.summary import summarise

DENSITY_TITLES = {
    "polynomial": ("Two distributions with the same mean and variance (polynomial, b = 3)", "outcome"),
    "tobacco": ("Cigarette sales with and without Proposition 99", "packs a person a year"),
}
"""The data sets whose densities the paper draws, each with a title and the outcome's units."""

_WIDEST_RANGE = 6  # of log-probabilities shown, since one wild method would flatten the rest


def against_shift(results: Results) -> Iterator[tuple[str, Figure]]:
    """Draw each method's test log-probability on ``polynomial`` against its shift b, if there are two or more."""
    settings = {
        run.data_label: run.latest.config["dataset"]
        for run in results.ordered_runs
        if run.latest.dataset == "polynomial" and not run.column_tag
    }
    settings = {data: own for data, own in settings.items() if {"b", "rows"} <= set(own)}
    rows = min((own["rows"] for own in settings.values()), default=0)
    shifts = sorted((own["b"], data) for data, own in settings.items() if own["rows"] == rows)
    if len(shifts) < 2:
        return
    figure = Figure((7.2, 3))
    panels = figure.subplots(1, 2)
    for arm, axes in enumerate(panels):
        _panel(axes, results, shifts, arm)
    panels[0].set(ylabel="log-probability of test rows")
    figure.suptitle("polynomial: the score as overlap is lost (mean and standard error)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    yield "score_against_shift", figure


def _panel(axes: Axes, results: Results, shifts: list[tuple[float, str]], arm: int) -> None:
    columns = {data: summarise(results, data, f"log_prob_out_{arm}") for _, data in shifts}
    for index, (method, label, own) in enumerate(results.versions(list(columns))):
        points = [(b, columns[data][method]) for b, data in shifts if data in own and method in columns[data]]
        style = line_style(method, index)
        if style["linestyle"] != ":":
            style["linewidth"] = 2 if style["linestyle"] == "--" else 1
        if usual := [(b, summary.mean, summary.se) for b, summary in points if not summary.apart]:
            axes.errorbar(*np.transpose(usual), label=label, elinewidth=0.5, **style)
        if odd := [(b, summary.mean) for b, summary in points if summary.apart]:
            axes.plot(*np.transpose(odd), "x", color=style["color"], label=f"{label}{APART} (set apart)")
    means = [summary.mean for by_method in columns.values() for summary in by_method.values()]
    if means:
        axes.set_ylim(max(min(means), max(means) - _WIDEST_RANGE) - 0.2, max(means) + 0.2)
    axes.set(title=f"under {ARMS[arm]}", xlabel="shift b between the arms' covariates")
