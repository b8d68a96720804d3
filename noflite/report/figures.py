"""The figures, each as PNG and PDF."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from noflite.files import atomically
from noflite.report import density_figures, score_figures
from noflite.report.results import Results
from noflite.style import STYLE


def write_figures(results: Results, folder: Path) -> None:
    with mpl.rc_context(STYLE):
        for name, figure in _figures(results):
            for suffix, metadata in ((".png", {}), (".pdf", {"CreationDate": None})):
                with atomically(folder / f"{name}{suffix}") as draft:
                    figure.savefig(draft, metadata=metadata)


def _figures(results: Results) -> Iterator[tuple[str, Figure]]:
    yield "figure1_utilities", density_figures.utilities()
    yield from density_figures.individuals(results)
    yield from score_figures.truncation(results)
    yield from score_figures.calibration(results)
