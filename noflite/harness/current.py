"""Which of a store's runs stand, and which of those may be compared. The store keeps every earlier one too."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from noflite.harness.runs import Places, Run, conflict, runs_of
from noflite.harness.store import Batch, Plan
from noflite.io import fingerprint

ORACLE = "oracle"


@dataclass(frozen=True)
class Standing:
    """The runs of a store.

    Attributes
    ----------
    runs : list of Run
        Those that a report shows, oldest first, with the odd ones out marked.
    superseded : list of Run
        Those with scores that gave way to a newer run of the same variant that is as full.
    """

    runs: list[Run]
    superseded: list[Run]


def current(batches: Iterable[Batch]) -> Standing:
    """Decide which runs stand, and set apart those that can't be compared with the rest.

    A run is superseded only by a newer one that has all of its replications, seeds, metrics and draws. Of the runs
    that stand, one is set apart if

    1. the same variant has a fuller run;
    2. its data, draws, data set code or metric code differ from those of most fits on that data set; or
    3. it is a variant of other code or other stock settings than the model's main run there.

    Parameters
    ----------
    batches : iterable of Batch
        Oldest first.

    Returns
    -------
    Standing
    """
    runs = runs_of(batches)
    superseded = []
    for alike in _grouped(runs, lambda run: run.latest.row):
        superseded += [run for index, run in enumerate(alike) if any(not new.lacks(run) for new in alike[index + 1 :])]
    gone = set(superseded)
    runs = [run for run in runs if run not in gone]

    apart: dict[Run, str] = {}
    for rule, group in ((_smaller, _row), (_scored_otherwise, column), (_of_another_model, _model)):
        for alike in _grouped([run for run in runs if run not in apart], group):
            apart |= rule(alike)
    tagged = _tuned_otherwise([run for run in runs if run not in apart]) | apart
    marked = [replace(run, difference=tagged[run], apart=run in apart) if run in tagged else run for run in runs]
    return Standing(marked, [run for run in superseded if run.places])


def usual_places(rivals: Collection[Places]) -> Places:
    """Choose the replications and splits on which a column's means are compared.

    Parameters
    ----------
    rivals : collection of Places
        What each method has scores for.

    Returns
    -------
    Places
        The largest set that two or more methods have exactly, or failing that the largest. So no one method, with
        fewer replications or with more, changes how the others compare.
    """
    counts = Counter(places for places in rivals if places)
    return max(counts, key=lambda places: (counts[places] > 1, len(places), counts[places]), default=frozenset())


def contested_places(rivals: Collection[Places]) -> Places:
    """Choose the replications and splits of a ranking, which methods that have more enter with these alone.

    It is like `usual_places`, but gives the largest of the rivals' sets that two or more of them have all of.
    """
    entrants = {places: sum(places <= other for other in rivals) for places in dict.fromkeys(rivals) if places}
    return max(entrants, key=lambda places: (entrants[places] > 1, len(places), entrants[places]), default=frozenset())


def missing(plans: list[Plan], standing: list[Run]) -> dict[tuple[Any, ...], list[tuple[int, ...]]]:
    """Find the replications and splits that a job set out to score and that aren't there.

    Parameters
    ----------
    plans : list of Plan
    standing : list of Run

    Returns
    -------
    dict
        By data set, model, variant, stage, seed and the run's tag. Plans of superseded runs are passed over.
    """
    rows = {run.latest.row for run in standing}
    runs = {(*run.latest.row, run.latest.recipe): run for run in standing}
    gaps: dict[tuple[Any, ...], set[tuple[int, ...]]] = {}
    for plan in plans:
        run = runs.get((*plan.row, plan.recipe))  # type: ignore[arg-type]
        if run or tuple(plan.row) not in rows:
            absent = [tuple(place) for place in plan.places if not run or (plan.seed, *place) not in run.fits]
            gaps.setdefault((*plan.row, plan.seed, run.tag if run else ""), set()).update(absent)
    return {key: sorted(places) for key, places in sorted(gaps.items()) if places}


def key_scheme(run: Run) -> str:
    """Name the way in which a run's code keys were made. Keys that were made in different ways can't be compared.

    Up to 0.3.0 they covered comments and the version number, so each of those releases has a way of its own.
    """
    provenance = run.latest.provenance
    return provenance.get("keys") or provenance.get("versions", {}).get("noflite", "")


def column(run: Run) -> Hashable:
    """Give a key that runs share if they are shown side by side. Tuning ranks each model by itself."""
    return run.data_label, run.latest.model if run.latest.stage == "tune" else None


def _grouped(runs: Iterable[Run], key: Callable[[Run], Hashable]) -> list[list[Run]]:
    groups: dict[Hashable, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return list(groups.values())


def _row(run: Run) -> Hashable:
    return run.latest.row


def _model(run: Run) -> Hashable:
    return _model_in_any_stage(run), run.latest.stage


def _model_in_any_stage(run: Run) -> Hashable:
    """A variant that names another class is another model, and is expected to have other code."""
    return run.data_label, run.latest.model, *(change for change in run.changes("model") if "_target_=" in change)


def _smaller(runs: list[Run]) -> dict[Run, str]:
    """Of one variant's runs, all but the fullest."""
    if len(runs) == 1:
        return {}
    fullest = max(reversed(runs), key=lambda run: run.size)
    return {
        run: _model_difference(run, fullest) or _scoring_difference(run, fullest) or "other code"
        for run in runs
        if run is not fullest
    }


