"""The scores that stand in a store, as one long table."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from noflite.errors import InputError
from noflite.harness.current import ORACLE, current
from noflite.harness.replications import usual_split_ids
from noflite.harness.runs import Run, SplitIds
from noflite.harness.store import Batch, Cell, Store
from noflite.metrics import population, scores
from noflite.report import notes

POPULATION_MODELS = ("tarnet", "mdn", "cnf", "kde", "dkme", "cnf_ts", "infs_uncorrected", "infs")
"""The methods that the INFs paper compares, in its order."""

_CSV_COLUMNS = ["dataset", "model", "variant", "seed", "replication", "split", "metric", "value"]
_DATA_ORDER = ("ihdp", "ihdp_sim", "edu", "edu_sim", "news", "news_sim", "acic2016_10", "acic2016", "acic2018")
_BASELINES = ("constant", "bart", "bcf", "causal_forest", "cmgp", "ganite", "cevae", "ccn")
_MODEL_ORDER = (*_BASELINES, *POPULATION_MODELS, "infs_default", "noflite", "noflite_auto")


@dataclass(frozen=True)
class Entry:
    """One fit of one run.

    Attributes
    ----------
    data, method : str
        The labels that tables give its data set and its model: each a name with its overrides and any tag.
    run : Run
    seed : int
    cell : Cell
        Its replication, its split and its scores.
    """

    data: str
    method: str
    run: Run
    seed: int
    cell: Cell


class MethodVersion(NamedTuple):
    """One method with one version of its code, which gets a row of a table or a line of a figure.

    Attributes
    ----------
    method : str
    label : str
        The method's, with a tag unless this is its main version.
    data_labels : list of str
        The data sets that it spans.
    """

    method: str
    label: str
    data_labels: list[str]


@dataclass(frozen=True, eq=False)
class Results:
    """The runs that a report shows.

    Its methods take a data set as `data` and a model as `method`, each by the label that the tables give it.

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

        Parameters
        ----------
        folder : Path
            What `noflite run` was given as ``out``.

        Returns
        -------
        Results

        Raises
        ------
        InputError
            If it holds no results, or a damaged file.
        """
        store = Store(folder)
        batches = store.batches()
        plans = store.plans()
        if not (batches or plans):
            raise InputError(f"{folder} holds no results. Make some with `noflite run out={folder}`.")
        standing = current(batches)
        scored = {run.latest.name for run in standing.runs}
        skipped = {batch.name: Run([batch], "") for batch in batches if batch.name not in scored}
        remarks = (*notes.on_missing_fits(plans, standing.runs), *notes.on_superseded(standing.superseded))
        return cls(store.folder, [*standing.runs, *skipped.values()], remarks)

    @cached_property
    def individuals(self) -> Results:
        """The test scores of individual effects."""
        return self._about(scores.METRICS)

    @cached_property
    def populations(self) -> Results:
        """The test scores of the population's interventional distributions."""
        return self._about(population.METRICS)

    @cached_property
    def tuning(self) -> Results:
        """The scores on held-out training rows."""
        return replace(self, runs=[run for run in self.runs if run.is_tuning])

    def only(self, dataset: str, replications: range) -> Results:
        """Keep some replications of the data set with this name."""

        def kept(cells: list[Cell]) -> list[Cell]:
            return [cell for cell in cells if cell.replication in replications]

        runs = [_with_cells(run, kept) for run in self.runs if run.latest.dataset == dataset]
        return Results(self.folder, [run for run in runs if run.fits])

    def _about(self, metrics: Collection[str]) -> Results:
        """Keep the test scores of these metrics. A batch with no score goes with the first metric that it asked for."""

        def kept(cells: list[Cell]) -> list[Cell]:
            return [replace(cell, values=_among(cell.values, metrics)) for cell in cells]

        def belongs(batch: Batch) -> bool:
            if any(cell.values for cell in batch.cells):
                return any(name in metrics for cell in batch.cells for name in cell.values)
            return any(name in metrics for name in batch.config.get("metrics", {}).get("names", [])[:1])

        runs = []
        for run in self.runs:
            if not run.is_tuning and (batches := list(filter(belongs, run.batches))):
                runs.append(_with_cells(replace(run, batches=batches), kept))
        return replace(self, runs=runs)

    @cached_property
    def ordered_runs(self) -> list[Run]:
        """The runs that have fits, by name and then by tag."""
        return sorted(
            (run for run in self.runs if run.fits), key=lambda run: (run.latest.name, run.column_tag, run.tag)
        )

    @cached_property
    def entries(self) -> list[Entry]:
        """One for each seed, replication and split of each run."""
        return [
            Entry(run.data_label, run.label, run, fit_id.seed, run.fits[fit_id])
            for run in self.ordered_runs
            for fit_id in sorted(run.fits)
        ]

    def scores_csv(self) -> pd.DataFrame:
        """Give one row for each score. A run's tag follows its model's name, and a column's its data set's."""
        return self._long[_CSV_COLUMNS]

    def values(self, data: str, metric: str, split_ids: SplitIds | None = None) -> pd.DataFrame:
        """Tabulate one metric on one data set.

        Parameters
        ----------
        data, metric : str
        split_ids : SplitIds, optional
            The replications and splits to use, if not all.

        Returns
        -------
        DataFrame
            Replications by methods, with seeds and then splits averaged.
        """
        table = self._by_split.get((data, metric))
        if table is None:
            return pd.DataFrame()
        if split_ids is not None:
            table = table[table.index.isin(split_ids)]
        if table.index.get_level_values("replication").is_unique:
            return table.droplevel("split")
        return table.groupby("replication").mean()

    def split_ids(self, data: str, metric: str) -> dict[str, SplitIds]:
        """Give the replications and splits on which each method has a score."""
        return self._split_ids.get((data, metric), {})

    def metrics(self, data: str) -> list[str]:
        """List the metrics that any method has on a data set."""
        return list(self._metrics.get(data, ()))

    @cached_property
    def data_labels(self) -> list[str]:
        """The data sets, in the order of the tables."""
        return _ordered({run.data_label for run in self.runs}, _DATA_ORDER)

    def methods(self, data: str | None = None) -> list[str]:
        """List the methods' labels: the models, then the oracle, then the runs that are set apart."""
        apart = {run.label: run.apart for run in self.runs if data in (None, run.data_label)}
        return sorted(_ordered(set(apart), _MODEL_ORDER), key=lambda label: (apart[label], label == ORACLE))

    def run_of(self, data: str, method: str) -> Run | None:
        """Find the run with these labels, or None if no fit of it was tried."""
        return self._by_label.get((data, method))

    def stock_run(self, data: str, model: str) -> Run | None:
        """Find a model's run without overrides on a data set: the one that is compared, or else the fullest."""
        runs = [run for run in self.runs if run.data_label == data and run.label == model + run.tag]
        return max(runs, key=lambda run: (not run.apart, run.size), default=None)

    def comparable(self, data: str, method: str) -> bool:
        """Tell whether a method's code, data and scoring let it be compared with the others on a data set."""
        return not self._by_label[data, method].apart

    def odd_ones(self, data: str, split_ids: Mapping[str, SplitIds]) -> set[str]:
        """Find the methods to set apart in one column.

        Parameters
        ----------
        data : str
        split_ids : mapping
            The replications and splits that each method's number rests on.

        Returns
        -------
        set of str
            Those that aren't comparable, or that have other replications than the usual ones.
        """
        runs = {self._by_label[data, method]: own for method, own in split_ids.items()}
        usual = usual_split_ids({run: own for run, own in runs.items() if not run.apart and run.latest.model != ORACLE})
        return {run.label for run, own in runs.items() if run.apart or (usual and own != usual)}

    def versions(self, data_labels: Sequence[str]) -> list[MethodVersion]:
        """List the rows or lines that span some data sets, so that none of them mixes code.

        Parameters
        ----------
        data_labels : sequence of str

        Returns
        -------
        list of MethodVersion
            One for each method, and one more for each other code that it has on some of the data sets.
        """
        versions = []
        for method in self.methods():
            runs = [run for data in data_labels if (run := self.run_of(data, method))]
            others = notes.grouped_by_code(runs)[1:]
            elsewhere = {run.data_label for alike in others for run in alike}
            versions.append(MethodVersion(method, method, [data for data in data_labels if data not in elsewhere]))
            for alike in others:
                label = f"{method} [{notes.code_label(alike)}]"
                versions.append(MethodVersion(method, label, [run.data_label for run in alike]))
        return versions

    @cached_property
    def notes(self) -> list[str]:
        """All that a reader of the means should know."""
        return list(dict.fromkeys([*self.remarks, *notes.on_runs(self.runs)]))

    @cached_property
    def _by_label(self) -> dict[tuple[str, str], Run]:
        tuning_first = sorted(self.ordered_runs, key=lambda run: not run.is_tuning)  # so that a test run has its label
        return {(run.data_label, run.label): run for run in tuning_first}

    @cached_property
    def _long(self) -> pd.DataFrame:
        rows = []
        for entry in self.entries:
            run = entry.run
            names = (run.latest.dataset + run.column_tag, run.latest.model + run.tag, run.latest.variant)
            keys = (entry.data, entry.method, *names, entry.seed, entry.cell.replication, entry.cell.split)
            rows += [keys + metric_and_value for metric_and_value in entry.cell.values.items()]
        return pd.DataFrame(rows, columns=["data", "method", *_CSV_COLUMNS])

    @cached_property
    def _by_split(self) -> dict[tuple[str, str], pd.DataFrame]:
        """For each data set and metric, the replications and splits by the methods, with seeds averaged."""
        means = self._long.groupby(["data", "metric", "replication", "split", "method"])["value"].mean()
        return {key: part.droplevel([0, 1]).unstack() for key, part in means.groupby(["data", "metric"])}

    @cached_property
    def _split_ids(self) -> dict[tuple[str, str], dict[str, SplitIds]]:
        found = {}
        for key, table in self._by_split.items():
            split_ids = table.index.to_numpy()
            scored = table.notna().to_numpy().T
            found[key] = {method: frozenset(split_ids[own]) for method, own in zip(table, scored, strict=True)}
        return found

    @cached_property
    def _metrics(self) -> dict[str, dict[str, float]]:
        """For each data set, a dict whose keys are its metrics in the order in which they were first met."""
        found: dict[str, dict[str, float]] = {}
        for entry in self.entries:
            found.setdefault(entry.data, {}).update(entry.cell.values)
        return found


def _among(values: dict[str, float], metrics: Collection[str]) -> dict[str, float]:
    """Keep the values of some metrics, with their truncations such as ``ll_kde@0.01``."""
    return {name: value for name, value in values.items() if name.partition("@")[0] in metrics}


def _with_cells(run: Run, change: Callable[[list[Cell]], list[Cell]]) -> Run:
    return replace(run, batches=[replace(batch, cells=change(batch.cells)) for batch in run.batches])


def _ordered(labels: set[str], order: tuple[str, ...]) -> list[str]:
    """Sort labels as `order` has their names. Those that it lacks follow, in the order of the alphabet."""

    def position(label: str) -> tuple[int, str]:
        name = label.partition(" ")[0]
        return order.index(name) if name in order else len(order), label

    return sorted(labels, key=position)
