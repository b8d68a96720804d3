"""The scores that stand in a store, as one long table."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import Any

import pandas as pd

from noflite.errors import InputError
from noflite.harness.current import current, missing
from noflite.harness.store import Batch, Cell, Store
from noflite.metrics import population, scores

_KEYS = ["dataset", "model", "variant", "seed", "replication", "split"]
_DATA_ORDER = ("ihdp", "ihdp_sim", "edu", "edu_sim", "news", "news_sim", "acic2016_10", "acic2016", "acic2018")
POPULATION_MODELS = ("tarnet", "mdn", "cnf", "kde", "dkme", "cnf_ts", "infs_uncorrected", "infs")
_BASELINES = ("constant", "bart", "cmgp", "ganite", "cevae", "ccn")
_MODEL_ORDER = (*_BASELINES, *POPULATION_MODELS, "infs_default", "noflite", "noflite_auto")
ORACLE = "oracle"


@dataclass(frozen=True)
class Entry:
    """A cell, under the labels that tables give its data and its method: each a name with its overridden settings."""

    data: str
    method: str
    batch: Batch
    cell: Cell


@dataclass(frozen=True, eq=False)
class Results:
    folder: Path
    batches: list[Batch]
    superseded: int = 0
    gaps: tuple[str, ...] = ()
    """What was planned but isn't there, in words."""

    @classmethod
    def read(cls, folder: Path) -> Results:
        store = Store(folder)
        everything, plans = store.batches(), store.plans()
        if not (everything or plans):
            raise InputError(f"{folder} holds no results. Make some with `noflite run out={folder}`.")
        standing = current(everything)
        keys = [{cell.score_key for batch in part for cell in batch.cells} for part in (everything, standing)]
        return cls(
            store.folder, standing, len(keys[0] - keys[1]), tuple(starmap(_gap, missing(plans, standing).items()))
        )

    @cached_property
    def entries(self) -> list[Entry]:
        """One for each seed, replication and split. Runs that asked for different metrics are merged."""
        merged: dict[tuple[Any, ...], Entry] = {}
        for batch in self.batches:
            for cell in batch.cells:
                key = (*batch.row, batch.seed, cell.replication, cell.split)
                if (earlier := merged.get(key)) and not cell.error:
                    cell = replace(
                        cell, values=earlier.cell.values | cell.values, details=earlier.cell.details | cell.details
                    )
                merged[key] = Entry(_label(batch, "dataset"), _label(batch, "model"), batch, cell)
        return [merged[key] for key in sorted(merged)]

    @cached_property
    def _long(self) -> pd.DataFrame:
        rows = [
            (e.data, e.method, e.batch.dataset, e.batch.model, e.batch.variant, e.batch.seed, e.cell.replication,
             e.cell.split, *score)
            for e in self.entries
            for score in e.cell.values.items()
        ]  # fmt: skip
        return pd.DataFrame(rows, columns=["data", "method", *_KEYS, "metric", "value"])

    def only(self, dataset: str, replications: range) -> Results:
        batches = (batch for batch in self.batches if batch.dataset == dataset)
        cut = (
            replace(batch, cells=[cell for cell in batch.cells if cell.replication in replications])
            for batch in batches
        )
        return Results(self.folder, [batch for batch in cut if batch.cells])

    @cached_property
    def individuals(self) -> Results:
        return self._about(scores.METRICS)

    @cached_property
    def populations(self) -> Results:
        return self._about(population.METRICS)

    @cached_property
    def tuning(self) -> Results:
        return replace(self, batches=[batch for batch in self.batches if batch.stage == "tune"])

    def _about(self, metrics: Collection[str]) -> Results:
        """Test scores of these metrics. A batch with no score belongs with the first metric that it asked for."""
        batches = []
        for batch in self.batches:
            cells = [
                replace(cell, values={k: v for k, v in cell.values.items() if k.partition("@")[0] in metrics})
                for cell in batch.cells
            ]
            barren = all(cell.error for cell in batch.cells)
            if (barren and batch.config["metrics"]["names"][0] in metrics) or any(cell.values for cell in cells):
                batches += [replace(batch, cells=cells)] * (batch.stage == "test")
        return replace(self, batches=batches)

    def scores_csv(self) -> pd.DataFrame:
        return self._long[[*_KEYS, "metric", "value"]]

    def values(self, data: str, metric: str) -> pd.DataFrame:
        """Replications by methods, with seeds and splits averaged."""
        return self._wide.get((data, metric), pd.DataFrame())

    @cached_property
    def _wide(self) -> dict[tuple[str, str], pd.DataFrame]:
        means = self._long.groupby(["data", "metric", "replication", "method"])["value"].mean()
        return {key: part.droplevel([0, 1]).unstack() for key, part in means.groupby(["data", "metric"])}

    def metrics(self, data: str) -> list[str]:
        return list(dict.fromkeys(name for entry in self.entries if entry.data == data for name in entry.cell.values))

    @cached_property
    def datas(self) -> list[str]:
        return _ordered({_label(batch, "dataset") for batch in self.batches}, _DATA_ORDER)

    def methods(self, data: str | None = None) -> list[str]:
        labels = {_label(batch, "model") for batch in self.batches if data in (None, _label(batch, "dataset"))}
        return sorted(_ordered(labels, _MODEL_ORDER), key=lambda label: label == ORACLE)

    @cached_property
    def failures(self) -> Counter[tuple[str, str]]:
        return Counter((entry.data, entry.method) for entry in self.entries if entry.cell.error)

    @cached_property
    def ran(self) -> set[tuple[str, str]]:
        return {(entry.data, entry.method) for entry in self.entries}

    @cached_property
    def notes(self) -> list[str]:
        """All that a reader of the means should know."""
        notes = [*self.gaps]
        notes += [f"{batch.dataset} was not run: {batch.skipped}." for batch in self.batches if batch.skipped]
        for batch in self.batches:
            notes += [f"{name} differs from the official bytes." for name in batch.provenance.get("unofficial", [])]
        for (data, method), count in self.failures.items():
            cell = next(e.cell for e in self.entries if (e.data, e.method) == (data, method) and e.cell.error)
            notes.append(
                f"{method} on {data} failed {count} times, first on replication {cell.replication}. {cell.error}"
            )
        if self.superseded:
            notes.append(f"{self.superseded} earlier results, of other code, settings or data, are kept but not shown.")
        return list(dict.fromkeys(notes))


