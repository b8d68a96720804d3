"""Plots of the distributions of effects: for one person, for several people, and for everyone."""

import math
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
_LEAST_MASS = 1e-4  # a value with less probability isn't drawn
_HEADROOM = 1.3  # leaves space for the legend above the highest point
_DENSITY_BINS = 120
_HISTOGRAM_BINS = 30  # for draws and binned values, which would look ragged in finer bins
_LEAST_BIN_WIDTH = 1e-300
# A density is drawn between these quantiles of every row, but for the few rows that reach farthest.
_RANGE_LEVELS = ndtr(np.array([-2.8, 2.8]))
_FARTHEST_ROWS = 0.05


def plot_person(distribution: Distribution, row: int = 0, axes: Axes | None = None) -> Axes:
    """Draw one row's distribution, with its mean, its 90% interval and the chance that the effect is positive.

    Parameters
    ----------
    distribution : Distribution
        The distribution of each row's effect, as a model's ``effect_distribution`` gives it.
    row : int, default 0
        The position of the row.
    axes : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from noflite.distributions import Normal
    >>> effect = Normal(loc=np.array([0.0, 2.0]), scale=np.ones(2))
    >>> axes = plot_person(effect, row=1)
    """
    person = distribution[row]
    axes = _labelled_axes(axes)
    _draw(axes, person, shade_label=f"P(effect > 0) = {person.prob_positive()[0]:.2f}")
    axes.axvline(person.mean()[0], color="black", linestyle="--", linewidth=1, label="mean")
    axes.plot(person.interval(0.9), [0, 0], color="black", linewidth=4, clip_on=False, label="90% interval")
    axes.legend()
    return axes


def plot_people(
    distribution: Distribution, rows: Sequence[int], labels: Sequence[str] | None = None, axes: Axes | None = None
) -> Axes:
    """Draw the distributions of several rows together, one curve for each.

    Parameters
    ----------
    distribution : Distribution
        The distribution of each row's effect, as a model's ``effect_distribution`` gives it.
    rows : sequence of int
        The positions of the rows.
    labels : sequence of str, optional
        Their names in the legend. The default is their positions.
    axes : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from noflite.distributions import Normal
    >>> effect = Normal(loc=np.array([0.0, 2.0]), scale=np.ones(2))
    >>> axes = plot_people(effect, rows=[0, 1], labels=["no mean effect", "helped"])
    """
    axes = _labelled_axes(axes)
    labels = labels or [f"row {row}" for row in rows]
    for row, label in zip(rows, labels, strict=True):
        _draw(axes, distribution[row], label=label)
    axes.legend()
    return axes


def plot_population(distribution: Distribution, axes: Axes | None = None) -> Axes:
    """Draw the distribution of the effect on a row picked at random, and shade the share with a positive effect.

    Parameters
    ----------
    distribution : Distribution
        The distribution of each row's effect. Up to 1,000 evenly spaced rows of it are used.
    axes : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from noflite.distributions import Normal
    >>> effect = Normal(loc=np.array([0.0, 2.0]), scale=np.ones(2))
    >>> axes = plot_population(effect)
    """
    some = distribution[:: math.ceil(len(distribution) / _MOST_ROWS)]
    axes = _labelled_axes(axes)
    _draw(axes, some, shade_label=f"share with a positive effect: {some.prob_positive().mean():.2f}")
    axes.legend()
    return axes


def _labelled_axes(axes: Axes | None) -> Axes:
    if axes is None:
        from matplotlib import pyplot  # only here, as it chooses a graphical back end

        figure: Figure = pyplot.figure(figsize=(5, 3), layout="constrained")
        axes = figure.add_subplot()
    axes.set_xlabel("individual effect")
    return axes


def _draw(axes: Axes, distribution: Distribution, label: str | None = None, shade_label: str | None = None) -> None:
    """Draw the average of the rows' distributions. Given a `shade_label`, also shade the positive effects."""
    if isinstance(distribution, Discrete) and not distribution.binned:
        highest = _draw_masses(axes, distribution, label, shade_label)
    else:
        highest = _draw_density(axes, distribution, label, shade_label)
    _, top = axes.get_ylim()
    axes.set_ylim(0, max(top, _HEADROOM * highest))


def _draw_masses(axes: Axes, distribution: Discrete, label: str | None, shade_label: str | None) -> float:
    """Draw the probability of each value, and give the greatest."""
    masses = np.diff(distribution.cumulative.mean(axis=0), prepend=0)
    shown = masses > _LEAST_MASS
    values, masses = distribution.support[shown], masses[shown]
    (line,) = axes.plot(values, masses, "o:", label=label)
    if shade_label:
        positive = values > 0
        axes.vlines(values[positive], 0, masses[positive], line.get_color(), linewidth=8, alpha=0.3, label=shade_label)
    axes.set_ylabel("probability")
    return masses.max()


def _draw_density(axes: Axes, distribution: Distribution, label: str | None, shade_label: str | None) -> float:
    """Draw the density, and give its greatest value."""
    values, density = _binned_density(distribution)
    axes.plot(values, density, "-", label=label)
    if shade_label:
        axes.fill_between(values, density, where=list(values > 0), alpha=0.3, linewidth=0, label=shade_label)
    axes.set_ylabel("density")
    return density.max()


def _binned_density(distribution: Distribution) -> tuple[Array, Array]:
    """Give the middles of equal bins and the mean density in each. That needs only the CDF, so it works for draws."""
    low, high = distribution.quantile(_RANGE_LEVELS).T
    bins = _DENSITY_BINS if isinstance(distribution, Continuous) else _HISTOGRAM_BINS
    edges = np.linspace(np.quantile(low, _FARTHEST_ROWS), np.quantile(high, 1 - _FARTHEST_ROWS), bins + 1)
    masses = np.diff(distribution.cdf(edges[None]).mean(axis=0))
    return (edges[1:] + edges[:-1]) / 2, masses / np.diff(edges).clip(_LEAST_BIN_WIDTH)
