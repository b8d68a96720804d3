"""The figures, each as PNG and PDF."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from noflite.files import atomically
from noflite.report import density_figures, score_figures
from noflite.report.results import Results

_STYLE: Any = {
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


def write_figures(results: Results, folder: Path) -> None:
    with mpl.rc_context(_STYLE):
        for name, figure in _figures(results):
            for suffix, metadata in ((".png", {}), (".pdf", {"CreationDate": None})):
                with atomically(folder / f"{name}{suffix}") as draft:
                    figure.savefig(draft, metadata=metadata)


def _figures(results: Results) -> Iterator[tuple[str, Figure]]:
    yield "figure1_utilities", density_figures.utilities()
    yield from density_figures.individuals(results)
    yield from score_figures.truncation(results)
    yield from score_figures.calibration(results)
