"""Figures 4 to 6 of the NOFLITE paper: its scores as the tails of each arm's distribution are cut."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from noflite.harness.current import ORACLE
from noflite.report.results import Results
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


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Draw one figure for each data set on which NOFLITE has truncated scores, and give it with its file name."""
    for data in results.data_labels:
        tails_by_metric = {metric: tails for metric in _PANELS if (tails := _tails(results, data, metric))}
        if not tails_by_metric:
            continue
        figure = Figure((7.2, 2.3))
        figure.suptitle(f"Sensitivity to truncation on {data} (mean and standard error)")
        panels = figure.subplots(1, len(tails_by_metric), squeeze=False)[0]
        for axes, (metric, tails) in zip(panels, tails_by_metric.items(), strict=True):
            _panel(axes, results, data, metric, tails)
        figure.supxlabel("probability cut from each tail of each arm", size=8)
        yield figure_name(data), figure


def figure_name(data: str) -> str:
    """Name the figure of a data set, with its number in the paper if it has one."""
    number = _FIGURE_NUMBERS.get(data.removesuffix("_sim"))
    return (f"figure{number}_" if number else "") + f"truncation_{file_name(data)}"


def _tails(results: Results, data: str, metric: str) -> list[str]:
    """List the tail probabilities that make one line, by resting on the same replications."""
    names = [name for name in results.metrics(data) if name.startswith(f"{metric}@")]
    split_ids = {name.partition("@")[2]: results.split_ids(data, name).get(_SUBJECT) for name in names}
    counts = Counter(own for own in split_ids.values() if own)
    if not counts:
        return []
    chosen = max(counts, key=lambda own: (counts[own] > 1, len(own), counts[own]))
    return sorted((tail for tail, own in split_ids.items() if own == chosen), key=float)


def _panel(axes: Axes, results: Results, data: str, metric: str, tails: list[str]) -> None:
    summaries = [summarise(results, data, f"{metric}@{tail}")[_SUBJECT] for tail in tails]
    positions = range(len(tails))
    means = np.array([summary.mean for summary in summaries])
    errors = np.array([summary.se for summary in summaries])
    axes.plot(positions, means, marker="o", markersize=2.5, label=_SUBJECT)
    axes.fill_between(positions, means - errors, means + errors, alpha=0.2, linewidth=0)
    shown = results.split_ids(data, f"{metric}@{tails[0]}")[_SUBJECT]
    baselines = {
        method: results.values(data, metric, shown)[method].mean()
        for method, own in results.split_ids(data, metric).items()
        if method != ORACLE and not method.startswith(_SUBJECT) and results.comparable(data, method) and shown <= own
    }
    if baselines:
        best = max(baselines, key=lambda method: direction(metric) * baselines[method])
        axes.axhline(baselines[best], color="C1", linestyle="--", label=f"best baseline: {best}")
    axes.set_xticks(positions, tails, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_title(_PANELS[metric])
    low, high = axes.get_ylim()
    axes.set_ylim(low - 0.4 * (high - low), high)  # room for the legend
    axes.legend(loc="lower left", handlelength=1.4, borderpad=0)
