"""A folder of results that only ever grows.

    store.json                             the format's version
    scores/DATASET/MODEL/TIME-ID.json      one batch of replications, with how it was made
    plans/KEY.json                         what a job set out to score, so that a report can name what is missing
    failures/KEY.txt                       the traceback of a fit or a job that failed
    predictions/                           predicted distributions and shared first stages; safe to delete

Every file appears whole or not at all, and under a name of its own. So a killed run loses only what was unfinished,
processes need no lock, and two folders merge by copying.

In the files, a config hash is under the key ``recipe``, and a plan's name and splits under ``row`` and ``places``.
"""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from noflite.errors import InputError
from noflite.harness import shapes
from noflite.harness.shapes import NUMBER, TEXT, TEXT_OR_NULL, WHOLE, ListOf, MapOf, Record
from noflite.io import fingerprint
from noflite.io.files import atomically

FORMAT = 1

_DENSITY: dict[str, shapes.Shape] = {"range": ListOf(NUMBER, 2), "density": ListOf(NUMBER)}
_EXAMPLE = Record(_DENSITY | {"quantiles": ListOf(NUMBER, 5), "mean": NUMBER, "p_positive": NUMBER, "realised": NUMBER})
_DETAILS = Record(
    optional={"calibration": ListOf(WHOLE, 20), "examples": ListOf(_EXAMPLE), "densities": ListOf(Record(_DENSITY), 2)}
)
_CELL = Record(
    {"replication": WHOLE, "split": WHOLE, "data_checksum": TEXT, "prediction_key": TEXT, "score_key": TEXT},
    {
        "values": MapOf(NUMBER),
        "details": _DETAILS,
        "error": TEXT_OR_NULL,
        "made": Record(optional={"at": TEXT, "hardware": TEXT, "fit_seconds": NUMBER}),
    },
)
_METRICS = Record(optional={"names": ListOf(TEXT), "draws": WHOLE, "truncations": ListOf(NUMBER)})
_PROVENANCE = Record(
    optional={
        "code": MapOf(TEXT),
        "keys": TEXT,
        "versions": MapOf(TEXT),
        "files": MapOf(TEXT),
        "unofficial": ListOf(TEXT),
        "overrides": ListOf(TEXT),
    }
)
_BATCH = Record(
    {
        "dataset": TEXT,
        "model": TEXT,
        "variant": TEXT,
        "seed": WHOLE,
        "recipe": TEXT,
        "config": Record({"dataset": Record()}, {"model": Record(), "metrics": _METRICS, "stage": TEXT}),
        "provenance": _PROVENANCE,
        "cells": ListOf(_CELL),
    },
    {"skipped": TEXT_OR_NULL, "stored": TEXT},
)
_PLAN = Record({"row": ListOf(TEXT, 4), "seed": WHOLE, "recipe": TEXT, "places": ListOf(ListOf(WHOLE, 2))})
_MARKER = Record({"format": WHOLE})

Content = TypeVar("Content")


def now() -> str:
    """Give the time in UTC, as text that sorts in the order of time."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


def variant_of(overrides: Sequence[str]) -> str:
    """Write a job's overrides as the one label that scores.csv and messages show."""
    return ",".join(overrides)


class JobName(NamedTuple):
    """What a job is called, whatever its seed, replications, metrics and code."""

    dataset: str
    model: str
    variant: str
    stage: str


@dataclass(frozen=True)
class Cell:
    """The scores of one fit, or the reason that it has none.

    Attributes
    ----------
    replication, split : int
    data_checksum : str
        Of its rows, or empty if they couldn't be loaded.
    prediction_key : str
        A checksum of the data, the model's settings and code, and the seed.
    score_key : str
        A checksum of the prediction key, and of the metrics' settings and code.
    values : dict
        Each metric's value, by its name.
    details : dict
        What the figures need, or the traceback of its error.
    error : str or None
    made : dict
        When the model was fitted, on what device, and the seconds that it took.
    """

    replication: int
    split: int
    data_checksum: str
    prediction_key: str
    score_key: str
    values: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    made: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Batch:
    """Some fits of one job, which are stored together as one file.

    Attributes
    ----------
    dataset, model : str
    overrides : tuple of str
        The settings of the two that differ from the stock ones.
    seed : int
    config_hash : str
        A checksum of the settings and the code, which must agree for scores to be averaged.
    config : dict
        The job's resolved settings.
    provenance : dict
        The checksums of the code and of the data files, and the versions of the libraries.
    cells : list of Cell
    skipped : str or None
        Why this model wasn't run on this data set.
    stored : str
        When it was written.
    """

    dataset: str
    model: str
    overrides: tuple[str, ...]
    seed: int
    config_hash: str
    config: dict[str, Any]
    provenance: dict[str, Any]
    cells: list[Cell] = field(default_factory=list)
    skipped: str | None = None
    stored: str = ""

    @property
    def variant(self) -> str:
        """Its overrides as one label."""
        return variant_of(self.overrides)

    @property
    def stage(self) -> str:
        """Either ``"test"`` or ``"tune"``."""
        return self.config.get("stage", "test")

    @property
    def name(self) -> JobName:
        """Its data set, model, variant and stage."""
        return JobName(self.dataset, self.model, self.variant, self.stage)


