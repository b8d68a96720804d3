"""A store's scores, gathered into the runs within which they may be averaged."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

from noflite.harness.store import Batch, Cell
from noflite.metrics import population, scores

Places = frozenset[tuple[int, int]]
"""Replications, each with a split."""
Checksums = Mapping[tuple[int, int] | str, str]
"""Of the data of each replication and split, and of each file that they were read from."""


@dataclass(frozen=True, eq=False)
class Run:
    """All the scores of one variant of a model on one data set that have the same code, settings and data.

    Any number of commands may have added to it, with more replications, seeds or metrics.

    Attributes
    ----------
    batches : list of Batch
        Oldest first.
    key : str
        Tells it from the other runs of the same variant. It starts as its recipe does.
    difference : str
        How it differs from the runs that have the plain labels, in a few words, or nothing.
    apart : bool
        Whether it is kept out of every comparison.
    """

    batches: list[Batch]
    key: str
    difference: str = ""
    apart: bool = False

    @property
    def latest(self) -> Batch:
        """The batch that was stored last, which has the run's names and settings."""
        return self.batches[-1]

    @cached_property
    def data_label(self) -> str:
        """The data set's name with its overridden settings."""
        return self.latest.dataset + _in_brackets(self.changes("dataset"))

    @cached_property
    def label(self) -> str:
        """The model's name with its overridden settings and its tag."""
        return self.latest.model + _in_brackets(self.changes("model")) + self.tag

    @property
    def tag(self) -> str:
        """What follows its name if it differs from the others, such as `` [other code, 1a2b3c]``."""
        return f" [{self.difference}, {self.key}]" if self.difference else ""

    @property
    def title(self) -> str:
        """What messages call it."""
        return f"{self.label} on {self.data_label}" + (" (tuning)" if self.latest.stage == "tune" else "")

    @property
    def extent(self) -> str:
        """The count of its replications, in words."""
        count = len({replication for replication, _ in self.places})
        return "1 replication" if count == 1 else f"{count} replications"

    @cached_property
    def overrides(self) -> list[str]:
        """The overrides that make its variant, as the command line takes them."""
        return list(filter(None, re.split(r",(?=~?(?:dataset|model)\.)", self.latest.variant)))

    def changes(self, group: str) -> list[str]:
        """List the overridden settings of its ``"dataset"`` or of its ``"model"``."""
        prefix = f"{group}."
        return [change.replace(prefix, "", 1) for change in self.overrides if change.lstrip("~").startswith(prefix)]

    def code(self, part: str) -> str:
        """Give the key of the code of its ``"model"``, ``"dataset"`` or ``"metrics"``."""
        return self.latest.provenance.get("code", {}).get(part, "")

    @property
    def draws(self) -> int:
        """The number of draws that each prediction was scored on."""
        return self.latest.config.get("metrics", {}).get("draws", 0)

    @cached_property
    def fits(self) -> dict[tuple[int, int, int], Cell]:
        """One cell for each seed, replication and split, holding every metric that was scored there."""
        merged: dict[tuple[int, int, int], Cell] = {}
        for batch in self.batches:
            for cell in batch.cells:
                key = (batch.seed, cell.replication, cell.split)
                earlier = merged.get(key)
                if earlier is None or not earlier.values:
                    merged[key] = cell
                elif not (cell.error and cell.score_key in ("", earlier.score_key)):  # else it had already succeeded
                    values, details = earlier.values | cell.values, earlier.details | cell.details
                    merged[key] = replace(cell, values=values, details=details)
        return merged

    @cached_property
    def places(self) -> Places:
        """The replications and splits that have a score."""
        return frozenset((cell.replication, cell.split) for cell in self.fits.values() if cell.values)

    @cached_property
    def checksums(self) -> Checksums:
        """Those of the data that it read."""
        return {name: checksum for batch in self.batches for name, checksum in _checksums(batch).items()}

    @cached_property
    def metrics(self) -> dict[tuple[int, int, int], frozenset[str]]:
        """What was measured for each seed, replication and split, whether or not the model could give it."""
        measured: dict[tuple[int, int, int], frozenset[str]] = {}
        for batch in self.batches:
            settings = batch.config.get("metrics", {})
            names, tails = tuple(settings.get("names", ())), tuple(settings.get("truncations", ()))
            for cell in batch.cells:
                if cell.values:
                    key = (batch.seed, cell.replication, cell.split)
                    found = _measured(tuple(cell.values), names, tails)
                    measured[key] = measured[key] | found if key in measured else found
        return measured

    @cached_property
    def size(self) -> tuple[int, int, int]:
        """How full it is: first by its replications and splits, then by its draws, then by its seeds and metrics."""
        return len(self.places), self.draws, sum(map(len, self.metrics.values()))

    def lacks(self, other: Run) -> list[str]:
        """Name what another run has and this one doesn't. With nothing lacking, this one is as full."""
        if not other.places:
            return []
        lacking = []
        if not other.places <= self.places:
            lacking.append("replications")
        if any(key not in self.metrics and key[1:] in self.places for key in other.metrics):
            lacking.append("seeds")
        if any(
            not names.issuperset(other.fits[key].values) for key, names in self.metrics.items() if key in other.fits
        ):
            lacking.append("metrics")
        if self.draws < other.draws:
            lacking.append("draws")
        return lacking


