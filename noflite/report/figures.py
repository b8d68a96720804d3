"""The figures, each as PNG and PDF."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from noflite.files import atomically
from noflite.harness.store import Batch
from noflite.report import density_figures, population_figures, score_figures
from noflite.report.results import Results
from noflite.style import STYLE


def write_figures(results: Results, folder: Path) -> list[Path]:
    """Gives the paths of the PNG files."""
    paths = []
    with mpl.rc_context(STYLE):
        for name, figure in (("figure1_utilities", density_figures.utilities()), *_of_scores(results)):
            for suffix, metadata in ((".pdf", {"CreationDate": None}), (".png", {})):
                with atomically(folder / f"{name}{suffix}") as draft:
                    figure.savefig(draft, metadata=metadata)
                figure.set_layout_engine("none")  # it is laid out now, which is most of the work
            paths.append(folder / f"{name}.png")
    return paths


def of_batch(batch: Batch) -> Iterator[tuple[str, Figure]]:
    """Each must be drawn before the next is asked for, while the style holds."""
    with mpl.rc_context(STYLE):
        yield from _of_scores(Results(Path(), [batch]))


def _of_scores(results: Results) -> Iterator[tuple[str, Figure]]:
    yield from density_figures.individuals(results.individuals)
    yield from score_figures.truncation(results.individuals)
    yield from score_figures.calibration(results.individuals)
    yield from population_figures.densities(results.populations)
    yield from population_figures.against_shift(results.populations)
