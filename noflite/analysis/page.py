"""The findings of a fit as one self-contained HTML page."""

import base64
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from noflite.analysis.assessment import Assessment
from noflite.analysis.description import describe
from noflite.analysis.findings import Findings
from noflite.io.pages import write_page
from noflite.observed import representative_rows
from noflite.plots import STYLE, plot_people, plot_population

_ARMS = ("control", "treated")
_ROWS_SHOWN = 300


def write_checks(findings: Findings, path: Path) -> None:
    """Write what was read, the findings and their figures."""
    order, weight = findings.assessment.order, findings.assessment.rows.weight
    shown = order[representative_rows(len(order), weight, _ROWS_SHOWN)]
    distribution = findings.model.effect_distribution(findings.data.x.iloc[shown])
    typical = np.argsort(distribution.mean())[(len(distribution) * np.array([0.1, 0.5, 0.9])).astype(int)].tolist()
    people = partial(plot_people, distribution, typical, ["low mean effect", "middle", "high"])
    figures = {
        "Each row's chance of being treated, by arm": _image(partial(_overlap, findings.assessment)),
        "Held-out calibration: on the diagonal is right": _image(partial(_calibration, findings.assessment)),
        "The effect on a person picked at random": _image(partial(plot_population, distribution)),
        "Three people, at the 10th, 50th and 90th percentile of mean effect": _image(people),
    }
    sections = describe(findings.data) | findings.cautions | findings.sections()
    content = {"data": findings.data, "sections": sections, "figures": figures}
    write_page(Path(__file__).with_name("page.html"), content, path)


def _image(draw: Callable[[Axes], object]) -> str:
    with mpl.rc_context(STYLE), io.BytesIO() as buffer:
        figure = Figure((3.6, 2.5))
        draw(figure.add_subplot())
        figure.savefig(buffer, format="png")
        return base64.b64encode(buffer.getvalue()).decode()


def _overlap(found: Assessment, axes: Axes) -> None:
    for arm, name in enumerate(_ARMS):
        axes.hist(found.rows.propensity[found.rows.treated == arm], 40, range=(0, 1), alpha=0.6, label=name)
    axes.set(xlabel="chance of being treated", ylabel="rows")
    axes.legend()


def _calibration(found: Assessment, axes: Axes) -> None:
    levels = np.linspace(0, 1, 21)
    axes.plot([0, 1], [0, 1], color="0.8", linewidth=3)
    for arm, name in enumerate(_ARMS):
        axes.plot(levels, [found.coverage(level, arm) for level in levels], label=name)
    axes.set(xlabel="level of the interval", ylabel="outcomes inside it")
    axes.legend()
