"""Plots of effect distributions: one person, several people, and everyone. Each draws on the given axes or on new ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from scipy.special import ndtr

from noflite.arrays import Array
from noflite.distributions import Continuous, Discrete, Distribution

STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.3,
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # labels hold users' text
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    # Okabe and Ito's colours, which stay distinct to the colour-blind.
    "axes.prop_cycle": cycler(color=["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999999"]),
}
"""The look of the figures in reports and pages."""

_MOST_ROWS = 1000


def plot_person(distribution: Distribution, row: int = 0, axes: Axes | None = None) -> Axes:
    """One row's distribution, with its mean, its 90% interval and the chance that the effect is positive."""
    one, axes = distribution[row], _axes(axes)
    _draw(axes, one, shade=f"P(effect > 0) = {one.prob_positive()[0]:.2f}")
    axes.axvline(one.mean()[0], color="black", linestyle="--", linewidth=1, label="mean")
    axes.plot(one.interval(0.9), [0, 0], color="black", linewidth=4, clip_on=False, label="90% interval")
    axes.legend()
    return axes


def plot_people(
    distribution: Distribution, rows: Sequence[int], labels: Sequence[str] | None = None, axes: Axes | None = None
) -> Axes:
    axes = _axes(axes)
    for row, label in zip(rows, labels or [f"row {row}" for row in rows], strict=True):
        _draw(axes, distribution[row], label=label)
    axes.legend()
    return axes


def plot_population(distribution: Distribution, axes: Axes | None = None) -> Axes:
    """The distribution of the effect on a row picked at random, from up to 1,000 evenly spaced rows."""
    some, axes = distribution[:: -(-len(distribution) // _MOST_ROWS)], _axes(axes)
    _draw(axes, some, shade=f"share with a positive effect: {some.prob_positive().mean():.2f}")
    axes.legend()
    return axes


def _axes(axes: Axes | None) -> Axes:
    if axes is None:
        from matplotlib import pyplot

        figure: Figure = pyplot.figure(figsize=(5, 3), layout="constrained")
        axes = figure.add_subplot()
    axes.set_xlabel("individual effect")
    return axes


def _draw(axes: Axes, distribution: Distribution, label: str | None = None, shade: str | None = None) -> None:
    """The average of the rows' distributions: masses where it has few values, else a density."""
    exact = isinstance(distribution, Discrete) and not distribution.binned
    points, heights = _masses(distribution) if isinstance(distribution, Discrete) and exact else _density(distribution)
    (line,) = axes.plot(points, heights, "o:" if exact else "-", label=label)
    if shade and exact:
        axes.vlines(points[points > 0], 0, heights[points > 0], line.get_color(), linewidth=8, alpha=0.3, label=shade)
    elif shade:
        axes.fill_between(points, heights, where=list(points > 0), alpha=0.3, linewidth=0, label=shade)
    axes.set_ylabel("probability" if exact else "density")
    axes.set_ylim(0, max(axes.get_ylim()[1], 1.3 * heights.max()))


def _masses(distribution: Discrete) -> tuple[Array, Array]:
    masses = np.diff(distribution.cumulative.mean(axis=0), prepend=0)
    return distribution.support[masses > 1e-4], masses[masses > 1e-4]


def _density(distribution: Distribution) -> tuple[Array, Array]:
    low, high = distribution.quantile(ndtr(np.array([-2.8, 2.8]))).T
    edges = np.linspace(
        np.quantile(low, 0.05), np.quantile(high, 0.95), 121 if isinstance(distribution, Continuous) else 31
    )
    return (edges[1:] + edges[:-1]) / 2, np.diff(distribution.cdf(edges[None]).mean(axis=0)) / np.diff(edges).clip(
        1e-300
    )
