"""index.html: the whole report as one file that needs no server."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from noflite.io.pages import write_page
from noflite.metrics import population, scores
from noflite.report.formats import Bold, Table
from noflite.report.results import Results
from noflite.report.summary import summarise
from noflite.report.tables import APART, MARKS, leaderboards, number

_SPREAD = ("sqrt_pehe", "ll_kde", "log_prob_out_0", "log_prob_out_1")
_WIDTH = 300


@dataclass(frozen=True)
class Spread:
    """One metric's value in each replication. A strip is a method, its marks, and its least, median and most."""

    metric: str
    ends: tuple[str, str]
    strips: list[tuple[str, list[int], list[str]]]


def write_index(results: Results, comparisons: Sequence[Table], tuning: Sequence[Table], figures: list[Path]) -> None:
    kinds = {
        "Individual effects": (results.individuals, list(scores.METRICS)),
        "Population distributions": (results.populations, population.METRICS),
    }
    boards = {
        title: [(table, list(_spreads(part, table.name))) for table in leaderboards(part, metrics)]
        for title, (part, metrics) in kinds.items()
    }
    images = {path.stem.replace("_", " "): base64.b64encode(path.read_bytes()).decode() for path in figures}
    content = {"boards": boards, "comparisons": comparisons, "tuning": tuning, "figures": images}
    extras = {"provenance": _provenance(results), "notes": results.notes, "width": _WIDTH, "is_bold": _is_bold}
    extras |= {"marks": MARKS, "apart": APART}
    write_page(Path(__file__).with_name("index.html"), content | extras, results.folder / "index.html")


def _is_bold(cell: str) -> bool:
    return isinstance(cell, Bold)


def _spreads(results: Results, data: str) -> Iterator[Spread]:
    """On one axis, which spans the best-behaved values. Others pile up at its ends."""
    for metric in _SPREAD:
        if len(values := results.values(data, metric)) < 2:
            continue
        lower, upper = np.nanquantile(values, [0.25, 0.75])
        low, high = np.clip([lower - 2 * (upper - lower), upper + 2 * (upper - lower)], *np.nanquantile(values, [0, 1]))
        strips = []
        for method in (method for method in results.methods(data) if method in values):
            own = values[method].dropna().to_numpy()
            places = (_WIDTH * (own.clip(low, high) - low) / ((high - low) or 1)).round().astype(int)
            label = method + APART if summarise(results, data, metric)[method].apart else method
            strips.append((label, places.tolist(), [number(value) for value in np.quantile(own, [0, 0.5, 1])]))
        yield Spread(metric, (number(low), number(high)), strips)


def _provenance(results: Results) -> Table:
    def listed(items: Iterator[object]) -> str:
        return ", ".join(map(str, sorted(set(items), key=str)))

    rows = []
    for run in sorted((run for run in results.runs if run.fits), key=lambda run: (run.latest.row, run.tag)):
        batches = run.batches
        made = [cell.made for cell in run.fits.values() if cell.made]
        seconds = [part["fit_seconds"] for part in made if "fit_seconds" in part]
        versions = (f"{k} {v}" for batch in batches for k, v in batch.provenance.get("versions", {}).items())
        about = [
            listed(batch.seed for batch in batches),
            number(float(np.mean(seconds))) if seconds else "n/a",
            max((part["at"][:10] for part in made if "at" in part), default="n/a"),
            listed(part["hardware"] for part in made if "hardware" in part),
            batches[-1].recipe,
            listed(versions),
        ]
        dataset, model, variant, stage = run.latest.row
        rows.append([dataset, model + run.tag, variant, stage, *about])
    header = ["data set", "model", "variant", "stage", "seeds", "seconds a fit", "fitted", "on", "recipe", "versions"]
    note = (
        "A recipe is a checksum of the settings and the code. The files under scores/ also hold the data's checksums."
    )
    return Table("provenance", "Provenance", header, rows, [note])
