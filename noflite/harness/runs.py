"""A store's scores, gathered into the runs within which they may be averaged."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

from noflite.harness.store import Batch, Cell, JobName
from noflite.metrics import population, scores

SplitIds = frozenset[tuple[int, int]]
"""Pairs of a replication and a split."""
Checksums = Mapping[tuple[int, int] | str, str]
"""Of the data of each replication and split, and of each file that they were read from."""
KEY_LENGTH = 6
"""How much of a checksum a label shows."""


class FitId(NamedTuple):
    """What tells the fits of one run apart."""

    seed: int
    replication: int
    split: int


@dataclass(frozen=True, eq=False)
class Run:
    """All the scores of one variant of a model on one data set that have the same code, settings and data.

    Any number of commands may have added to it, with more replications, seeds or metrics.

    Attributes
    ----------
    batches : list of Batch
        Oldest first.
    key : str
        Tells it from the other runs of the same variant. It starts as its config hash does.
    started, updated : int
        The positions of its first and its last batch among all that were read.
    model_started : int
        The position of the first batch of any run of its model, on this data set and in this stage.
    difference : str
        How it differs from the runs that have the plain labels, in a few words, or nothing.
    apart : bool
        Whether it is kept out of every comparison.
    column_tag : str
        What follows its data set's name if it is compared in a column of its own, or nothing.
    """

    batches: list[Batch]
    key: str
    started: int = 0
    updated: int = 0
    model_started: int = 0
    difference: str = ""
    apart: bool = False
    column_tag: str = ""

    @property
    def latest(self) -> Batch:
        """The batch that was stored last, which has the run's names and settings."""
        return self.batches[-1]

    @cached_property
    def data_label(self) -> str:
        """The data set's name with its overridden settings and the column's tag."""
        return self.latest.dataset + _in_brackets(self.overrides_of("dataset")) + self.column_tag

    @cached_property
    def label(self) -> str:
        """The model's name with its overridden settings and its tag."""
        return self.latest.model + _in_brackets(self.overrides_of("model")) + self.tag

    @property
    def tag(self) -> str:
        """What follows its name if it differs from the others, such as `` [older code, 1a2b3c]``."""
        return f" [{self.difference}, {self.key}]" if self.difference else ""

    @property
    def title(self) -> str:
        """What messages call it."""
        return f"{self.label} on {self.data_label}" + (" (tuning)" if self.is_tuning else "")

    @property
    def extent(self) -> str:
        """The count of its replications, in words."""
        return count_replications(self.split_ids)

    @property
    def description(self) -> str:
        """Its title, with its count of replications and its date."""
        return f"{self.title} ({self.extent}, stored {self.latest.stored.partition('T')[0]})"

    @property
    def is_tuning(self) -> bool:
        """Whether it was scored on held-out training rows instead of test rows."""
        return self.latest.stage == "tune"

    def overrides_of(self, group: str) -> list[str]:
        """List the overrides of its ``"dataset"`` or of its ``"model"``, without that prefix."""
        prefix = f"{group}."
        own = [override for override in self.latest.overrides if override.lstrip("~").startswith(prefix)]
        return [override.replace(prefix, "", 1) for override in own]

    def code(self, part: str) -> str:
        """Give the key of the code of its ``"model"``, ``"dataset"`` or ``"metrics"``."""
        return self.latest.provenance.get("code", {}).get(part, "")

    @property
    def key_scheme(self) -> str:
        """The way in which its code keys were made. Keys that were made in different ways can't be compared.

        Up to 0.3.0 they covered comments and the version number, so each of those releases has a way of its own.
        """
        return self.latest.provenance.get("keys") or self.release

    @property
    def release(self) -> str:
        """The version of noflite that made it."""
        return self.latest.provenance.get("versions", {}).get("noflite", "unknown")

    @property
    def draws(self) -> int:
        """The number of draws that each prediction was scored on."""
        return self.latest.config.get("metrics", {}).get("draws", 0)

    @cached_property
    def fits(self) -> dict[FitId, Cell]:
        """One cell for each seed, replication and split, holding every metric that was scored there."""
        merged: dict[FitId, Cell] = {}
        for batch in self.batches:
            for cell in batch.cells:
                fit_id = FitId(batch.seed, cell.replication, cell.split)
                merged[fit_id] = _merged(merged[fit_id], cell) if fit_id in merged else cell
        return merged

    @cached_property
    def failures(self) -> list[Cell]:
        """The fits whose last attempt failed, in the order of their seeds and replications."""
        return [self.fits[fit_id] for fit_id in sorted(self.fits) if self.fits[fit_id].error]

    @cached_property
    def split_ids(self) -> SplitIds:
        """The replications and splits that have a score."""
        return frozenset((cell.replication, cell.split) for cell in self.fits.values() if cell.values)

    def split_ids_with(self, metric: str) -> SplitIds:
        """Give the replications and splits that have a score of one metric."""
        return frozenset((cell.replication, cell.split) for cell in self.fits.values() if metric in cell.values)

    @cached_property
    def checksums(self) -> Checksums:
        """Those of the data that it read."""
        return {name: checksum for batch in self.batches for name, checksum in _checksums(batch).items()}

    @cached_property
    def metrics(self) -> dict[FitId, frozenset[str]]:
        """What was measured for each fit, whether or not the model could give it."""
        measured: dict[FitId, frozenset[str]] = {}
        for batch in self.batches:
            settings = batch.config.get("metrics", {})
            names = tuple(settings.get("names", ()))
            tails = tuple(settings.get("truncations", ()))
            for cell in batch.cells:
                if cell.values:
                    fit_id = FitId(batch.seed, cell.replication, cell.split)
                    found = _measured(tuple(cell.values), names, tails)
                    measured[fit_id] = measured[fit_id] | found if fit_id in measured else found
        return measured

    @cached_property
    def size(self) -> tuple[int, int, int]:
        """How full it is: first by its replications and splits, then by its draws, then by its seeds and metrics."""
        return len(self.split_ids), self.draws, sum(map(len, self.metrics.values()))

    def lacks(self, other: Run) -> list[str]:
        """Name what another run has and this one doesn't. With nothing lacking, this one is as full."""
        if not other.split_ids:
            return []
        lacking = []
        if not other.split_ids <= self.split_ids:
            lacking.append("replications")
        absent = other.metrics.keys() - self.metrics.keys()
        if any((fit_id.replication, fit_id.split) in self.split_ids for fit_id in absent):
            lacking.append("seeds")
        shared = self.metrics.keys() & other.fits.keys()
        if not all(self.metrics[fit_id].issuperset(other.fits[fit_id].values) for fit_id in shared):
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
    drafts: dict[tuple[JobName, str], list[_Draft]] = {}
    model_starts: dict[JobName, int] = {}
    for position, batch in enumerate(batch for batch in batches if batch.cells):
        model_started = model_starts.setdefault(batch.name._replace(variant=""), position)
        alike = drafts.setdefault((batch.name, batch.config_hash), [])
        checksums = _checksums(batch)
        agreeing = [draft for draft in alike if not conflict(draft.checksums, checksums)]
        if agreeing:
            draft = max(agreeing, key=lambda draft: draft.positions[-1])
        else:  # the config hash doesn't cover the data, so several runs may have the same one
            suffix = f"-{len(alike) + 1}" if alike else ""
            draft = _Draft(batch.config_hash[:KEY_LENGTH] + suffix, model_started)
            alike.append(draft)
        draft.batches.append(batch)
        draft.positions.append(position)
        draft.checksums.update(checksums)
    return sorted((draft.finished() for alike in drafts.values() for draft in alike), key=lambda run: run.updated)


