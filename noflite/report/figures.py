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
from noflite.report.calibration import calibration
from noflite.report.densities import densities
from noflite.report.papers import infs_figures, noflite_figures, truncation
from noflite.report.results import Results
from noflite.report.tables import checksummed_names


def write_figures(results: Results, folder: Path) -> list[Path]:
    """Write every figure of some results into a folder, and give the paths of the PNG files."""
    paths = []
    with mpl.rc_context(STYLE):
        for name, figure in (("figure1_utilities", noflite_figures.utilities()), *_of_scores(results)):
            paths.append(folder / f"{name}.png")
            with atomically(paths[-1]) as draft:
                _in_few_colours(figure).save(draft)
            figure.set_layout_engine("none")  # it is laid out now, which is most of the work
            with atomically(folder / f"{name}.pdf") as draft:
                figure.savefig(draft, metadata={"CreationDate": None})
    # The runs behind these may have been set apart or superseded since an earlier report drew them.
    earlier = {noflite_figures.INDIVIDUALS, *map(truncation.figure_name, results.data_labels)}
    for name in earlier | checksummed_names(results, folder, prefix="truncation_"):
        if folder / f"{name}.png" not in paths:
            for suffix in (".png", ".pdf"):
                (folder / f"{name}{suffix}").unlink(missing_ok=True)
    return paths


def of_batch(batch: Batch) -> dict[str, Image.Image]:
    """Draw the figures of one batch as images, by name, for W&B."""
    with mpl.rc_context(STYLE):
        return {name: _in_few_colours(figure) for name, figure in _of_scores(Results(Path(), runs_of([batch])))}


def _in_few_colours(figure: Figure) -> Image.Image:
    """Render a figure with a palette, which makes a PNG file a third of the size."""
    figure.set_dpi(STYLE["savefig.dpi"])
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    return Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)


def _of_scores(results: Results) -> Iterator[tuple[str, Figure]]:
    yield from noflite_figures.individuals(results.individuals)
    yield from truncation.figures(results.individuals)
    yield from calibration(results.individuals)
    yield from densities(results.populations, infs_figures.DENSITY_TITLES)
    yield from infs_figures.against_shift(results.populations)
