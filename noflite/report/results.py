"""The scores that stand in a store, as one long table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from noflite.errors import InputError
from noflite.harness.current import ORACLE as ORACLE
from noflite.harness.current import current, key_scheme, missing, usual_places
from noflite.harness.runs import Places, Run
from noflite.harness.store import Batch, Cell, Store
from noflite.metrics import population, scores

_KEYS = ["dataset", "model", "variant", "seed", "replication", "split"]
_DATA_ORDER = ("ihdp", "ihdp_sim", "edu", "edu_sim", "news", "news_sim", "acic2016_10", "acic2016", "acic2018")
POPULATION_MODELS = ("tarnet", "mdn", "cnf", "kde", "dkme", "cnf_ts", "infs_uncorrected", "infs")
_BASELINES = ("constant", "bart", "cmgp", "ganite", "cevae", "ccn")
_MODEL_ORDER = (*_BASELINES, *POPULATION_MODELS, "infs_default", "noflite", "noflite_auto")


@dataclass(frozen=True)
class Entry:
    """A cell, under the labels that tables give its data and its method: each a name with its overridden settings."""

    data: str
    method: str
    run: Run
    seed: int
    cell: Cell

    @property
    def batch(self) -> Batch:
        """A batch of its run, for the names and settings."""
        return self.run.latest


class Series(NamedTuple):
    """A row of a table or a curve of a figure: one method with one code, its label, and the data sets that it spans."""

    method: str
    label: str
    datas: list[str]


@dataclass(frozen=True, eq=False)
class Results:
    """The runs that a report shows.

    Attributes
    ----------
    folder : Path
    runs : list of Run
        With one that has no cells for each model that couldn't be run.
    remarks : tuple of str
        What is missing or superseded, in words.
    """

    folder: Path
    runs: list[Run]
    remarks: tuple[str, ...] = ()

    @classmethod
    def read(cls, folder: Path) -> Results:
        """Read a store.

        Raises
        ------
        InputError
            If it holds no results, or a damaged file.
        """
        store = Store(folder)
        batches, plans = store.batches(), store.plans()
        if not (batches or plans):
            raise InputError(f"{folder} holds no results. Make some with `noflite run out={folder}`.")
        standing = current(batches)
        scored = {run.latest.row for run in standing.runs}
        skipped = {batch.row: Run([batch], "") for batch in batches if batch.row not in scored}
        remarks = list(starmap(_gap, missing(plans, standing.runs).items()))
        if titles := dict.fromkeys(run.title for run in standing.superseded):
            remarks.append(f"Superseded by a newer run as full, and kept but not shown: earlier {'; '.join(titles)}.")
        return cls(store.folder, [*standing.runs, *skipped.values()], tuple(remarks))

    @cached_property
    def entries(self) -> list[Entry]:
        """One for each seed, replication and split of each run."""
        runs = sorted(self.runs, key=lambda run: (run.latest.row, run.tag))
        return [
            Entry(run.data_label, run.label, run, key[0], run.fits[key]) for run in runs for key in sorted(run.fits)
        ]

    @cached_property
    def _long(self) -> pd.DataFrame:
        rows = []
        for entry in self.entries:
            batch, cell = entry.batch, entry.cell
            names = (entry.data, entry.method, batch.dataset, batch.model + entry.run.tag, batch.variant)
            keys = (*names, entry.seed, cell.replication, cell.split)
            rows += [keys + score for score in cell.values.items()]
        return pd.DataFrame(rows, columns=["data", "method", *_KEYS, "metric", "value"])

    def only(self, dataset: str, replications: range) -> Results:
        """Keep some replications of one data set."""
        runs = [run for run in self.runs if run.latest.dataset == dataset]
        cut = (_with_cells(run, lambda cells: [c for c in cells if c.replication in replications]) for run in runs)
        return Results(self.folder, [run for run in cut if run.fits])

    @cached_property
    def individuals(self) -> Results:
        return self._about(scores.METRICS)

    @cached_property
    def populations(self) -> Results:
        return self._about(population.METRICS)

    @cached_property
    def tuning(self) -> Results:
        return replace(self, runs=[run for run in self.runs if run.latest.stage == "tune"])

    def _about(self, metrics: Collection[str]) -> Results:
        """Test scores of these metrics. A batch with no score belongs with the first metric that it asked for."""

        def cut(cells: list[Cell]) -> list[Cell]:
            return [
                replace(cell, values={k: v for k, v in cell.values.items() if k.partition("@")[0] in metrics})
                for cell in cells
            ]

        def belongs(batch: Batch) -> bool:
            if any(cell.values for cell in batch.cells):
                return any(name in metrics for cell in batch.cells for name in cell.values)
            return any(name in metrics for name in batch.config.get("metrics", {}).get("names", [])[:1])

        runs = []
        for run in self.runs:
            if run.latest.stage == "test" and (batches := list(filter(belongs, run.batches))):
                runs.append(_with_cells(replace(run, batches=batches), cut))
        return replace(self, runs=runs)

    def scores_csv(self) -> pd.DataFrame:
        """Give one row for each score. A run that has a tag has it after its model's name."""
        return self._long[[*_KEYS, "metric", "value"]]

    def values(self, data: str, metric: str, places: Places | None = None) -> pd.DataFrame:
        """Tabulate one metric on one data set.

        Parameters
        ----------
        data, metric : str
        places : Places, optional
            The replications and splits to use, if not all.

        Returns
        -------
        DataFrame
            Replications by methods, with seeds and then splits averaged.
        """
        table = self._by_place.get((data, metric))
        if table is None:
            return pd.DataFrame()
        if places is not None:
            table = table[table.index.isin(places)]
        if table.index.get_level_values("replication").is_unique:
            return table.droplevel("split")
        return table.groupby("replication").mean()

    def places(self, data: str, metric: str) -> dict[str, Places]:
        """Give the replications and splits on which each method has a score."""
        return self._places.get((data, metric), {})

    @cached_property
    def _places(self) -> dict[tuple[str, str], dict[str, Places]]:
        found = {}
        for key, table in self._by_place.items():
            places, scored = table.index.to_numpy(), table.notna().to_numpy().T
            found[key] = {method: frozenset(places[own]) for method, own in zip(table, scored, strict=True)}
        return found

    @cached_property
    def _by_place(self) -> dict[tuple[str, str], pd.DataFrame]:
        means = self._long.groupby(["data", "metric", "replication", "split", "method"])["value"].mean()
        return {key: part.droplevel([0, 1]).unstack() for key, part in means.groupby(["data", "metric"])}

    def stock_run(self, data: str, model: str) -> Run | None:
        """Find a model's run without overrides on a data set: the one that is compared, or else the fullest."""
        runs = [run for run in self.runs if (run.data_label, run.label) == (data, model + run.tag)]
        return max(runs, key=lambda run: (not run.apart, run.size), default=None)

    @cached_property
    def _labelled(self) -> dict[tuple[str, str], Run]:
        return {(run.data_label, run.label): run for run in self.runs}

    def comparable(self, data: str, method: str) -> bool:
        """Tell whether a method's code, data and scoring let it be compared with the others on a data set."""
        return not self._labelled[data, method].apart

    def odd_ones(self, data: str, places: Mapping[str, Places]) -> set[str]:
        """Find the methods to set apart in one column.

        Parameters
        ----------
        data : str
        places : mapping
            The replications and splits that each method's number rests on.

        Returns
        -------
        set of str
            Those that aren't comparable, or that have other replications than the rest.
        """
        comparable = {method: own for method, own in places.items() if self.comparable(data, method)}
        usual = usual_places([own for method, own in comparable.items() if method != ORACLE])
        return {method for method, own in places.items() if method not in comparable or (usual and own != usual)}

    def by_code(self, datas: Sequence[str]) -> list[Series]:
        """List the rows or curves that span some data sets, so that none of them mixes code.

        Parameters
        ----------
        datas : sequence of str

        Returns
        -------
        list of Series
            One for each method, and one more, with a tag, for each other code that it has on some of the data sets.
        """
        series = []
        for method in self.methods():
            runs = [run for data in datas if (run := self._labelled.get((data, method))) and run.fits]
            others = _by_code(runs)[1:]
            elsewhere = {run.data_label for alike in others for run in alike}
            series.append(Series(method, method, [data for data in datas if data not in elsewhere]))
            for alike in others:
                label = f"{method} [code {alike[0].code('model')[:6]}]"
                series.append(Series(method, label, [run.data_label for run in alike]))
        return series

    def metrics(self, data: str) -> list[str]:
        return list(self._metrics.get(data, ()))

    @cached_property
    def _metrics(self) -> dict[str, dict[str, float]]:
        found: dict[str, dict[str, float]] = {}
        for entry in self.entries:
            found.setdefault(entry.data, {}).update(entry.cell.values)
        return found

    @cached_property
    def datas(self) -> list[str]:
        return _ordered({run.data_label for run in self.runs}, _DATA_ORDER)

    def methods(self, data: str | None = None) -> list[str]:
        """List the methods' labels: the models, then the oracle, then the runs that are set apart."""
        apart = {run.label: run.apart for run in self.runs if data in (None, run.data_label)}
        return sorted(_ordered(set(apart), _MODEL_ORDER), key=lambda label: (apart[label], label == ORACLE))

    @cached_property
    def failures(self) -> Counter[tuple[str, str]]:
        return Counter((entry.data, entry.method) for entry in self.entries if entry.cell.error)

    @cached_property
    def ran(self) -> set[tuple[str, str]]:
        return {(entry.data, entry.method) for entry in self.entries}

    @cached_property
    def notes(self) -> list[str]:
        """All that a reader of the means should know."""
        batches = [batch for run in self.runs for batch in run.batches]
        notes = [*self.remarks]
        notes += [f"{batch.dataset} was not run: {batch.skipped}." for batch in batches if batch.skipped]
        for batch in batches:
            notes += [f"{name} differs from the official bytes." for name in batch.provenance.get("unofficial", [])]
        for (data, method), count in self.failures.items():
            cell = next(e.cell for e in self.entries if (e.data, e.method) == (data, method) and e.cell.error)
            notes.append(
                f"{method} on {data} failed {count} times, first on replication {cell.replication}. {cell.error}"
            )
        if apart := [f"{run.title}, {run.extent}" for run in self.runs if run.apart]:
            notes.append(f"Set apart and compared with nothing, for the reason in its label: {'; '.join(apart)}.")
        return list(dict.fromkeys([*notes, *self._releases()]))

    def _releases(self) -> Iterator[str]:
        runs = [run for run in self.runs if run.fits and not run.apart]
        if len({key_scheme(run) for run in runs}) > 1:
            releases = sorted({run.latest.provenance.get("versions", {}).get("noflite", "unknown") for run in runs})
            yield (
                f"These scores were made by noflite {' and '.join(releases)}, with code keys that can't be compared. "
                "In each column the data's checksums agree, but a change of code between those releases wouldn't show."
            )


