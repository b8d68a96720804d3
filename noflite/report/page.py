"""index.html: the whole report as one file that needs no server."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from noflite.harness.runs import Run
from noflite.io.pages import write_page
from noflite.metrics import population, scores
from noflite.report.cells import APART, MARKS, number
from noflite.report.formats import Bold, Table
from noflite.report.results import Results
from noflite.report.summary import summarise
from noflite.report.tables import leaderboards

_PLOTTED_METRICS = ("sqrt_pehe", "sqrt_pehe_realised", "ll_kde", "log_prob_out_0", "log_prob_out_1")
_STRIP_WIDTH = 300  # in pixels
_AXIS_REACH = 2  # beyond the quartiles, in interquartile ranges
_PROVENANCE_HEADER = (
    "data set",
    "model",
    "variant",
    "stage",
    "seeds",
    "draws",
    "seconds a fit",
    "fitted",
    "on",
    "config hash",
    "versions",
)


class _Strip(NamedTuple):
    """One method's mark for each replication, in pixels, and its least, median and greatest value as text."""

    label: str
    positions: list[int]
    figures: list[str]


@dataclass(frozen=True)
class _StripPlot:
    """One metric's value in each replication, with one strip a method, on an axis with these ends."""

    metric: str
    ends: tuple[str, str]
    strips: list[_Strip]


def write_index(results: Results, comparisons: Sequence[Table], tuning: Sequence[Table], figures: list[Path]) -> None:
    """Write index.html into the folder of some results.

    Parameters
    ----------
    results : Results
    comparisons : sequence of Table
        Those against the papers' own figures.
    tuning : sequence of Table
        The rankings of settings.
    figures : list of Path
        The PNG files to embed.
    """
    sections = {
        "Individual effects": (results.individuals, list(scores.METRICS)),
        "Interventional distributions": (results.populations, population.METRICS),
    }
    content = {
        "boards": {
            title: [(table, list(_strip_plots(part, table.name))) for table in leaderboards(part, metrics)]
            for title, (part, metrics) in sections.items()
        },
        "comparisons": comparisons,
        "tuning": tuning,
        "figures": {path.stem.replace("_", " "): base64.b64encode(path.read_bytes()).decode() for path in figures},
        "provenance": _provenance(results),
        "notes": results.notes,
        "width": _STRIP_WIDTH,
        "is_bold": _is_bold,
        "marks": MARKS,
        "apart": APART,
    }
    write_page(Path(__file__).with_name("index.html"), content, results.folder / "index.html")


def _is_bold(cell: str) -> bool:
    return isinstance(cell, Bold)


def _strip_plots(results: Results, data: str) -> Iterator[_StripPlot]:
    """Put all methods on one axis, which spans the best-behaved values. Others pile up at its ends."""
    for metric in _PLOTTED_METRICS:
        values = results.values(data, metric)
        if len(values) < 2:
            continue
        lower, upper = np.nanquantile(values, [0.25, 0.75])
        reach = _AXIS_REACH * (upper - lower)
        low, high = np.clip([lower - reach, upper + reach], *np.nanquantile(values, [0, 1]))
        summaries = summarise(results, data, metric)
        strips = []
        for method in (method for method in results.methods(data) if method in values):
            own = values[method].dropna().to_numpy()
            positions = (_STRIP_WIDTH * (own.clip(low, high) - low) / ((high - low) or 1)).round().astype(int)
            label = method + APART if summaries[method].apart else method
            strips.append(_Strip(label, positions.tolist(), [number(value) for value in np.quantile(own, [0, 0.5, 1])]))
        yield _StripPlot(metric, (number(low), number(high)), strips)


def _provenance(results: Results) -> Table:
    note = (
        "A config hash is a checksum of the settings and the code. "
        "The files under scores/ also hold the data's checksums."
    )
    rows = [_provenance_row(run) for run in results.ordered_runs]
    return Table("provenance", "Provenance", _PROVENANCE_HEADER, rows, [note])


def _provenance_row(run: Run) -> list[str]:
    made = [cell.made for cell in run.fits.values()]
    seconds = [part["fit_seconds"] for part in made if "fit_seconds" in part]
    versions = [batch.provenance.get("versions", {}) for batch in run.batches]
    return [
        run.latest.dataset + run.column_tag,
        run.latest.model + run.tag,
        run.latest.variant,
        run.latest.stage,
        _distinct(batch.seed for batch in run.batches),
        str(run.draws),
        number(float(np.mean(seconds))) if seconds else "n/a",
        max((part["at"].partition("T")[0] for part in made if "at" in part), default="n/a"),
        _distinct(part["hardware"] for part in made if "hardware" in part),
        run.latest.config_hash,
        _distinct(f"{library} {version}" for own in versions for library, version in own.items()),
    ]


def _distinct(items: Iterable[object]) -> str:
    return ", ".join(sorted(set(map(str, items))))
