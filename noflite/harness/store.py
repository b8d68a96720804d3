"""A folder of results that only ever grows.

    store.json                             the format's version
    scores/DATASET/MODEL/TIME-ID.json      one batch of replications, with how it was made
    plans/KEY.json                         what a job set out to score, so that a report can name what is missing
    predictions/                           predicted laws and shared first stages, to save refits; safe to delete

Every file appears whole or not at all, and under a name of its own. So a killed run loses only what was unfinished,
processes need no lock, and two folders merge by copying.
"""

from __future__ import annotations

import json
import uuid
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from noflite import fingerprint
from noflite.errors import InputError
from noflite.files import atomically

FORMAT = 1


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
        if self._marker.is_file() and (found := _read(self._marker).get("format")) != FORMAT:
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
            draft.write_text(json.dumps(content, separators=(",", ":"), allow_nan=False) + "\n", encoding="utf-8")

    def batches(self, dataset: str = "*", model: str = "*") -> list[Batch]:
        """Oldest first."""
        found = []
        for path in self.folder.glob(f"scores/{dataset}/{model}/[!.]*.json"):
            content = _read(path)
            try:
                content["cells"] = [Cell(**cell) for cell in content["cells"]]
                found.append(Batch(**content))
            except (KeyError, TypeError) as error:
                raise InputError(f"{path} isn't a file of scores ({error}). Move it out of the folder.") from error
        return sorted(found, key=lambda batch: batch.stored)

    def add_plan(self, plan: Plan) -> None:
        path = self.folder / "plans" / f"{fingerprint.of_values(asdict(plan))}.json"
        if not path.exists():
            with atomically(path) as draft:
                draft.write_text(json.dumps(asdict(plan)) + "\n", encoding="utf-8")

    def plans(self) -> list[Plan]:
        return [Plan(**_read(path)) for path in sorted(self.folder.glob("plans/[!.]*.json"))]

    def prediction_path(self, key: str) -> Path:
        return self.predictions / f"{key}.npz"


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or delete it and run again.") from error
