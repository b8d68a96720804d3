"""Figures 1 and 3 of the NOFLITE paper: what an effect's density is for, and predicted ones."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from noflite.arrays import Array
from noflite.report.results import Results

INDIVIDUALS = "figure3_individuals"
_EFFECT = "individual effect"
_UTILITIES: dict[str, Callable[[Array], Array]] = {
    "risk-neutral": lambda effect: effect,
    "losses count five times": lambda effect: np.minimum(effect, 5 * effect),
    "only the sign counts": np.sign,
}


def utilities() -> Figure:
    """Draw Figure 1, an illustration of expected utilities that rests on no data."""
    figure = Figure((7, 3.6))
    (one_density, three_densities), (three_utilities, one_utility) = figure.subplots(2, 2, sharex=True, sharey="row")
    grid = np.linspace(-12, 12, 4801)
    distributions = {
        "narrow": stats.norm.pdf(grid, 0.6, 0.4),
        "wide": stats.norm.pdf(grid, 0.6, 1.5),
        "two groups": 0.75 * stats.norm.pdf(grid, 1.3, 0.45) + 0.25 * stats.norm.pdf(grid, -1.5, 0.6),
    }

    def expected(density: Array, utility: Callable[[Array], Array]) -> str:
        return f"E[u] = {np.trapezoid(density * utility(grid), grid):.2f}".replace("-", "\N{MINUS SIGN}")

    one_density.fill_between(grid, distributions["two groups"], color="0.85", edgecolor="0.3")
    for name, utility in _UTILITIES.items():
        three_utilities.plot(grid, utility(grid), label=f"{name}: {expected(distributions['two groups'], utility)}")
    averse = _UTILITIES["losses count five times"]
    for name, density in distributions.items():
        three_densities.plot(grid, density, label=f"{name}: {expected(density, averse)}")
    one_utility.plot(grid, averse(grid), color="0.3", label="losses count five times")
    one_density.set(title="(a) One effect density, three utilities", ylabel="density", ylim=(0, 1.3))
    three_densities.set(title="(b) One utility, three densities with the same mean")
    three_utilities.set(xlabel=_EFFECT, ylabel="utility u", xlim=(-4, 4), ylim=(-5, 7))
    one_utility.set(xlabel=_EFFECT)
    for axes in (three_utilities, three_densities, one_utility):
        axes.legend(loc="upper left", handlelength=1.2)
    return figure


def individuals(results: Results) -> Iterator[tuple[str, Figure]]:
    """Draw Figure 3, NOFLITE's distributions for the first test rows of News, its stand-in, IHDP or any data set."""
    entries = [entry for entry in results.entries if entry.method == "noflite" and entry.cell.details.get("examples")]
    if not entries:
        return
    entry = min(entries, key=lambda entry: (entry.data != "news", entry.data != "news_sim", entry.data != "ihdp"))
    rows = entry.cell.details["examples"]
    row = rows[0]
    grid, density = _density(row)
    low, lower, median, upper, high = row["quantiles"]

    figure = Figure((7, 4))
    figure.suptitle(f"NOFLITE's effect distributions on {entry.data}, replication 0")
    axes = figure.subplot_mosaic("abc;ddd")
    _shaded(axes["a"], grid, density, (grid >= low) & (grid <= high), "90% interval")
    axes["a"].axvline(row["mean"], ymax=0.72, color="C0", linestyle="--", label="mean")
    axes["a"].set(title="(a) The first test row", ylabel="density")
    box = {"whislo": low, "q1": lower, "med": median, "q3": upper, "whishi": high}
    axes["b"].bxp([box], showfliers=False, widths=0.4, medianprops={"color": "C0"})
    axes["b"].set(title="(b) Its quartiles and 90% interval", ylabel=_EFFECT, xticks=[])
    axes["a"].axvline(row["realised"], ymax=0.72, color="C1", label="realised")
    axes["b"].axhline(row["realised"], color="C1")
    _shaded(axes["c"], grid, density, grid > 0, f"P(effect > 0) = {row['p_positive']:.2f}")
    axes["c"].set(title="(c) Its probability of benefit", ylabel="density")
    for name in "ac":
        axes[name].legend(loc="upper center", ncols=2, columnspacing=1, handlelength=1.2)
    for index, other in enumerate(rows):
        axes["d"].plot(*_density(other), label=f"row {index}")
    axes["d"].set(title=f"(d) The first {len(rows)} test rows", xlabel=_EFFECT, ylabel="density", ylim=(0, None))
    axes["d"].legend(loc="center left", bbox_to_anchor=(1, 0.5))
    yield INDIVIDUALS, figure


def _density(row: dict[str, Any]) -> tuple[Array, Array]:
    """Give a fine grid of effects, and a stored row's density on it."""
    grid = np.linspace(row["range"][0], row["range"][1], 600)
    return grid, np.interp(grid, np.linspace(grid[0], grid[-1], len(row["density"])), row["density"])


def _shaded(axes: Axes, grid: Array, density: Array, where: Any, label: str) -> None:
    axes.plot(grid, density, color="C0")
    axes.fill_between(grid, density, where=where, color="C0", alpha=0.25, linewidth=0, label=label)
    axes.set(xlabel=_EFFECT, ylim=(0, 1.45 * density.max()))