@dataclass(frozen=True)
class Plan:
    """The replications and splits that a job set out to score, with that job's name, seed and config hash."""

    name: JobName
    seed: int
    config_hash: str
    split_ids: Sequence[tuple[int, int]]


class Store:
    """A folder of results, laid out as this module's docstring shows.

    Parameters
    ----------
    folder : Path or str
        It need not exist yet.

    Raises
    ------
    InputError
        If it has another format. Every method that reads raises this too, naming a file that is damaged.
    """

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).expanduser()
        self.predictions = self.folder / "predictions"
        self._marker = self.folder / "store.json"
        if self._marker.is_file() and (found := _read(self._marker, _MARKER, _format)) != FORMAT:
            raise InputError(f"{self.folder} has format {found}, but this noflite reads format {FORMAT}. Upgrade it.")

    def create(self) -> None:
        """Make the folder and record its format, unless that has been done."""
        if not self._marker.is_file():
            with atomically(self._marker) as draft:
                draft.write_text(json.dumps({"format": FORMAT}) + "\n", encoding="utf-8")

    def add(self, batch: Batch) -> None:
        """Write a batch to a new file, stamped with the time."""
        self.create()
        content = {
            "dataset": batch.dataset,
            "model": batch.model,
            "variant": batch.variant,
            "seed": batch.seed,
            "recipe": batch.config_hash,
            "config": batch.config,
            "provenance": batch.provenance | {"overrides": batch.overrides},  # where older releases allow a new key
            "cells": [asdict(cell) for cell in batch.cells],
            "skipped": batch.skipped,
            "stored": now(),
        }
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:12]}.json"
        with atomically(self.folder / "scores" / batch.dataset / batch.model / name) as draft:
            draft.write_text(json.dumps(content, separators=(",", ":")) + "\n", encoding="utf-8")

    def batches(self, dataset: str = "*", model: str = "*") -> list[Batch]:
        """Read the batches of one data set and model, or by default of all, oldest first."""
        paths = self.folder.glob(f"scores/{dataset}/{model}/[!.]*.json")
        found = [_read(path, _BATCH, _batch) for path in paths]
        return sorted(found, key=lambda batch: batch.stored)

    def add_plan(self, plan: Plan) -> None:
        """Write a plan, unless the same one is there."""
        content = {"row": plan.name, "seed": plan.seed, "recipe": plan.config_hash, "places": plan.split_ids}
        path = self.folder / "plans" / f"{fingerprint.of_values(content)}.json"
        if not path.exists():
            with atomically(path) as draft:
                draft.write_text(json.dumps(content) + "\n", encoding="utf-8")

    def plans(self) -> list[Plan]:
        """Read every plan."""
        return [_read(path, _PLAN, _plan) for path in sorted(self.folder.glob("plans/[!.]*.json"))]

    def prediction_path(self, key: str) -> Path:
        """Give the file for the prediction with this key."""
        return self.predictions / f"{key}.npz"

    def traceback_path(self, text: str) -> Path:
        """Give the file for a traceback. Fits that fail in the same way share one."""
        return self.folder / "failures" / f"{fingerprint.of_values(text)}.txt"

    def add_traceback(self, text: str) -> Path:
        """Keep a traceback, and give its file."""
        path = self.traceback_path(text)
        if not path.exists():
            with atomically(path) as draft:
                draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        return path


def _format(**marker: int) -> int:
    return marker["format"]


def _batch(variant: str, recipe: str, provenance: dict[str, Any], cells: list[dict[str, Any]], **rest: Any) -> Batch:
    overrides = provenance.pop("overrides", None)
    if overrides is None:  # releases up to 0.3.0 kept only the label, in which a value too may hold commas
        overrides = re.split(r",(?=~?(?:dataset|model)\.)", variant) if variant else []
    return Batch(
        overrides=tuple(overrides),
        config_hash=recipe,
        provenance=provenance,
        cells=[Cell(**cell) for cell in cells],
        **rest,
    )


def _plan(row: list[str], seed: int, recipe: str, places: list[list[int]]) -> Plan:
    return Plan(JobName(*row), seed, recipe, [(replication, split) for replication, split in places])


def _read(path: Path, shape: Record, make: Callable[..., Content]) -> Content:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        shapes.check(content, shape)
        return make(**content)
    except (RecursionError, TypeError, ValueError) as error:
        advice = "Restore it, or move it out of the folder."
        raise InputError(f"{path} is damaged, or isn't one of noflite's files ({error}). {advice}") from error
