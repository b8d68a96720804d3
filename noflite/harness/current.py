"""Which of a store's runs stand, and which of those may be compared. The store keeps every earlier one too."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

from noflite.harness.differences import model_difference, scoring_difference, scoring_key, version_difference
from noflite.harness.runs import Run, runs_of
from noflite.harness.store import Batch

ORACLE = "oracle"
STOCK_DRAWS = 500
"""The number of draws in conf/metrics/default.yaml. Fewer make a smaller run."""


@dataclass(frozen=True)
class Standing:
    """The runs of a store.

    Attributes
    ----------
    runs : list of Run
        Those that a report shows, oldest first, with the odd ones out marked.
    superseded : list of Run
        Those with scores that gave way to a newer run, each tagged with how it differs from that one.
    """

    runs: list[Run]
    superseded: list[Run]


def current(batches: Iterable[Batch]) -> Standing:
    """Decide which runs are compared, which are set apart, and which are superseded.

    Parameters
    ----------
    batches : iterable of Batch
        Oldest first.

    Returns
    -------
    Standing

    Notes
    -----
    On each data set:

    1. The runs that were scored in the usual way are compared (see `_usual_scoring`).
    2. Of those, a model takes part with one version of its code and stock settings, that of its main run, and each
       variant with its fullest run. In tuning that version is always the newest.
    3. Any other run is superseded if the same variant has a newer run with all its replications, seeds, metrics and
       draws.
    4. The rest are set apart, except that two or more models that were scored alike get a column of their own.
    """
    runs: list[Run] = []
    superseded: list[Run] = []
    for alike in grouped(runs_of(batches), column):
        standing = _standing_in_column(alike)
        runs += standing.runs
        superseded += standing.superseded
    runs.sort(key=lambda run: run.updated)
    return Standing(_with_tuning_tags(runs), [run for run in superseded if run.split_ids])


def column(run: Run) -> Hashable:
    """Give a key that runs share if they are shown side by side. Tuning ranks each model by itself."""
    return run.data_label, run.latest.model if run.is_tuning else None


def grouped(runs: Iterable[Run], key: Callable[[Run], Hashable]) -> list[list[Run]]:
    """Group the runs that share a key, keeping their order."""
    groups: dict[Hashable, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return list(groups.values())


def _standing_in_column(runs: list[Run]) -> Standing:
    """Apply the rules of `current` to the runs of one column, which come oldest first."""
    apart = _tuned_with_older_versions(runs)
    usual = _usual_scoring([run for run in runs if run not in apart])
    apart |= _other_versions(usual)
    compared = [run for run in usual if run not in apart]

    successors = {run: newer for run in runs if run not in compared and (newer := _successor(run, runs))}
    superseded = [replace(run, difference=version_difference(run, newer)) for run, newer in successors.items()]
    shown = compared + [_set_apart(run, difference) for run, difference in apart.items() if run not in successors]

    waiting = [run for run in runs if run not in usual and run not in apart and run not in successors]
    while waiting:
        alike = _usual_scoring(waiting)
        shown += _scored_otherwise(alike, usual)
        waiting = [run for run in waiting if run not in alike]
    return Standing(shown, superseded)


def _usual_scoring(runs: list[Run]) -> list[Run]:
    """Choose the runs whose data, draws, data set code and metric code are those of the column.

    The way of scoring that came first keeps the column until another has as many replications and draws, and either
    more of one or as many votes. Each model has one vote, for the way in which its fullest and newest run was scored.
    """
    ways = _ways_of_scoring(runs)
    by_model = grouped(runs, lambda run: run.latest.model)
    voters = {max(own, key=lambda run: (run.size, run.updated)) for own in by_model}

    def fullness(way: list[Run]) -> tuple[int, int]:
        return max(len(run.split_ids) for run in way), min(way[0].draws, STOCK_DRAWS)

    def strength(way: list[Run]) -> tuple[tuple[int, int], int, int]:
        return fullness(way), len(voters.intersection(way)), way[-1].updated

    usual = ways[0]
    for way in ways[1:]:
        as_full = all(own >= held for own, held in zip(fullness(way), fullness(usual), strict=True))
        if as_full and strength(way) > strength(usual):
            usual = way
    return usual


def _ways_of_scoring(runs: list[Run]) -> list[list[Run]]:
    """List the sets of runs that all agree in their scoring, in the order in which they began.

    A run can be in several: one of an old release, say, whose code keys contradict none.
    """
    identical = grouped(reversed(runs), scoring_key)
    ways = []
    for first in sorted(identical, key=lambda group: min(run.started for run in group)):
        agreeing = [first]
        for group in identical:
            if group is not first and not any(scoring_difference(group[0], other[0]) for other in agreeing):
                agreeing.append(group)
        ways.append(sorted((run for group in agreeing for run in group), key=lambda run: run.updated))
    return ways


def _scored_otherwise(runs: list[Run], usual: list[Run]) -> list[Run]:
    """Mark runs that agree with each other but not with the usual ones: with a column of their own, or as set apart."""

    def difference(run: Run) -> str:
        return next(filter(None, (scoring_difference(run, other) for other in reversed(usual))))

    if len({run.latest.model for run in runs if run.split_ids} - {ORACLE}) < 2:
        return [_set_apart(run, difference(run)) for run in runs]
    first = min(runs, key=lambda run: run.started)
    column_tag = f" [{difference(runs[-1])}, {first.key}]"
    apart = _other_versions(runs)
    marked = [_set_apart(run, apart[run]) if run in apart else run for run in runs]
    return [replace(run, column_tag=column_tag) for run in marked]


def _other_versions(runs: list[Run]) -> dict[Run, str]:
    """Find the runs that differ from their model's main run, or that are a variant's smaller runs, and say how.

    The main run has the most replications. Among equals it has no overrides, since other models are compared with
    that one, and then it is the fullest and the newest.
    """
    apart: dict[Run, str] = {}
    for own in grouped(runs, _model):
        main = max(own, key=lambda run: (len(run.split_ids), not run.overrides_of("model"), run.size, run.updated))
        apart |= _differing_from(main, own)
    for own in grouped([run for run in runs if run not in apart], lambda run: run.latest.name):
        fullest = max(own, key=lambda run: (run.size, run.updated))
        apart |= {run: version_difference(run, fullest) for run in own if run is not fullest}
    return apart


def _tuned_with_older_versions(runs: list[Run]) -> dict[Run, str]:
    """Find the tuning runs of other code or stock settings than the newest, whose winner would be of no use now."""
    apart: dict[Run, str] = {}
    for own in grouped([run for run in runs if run.is_tuning], _model):
        apart |= _differing_from(own[-1], own)
    return apart


def _with_tuning_tags(runs: list[Run]) -> list[Run]:
    """Tag the tuning runs of another version than the model's test scores have. They are still ranked."""
    tested = {_model(run): run for run in runs if not (run.is_tuning or run.apart)}
    return [
        replace(run, difference=model_difference(run, tested[_model(run)]))
        if run.is_tuning and not run.apart and _model(run) in tested
        else run
        for run in runs
    ]


def _differing_from(main: Run, runs: list[Run]) -> dict[Run, str]:
    return {run: difference for run in runs if (difference := model_difference(run, main))}


def _successor(run: Run, runs: list[Run]) -> Run | None:
    """Find the newest run of the same variant that is newer than this one and as full."""
    newer = (other for other in reversed(runs) if other.updated > run.updated)
    return next((other for other in newer if other.latest.name == run.latest.name and not other.lacks(run)), None)


def _model(run: Run) -> Hashable:
    """Give a key that a model's variants share. One that names another class is another model, with its own code."""
    classes = [override for override in run.overrides_of("model") if "_target_=" in override]
    return run.data_label, run.latest.model, *classes


def _set_apart(run: Run, difference: str) -> Run:
    return replace(run, difference=difference, apart=True)
