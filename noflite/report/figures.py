"""The figures, each as PNG and PDF."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib as mpl
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from noflite.harness.runs import runs_of
from noflite.harness.store import Batch
from noflite.io.files import atomically
from noflite.plots import STYLE
from noflite.report import density_figures, population_figures, score_figures
from noflite.report.results import Results


def write_figures(results: Results, folder: Path) -> list[Path]:
    """Gives the paths of the PNG files."""
    paths = []
    with mpl.rc_context(STYLE):
        for name, figure in (("figure1_utilities", density_figures.utilities()), *_of_scores(results)):
            paths.append(folder / f"{name}.png")
            with atomically(paths[-1]) as draft:
                _in_few_colours(figure).save(draft)
            figure.set_layout_engine("none")  # it is laid out now, which is most of the work
            with atomically(folder / f"{name}.pdf") as draft:
                figure.savefig(draft, metadata={"CreationDate": None})
    # The subject of these may have been set apart since they were drawn.
    for name in (density_figures.INDIVIDUALS, *map(score_figures.truncation_name, results.datas)):
        if folder / f"{name}.png" not in paths:
            for suffix in (".png", ".pdf"):
                (folder / f"{name}{suffix}").unlink(missing_ok=True)
    return paths


def of_batch(batch: Batch) -> dict[str, Image.Image]:
    with mpl.rc_context(STYLE):
        return {name: _in_few_colours(figure) for name, figure in _of_scores(Results(Path(), runs_of([batch])))}


def _in_few_colours(figure: Figure) -> Image.Image:
    """A palette makes a PNG file a third of the size."""
    figure.set_dpi(STYLE["savefig.dpi"])
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    return Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)


def _of_scores(results: Results) -> Iterator[tuple[str, Figure]]:
    yield from density_figures.individuals(results.individuals)
    yield from score_figures.truncation(results.individuals)
    yield from score_figures.calibration(results.individuals)
    yield from population_figures.densities(results.populations)
    yield from population_figures.against_shift(results.populations)
