"""Plots of effect laws: one person, several people, and everyone. Each draws on the given axes or on new ones."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr

from noflite.arrays import Array
from noflite.distributions import Continuous, Discrete, Law

_MOST_ROWS = 1000


def plot_person(law: Law, row: int = 0, axes: Axes | None = None) -> Axes:
    """One row's law, with its mean, its 90% interval and the chance that the effect is positive."""
    one, axes = law[row], _axes(axes)
    _draw(axes, one, shade=f"P(effect > 0) = {one.prob_positive()[0]:.2f}")
    axes.axvline(one.mean()[0], color="black", linestyle="--", linewidth=1, label="mean")
    axes.plot(one.interval(0.9), [0, 0], color="black", linewidth=4, clip_on=False, label="90% interval")
    axes.legend()
    return axes


def plot_people(law: Law, rows: Sequence[int], labels: Sequence[str] | None = None, axes: Axes | None = None) -> Axes:
    axes = _axes(axes)
    for row, label in zip(rows, labels or [f"row {row}" for row in rows], strict=True):
        _draw(axes, law[row], label=label)
    axes.legend()
    return axes


def plot_population(law: Law, axes: Axes | None = None) -> Axes:
    """The law of the effect on a row picked at random, from up to 1,000 evenly spaced rows."""
    some, axes = law[:: -(-len(law) // _MOST_ROWS)], _axes(axes)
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


def _draw(axes: Axes, law: Law, label: str | None = None, shade: str | None = None) -> None:
    """The average of the rows' laws: masses where it has few values, else a density."""
    exact = isinstance(law, Discrete) and not law.binned
    points, heights = _masses(law) if isinstance(law, Discrete) and exact else _density(law)
    (line,) = axes.plot(points, heights, "o:" if exact else "-", label=label)
    if shade and exact:
        axes.vlines(points[points > 0], 0, heights[points > 0], line.get_color(), linewidth=8, alpha=0.3, label=shade)
    elif shade:
        axes.fill_between(points, heights, where=list(points > 0), alpha=0.3, linewidth=0, label=shade)
    axes.set_ylabel("probability" if exact else "density")
    axes.set_ylim(0, max(axes.get_ylim()[1], 1.3 * heights.max()))


def _masses(law: Discrete) -> tuple[Array, Array]:
    masses = np.diff(law.cumulative.mean(axis=0), prepend=0)
    return law.support[masses > 1e-4], masses[masses > 1e-4]


def _density(law: Law) -> tuple[Array, Array]:
    low, high = law.quantile(ndtr(np.array([-2.8, 2.8]))).T
    edges = np.linspace(np.quantile(low, 0.05), np.quantile(high, 0.95), 121 if isinstance(law, Continuous) else 31)
    return (edges[1:] + edges[:-1]) / 2, np.diff(law.cdf(edges[None]).mean(axis=0)) / np.diff(edges).clip(1e-300)