def conflict(first: Checksums, second: Checksums) -> bool:
    """Tell whether any replication or file that is in both has different data."""
    return any(first.get(name, checksum) != checksum for name, checksum in second.items())


def count_replications(split_ids: SplitIds) -> str:
    """Say how many replications some splits belong to, as in ``3 replications``."""
    count = len({replication for replication, _ in split_ids})
    return "1 replication" if count == 1 else f"{count} replications"


@dataclass
class _Draft:
    """A run whose batches are still being gathered."""

    key: str
    model_started: int
    batches: list[Batch] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    checksums: dict[tuple[int, int] | str, str] = field(default_factory=dict)

    def finished(self) -> Run:
        return Run(self.batches, self.key, self.positions[0], self.positions[-1], self.model_started)


def _merged(earlier: Cell, later: Cell) -> Cell:
    """Combine two attempts at the same fit, which may have asked for different metrics."""
    if not earlier.values:
        return later
    if later.error and later.score_key in ("", earlier.score_key):  # what failed had already succeeded
        return earlier
    return replace(later, values=earlier.values | later.values, details=earlier.details | later.details)


def _checksums(batch: Batch) -> Checksums:
    """Collect the checksums of a batch's files and cells. A cell whose data weren't loaded has none."""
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


def _in_brackets(overrides: list[str]) -> str:
    return f" ({', '.join(overrides)})" if overrides else ""