def _scored_otherwise(runs: list[Run]) -> dict[Run, str]:
    """Of a column's runs, those that disagree with the way of scoring that has the most fits."""
    groups = _grouped(runs, _scoring)

    def support(group: list[Run]) -> tuple[int, int, str]:
        agreeing = [run for other in groups if not _scoring_difference(other[0], group[0]) for run in other]
        return sum(len(run.places) for run in agreeing), group[0].draws, group[-1].latest.stored

    accepted: list[Run] = []
    apart: dict[Run, str] = {}
    for group in sorted(groups, key=support, reverse=True):
        differences = [difference for other in accepted if (difference := _scoring_difference(group[0], other))]
        if differences:
            apart |= dict.fromkeys(group, differences[0])
        else:
            accepted.append(group[0])
    return apart


def _of_another_model(runs: list[Run]) -> dict[Run, str]:
    """Of one model's variants, those that differ from its main run in more than their overrides.

    The main run has the most replications. Among equals it is the one without overrides, since other models are
    compared with that, or else the newest. In tuning it is always the newest among equals.
    """

    def rank(run: Run) -> tuple[int, bool]:
        return len(run.places), run.latest.stage == "test" and not run.changes("model")

    main = max(reversed(runs), key=rank)
    return {run: difference for run in runs if (difference := _model_difference(run, main))}


def _tuned_otherwise(runs: list[Run]) -> dict[Run, str]:
    """Tuning runs of another model than the one whose test scores have its name. They are ranked, under a tag."""
    tested = {_model_in_any_stage(run): run for run in runs if run.latest.stage == "test"}
    tagged = {}
    for run in runs:
        other = tested.get(_model_in_any_stage(run))
        if other and run.latest.stage == "tune" and (difference := _model_difference(run, other)):
            tagged[run] = difference
    return tagged


def _scoring(run: Run) -> Hashable:
    """All that `_scoring_difference` reads."""
    code = (key_scheme(run), run.code("dataset"), run.code("metrics"))
    return run.draws, code, _settings(run, "dataset"), frozenset(run.checksums.items())


def _scoring_difference(run: Run, other: Run) -> str:
    if run.draws != other.draws:
        return f"{run.draws} draws"
    if conflict(run.checksums, other.checksums) or _settings(run, "dataset") != _settings(other, "dataset"):
        return "other data"
    if key_scheme(run) == key_scheme(other):
        if run.code("dataset") != other.code("dataset"):
            return "other data set code"
        if run.code("metrics") != other.code("metrics"):
            return "other metric code"
    return ""


def _model_difference(run: Run, other: Run) -> str:
    if run.code("model") != other.code("model"):
        return "other code"
    changes = run.changes("model") + other.changes("model")
    overridden = {re.split(r"[.=]", change.lstrip("~"))[0] for change in changes}
    if _settings(run, "model", overridden) != _settings(other, "model", overridden):
        return "other settings"
    return ""


def _settings(run: Run, group: str, without: Collection[str] = ()) -> str:
    settings = run.latest.config.get(group, {})
    return fingerprint.of_values({name: value for name, value in settings.items() if name not in without})