def _gap(key: tuple[Any, ...], places: list[tuple[int, ...]]) -> str:
    dataset, model, variant, stage, seed = key
    job = ", ".join(filter(None, [variant, "tuning" * (stage == "tune"), f"seed {seed}"]))
    numbers = ", ".join(map(str, dict.fromkeys(place[0] for place in places)))
    return f"{model} on {dataset} ({job}) is missing {len(places)} fits, of replications {numbers}. Run it again."


def overrides_of(batch: Batch) -> list[str]:
    return list(filter(None, re.split(r",(?=~?(?:dataset|model)\.)", batch.variant)))


def changes_of(batch: Batch, group: str) -> list[str]:
    """The overridden settings of its data set or of its model."""
    changes = overrides_of(batch)
    return [change.replace(f"{group}.", "", 1) for change in changes if change.lstrip("~").startswith(f"{group}.")]


def _label(batch: Batch, group: str) -> str:
    own = changes_of(batch, group)
    return getattr(batch, group) + (f" ({', '.join(own)})" if own else "")


def _ordered(labels: set[str], order: tuple[str, ...]) -> list[str]:
    def place(label: str) -> tuple[int, str]:
        name = label.partition(" ")[0]
        return order.index(name) if name in order else len(order), label

    return sorted(labels, key=place)