def _with_cells(run: Run, change: Callable[[list[Cell]], list[Cell]]) -> Run:
    return replace(run, batches=[replace(batch, cells=change(batch.cells)) for batch in run.batches])


def _by_code(runs: list[Run]) -> list[list[Run]]:
    """Group one method's runs by their code. The group with the most fits comes first, or among equals the newest."""
    groups: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: run.latest.stored, reverse=True):
        for group in groups:
            if not any(_other_code(run, member) for member in group):
                group.append(run)
                break
        else:
            groups.append([run])
    return sorted(groups, key=lambda group: -sum(len(run.places) for run in group))


def _other_code(run: Run, other: Run) -> bool:
    """Up to 0.3.0 a key covered the version number, so two such releases' keys differ even where the code doesn't."""
    both_old = not any("keys" in one.latest.provenance for one in (run, other))
    if run.latest.model == ORACLE or (both_old and key_scheme(run) != key_scheme(other)):
        return False
    return run.code("model") != other.code("model")


def _gap(key: tuple[Any, ...], places: list[tuple[int, ...]]) -> str:
    dataset, model, variant, stage, seed, tag = key
    job = ", ".join(filter(None, [variant, "tuning" if stage == "tune" else "", f"seed {seed}"]))
    numbers = ", ".join(map(str, dict.fromkeys(place[0] for place in places)))
    return f"{model}{tag} on {dataset} ({job}) is missing {len(places)} fits, of replications {numbers}. Run it again."


def _ordered(labels: set[str], order: tuple[str, ...]) -> list[str]:
    def place(label: str) -> tuple[int, str]:
        name = label.partition(" ")[0]
        return order.index(name) if name in order else len(order), label

    return sorted(labels, key=place)
