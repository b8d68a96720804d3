"""A folder of results that only ever grows.

    store.json                             the format's version
    scores/DATASET/MODEL/TIME-ID.json      one batch of replications, with how it was made
    plans/KEY.json                         what a job set out to score, so that a report can name what is missing
    failures/KEY.txt                       the traceback of a fit or a job that failed
    predictions/                           predicted distributions and shared first stages, to save refits; safe to delete

Every file appears whole or not at all, and under a name of its own. So a killed run loses only what was unfinished,
processes need no lock, and two folders merge by copying.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from noflite.errors import InputError
from noflite.harness import shapes
from noflite.harness.shapes import NUMBER, TEXT, TEXT_OR_NULL, WHOLE, ListOf, MapOf, Record
from noflite.io import fingerprint
from noflite.io.files import atomically

FORMAT = 1

_CURVE: dict[str, shapes.Shape] = {"range": ListOf(NUMBER, 2), "density": ListOf(NUMBER)}
_EXAMPLE = Record(_CURVE | {"quantiles": ListOf(NUMBER, 5), "mean": NUMBER, "p_positive": NUMBER, "realised": NUMBER})
_DETAILS = Record(
    optional={"calibration": ListOf(WHOLE, 20), "examples": ListOf(_EXAMPLE), "densities": ListOf(Record(_CURVE), 2)}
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
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class Cell:
    """One replication's scores, or why it has none."""

    replication: int
    split: int
    data_checksum: str
    prediction_key: str
    """Of the data, the model's settings and code, and the seed."""
    score_key: str
    """Of the prediction, and the metrics' settings and code."""
    values: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    """What the figures need, or the traceback of its error."""
    error: str | None = None
    made: dict[str, Any] = field(default_factory=dict)
    """When the model was fitted, on what device, and the seconds that it took."""


@dataclass(frozen=True)
class Batch:
    dataset: str
    model: str
    variant: str
    seed: int
    recipe: str
    """A checksum of all that must agree for scores to be averaged together."""
    config: dict[str, Any]
    provenance: dict[str, Any]
    cells: list[Cell] = field(default_factory=list)
    skipped: str | None = None
    """Why this model wasn't run on this data set."""
    stored: str = ""

    @property
    def stage(self) -> str:
        return self.config.get("stage", "test")

    @property
    def row(self) -> tuple[str, str, str, str]:
        return self.dataset, self.model, self.variant, self.stage


@dataclass(frozen=True)
class Plan:
    row: list[str]
    seed: int
    recipe: str
    places: list[list[int]]
    """Each replication and split."""


class Store:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).expanduser()
        self.predictions = self.folder / "predictions"
        self._marker = self.folder / "store.json"
        if self._marker.is_file() and (found := _read(self._marker, _MARKER, _format)) != FORMAT:
            raise InputError(f"{self.folder} has format {found}, but this noflite reads format {FORMAT}. Upgrade it.")

    def create(self) -> None:
        if not self._marker.is_file():
            with atomically(self._marker) as draft:
                draft.write_text(json.dumps({"format": FORMAT}) + "\n", encoding="utf-8")

    def add(self, batch: Batch) -> None:
        self.create()
        content = asdict(batch) | {"stored": now()}
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:12]}.json"
        with atomically(self.folder / "scores" / batch.dataset / batch.model / name) as draft:
            draft.write_text(json.dumps(content, separators=(",", ":")) + "\n", encoding="utf-8")

    def batches(self, dataset: str = "*", model: str = "*") -> list[Batch]:
        """Oldest first."""
        paths = self.folder.glob(f"scores/{dataset}/{model}/[!.]*.json")
        found = [_read(path, _BATCH, _batch) for path in paths]
        return sorted(found, key=lambda batch: batch.stored)

    def add_plan(self, plan: Plan) -> None:
        path = self.folder / "plans" / f"{fingerprint.of_values(asdict(plan))}.json"
        if not path.exists():
            with atomically(path) as draft:
                draft.write_text(json.dumps(asdict(plan)) + "\n", encoding="utf-8")

    def plans(self) -> list[Plan]:
        return [_read(path, _PLAN, Plan) for path in sorted(self.folder.glob("plans/[!.]*.json"))]

    def prediction_path(self, key: str) -> Path:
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


def _batch(cells: list[dict[str, Any]], **rest: Any) -> Batch:
    return Batch(cells=[Cell(**cell) for cell in cells], **rest)


def _read(path: Path, shape: Record, make: Callable[..., Content]) -> Content:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        shapes.check(content, shape)
        return make(**content)
    except (RecursionError, TypeError, ValueError) as error:
        advice = "Restore it, or move it out of the folder."
        raise InputError(f"{path} is damaged, or isn't one of noflite's files ({error}). {advice}") from error