def runs_of(batches: Iterable[Batch]) -> list[Run]:
    """Gather batches of scores into runs.

    Parameters
    ----------
    batches : iterable of Batch
        Oldest first. Those without cells are passed over.

    Returns
    -------
    list of Run
        In the order in which they were last added to.
    """
    by_recipe: dict[object, list[_Gathering]] = {}
    for time, batch in enumerate(batch for batch in batches if batch.cells):
        alike = by_recipe.setdefault((batch.row, batch.recipe), [])
        checksums = _checksums(batch)
        fitting = [gathering for gathering in alike if not conflict(gathering.checksums, checksums)]
        if not fitting:
            key = batch.recipe[:6] + (f"-{len(alike) + 1}" if alike else "")
            fitting = [_Gathering(key, [], {}, time)]
            alike += fitting
        chosen = max(fitting, key=lambda gathering: gathering.time)
        chosen.batches.append(batch)
        chosen.checksums.update(checksums)
        chosen.time = time
    gathered = sorted((one for alike in by_recipe.values() for one in alike), key=lambda gathering: gathering.time)
    return [Run(gathering.batches, gathering.key) for gathering in gathered]


def conflict(first: Checksums, second: Checksums) -> bool:
    """Tell whether any replication or file that is in both has different data."""
    return any(first.get(name, checksum) != checksum for name, checksum in second.items())


@dataclass
class _Gathering:
    key: str
    batches: list[Batch]
    checksums: dict[tuple[int, int] | str, str]
    time: int


def _checksums(batch: Batch) -> Checksums:
    """A cell whose data weren't loaded has no checksum."""
    cells = {(cell.replication, cell.split): cell.data_checksum for cell in batch.cells if cell.data_checksum}
    return cells | batch.provenance.get("files", {})


@cache
def _measured(scored: tuple[str, ...], names: tuple[str, ...], tails: tuple[float, ...]) -> frozenset[str]:
    """Add to the metrics that were scored those of the same kind that were asked for but didn't apply."""
    measured = set(scored)
    if not measured.isdisjoint(population.METRICS):
        measured.update(name for name in names if name in population.METRICS)
    if not measured.isdisjoint(scores.METRICS):
        individual = [name for name in names if name in scores.METRICS]
        measured.update(individual, (f"{name}@{tail:g}" for name in individual for tail in tails))
    return frozenset(measured)


def _in_brackets(changes: list[str]) -> str:
    return f" ({', '.join(changes)})" if changes else ""
