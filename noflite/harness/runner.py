"""Running jobs: load, fit, predict, score and store, one batch of fits at a time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from noflite.benchmark import Replication
from noflite.errors import DataUnavailable, NofliteError, WriteFailed
from noflite.estimator import Estimator
from noflite.harness import failures, fitting, provenance
from noflite.harness.job import Job, Place
from noflite.harness.notices import changes_standing, notices
from noflite.harness.predictions import Prediction, load_prediction
from noflite.harness.questions import Question, questions
from noflite.harness.store import Batch, Cell, Plan, now
from noflite.metrics import validation
from noflite.models.batch import fits_at_once
from noflite.training.parallel import spread
from noflite.training.stack import LossCurve
from noflite.training.trainer import workers_on

_ORACLES_AT_ONCE = 25


@dataclass
class Outcome:
    cells: list[Cell] = field(default_factory=list)
    curves: list[LossCurve] = field(default_factory=list)
    fitted: int = 0
    reused: int = 0

    @property
    def failures(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.error]

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(*(own + added for own, added in zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass
class _Task:
    job: Job
    place: Place
    data: Replication
    cell: Cell
    outcome: Outcome
    prediction: Prediction | Exception | None = None

    @property
    def questions(self) -> list[Question]:
        return questions(self.data, self.job.model, self.job.config["metrics"]["names"])


@dataclass(frozen=True)
class _Work:
    """All that a worker needs. It pickles, and leans on no state of the process that made it."""

    jobs: Sequence[Job]
    scored: dict[tuple[str, str], Cell]
    """Finished work in the store, by variant and score key."""

    def __call__(self, wanted: list[tuple[Place, int]]) -> dict[int, Outcome]:
        """Fit, score and store these places of these jobs. The outcomes are by job."""
        loaded = {place: _load(self.jobs[0], place) for place in dict(wanted)}
        outcomes = {index: Outcome() for _, index in wanted}
        new_cells: dict[int, list[Cell]] = {index: [] for index in outcomes}
        tasks: list[tuple[int, _Task]] = []
        for place, index in wanted:
            job, outcome, found = self.jobs[index], outcomes[index], loaded[place]
            if isinstance(found, Exception):
                new_cells[index].append(_failed(job, Cell(*place, "", "", ""), found))
                continue
            data, checksum = found
            prediction_key = job.prediction_key(place, checksum)
            cell = Cell(*place, checksum, prediction_key, job.score_key(prediction_key))
            if stored := self.scored.get((job.variant, cell.score_key)):
                outcome.cells.append(stored)
                outcome.reused += 1
            else:
                tasks.append((index, _Task(job, place, data, cell, outcome)))

        _predict([task for _, task in tasks if not _recall(task)])
        for index, task in tasks:
            new_cells[index].append(_score(task))
        for index, cells in new_cells.items():
            if cells:
                self.jobs[index].store.add(_batch(self.jobs[index], cells))
                outcomes[index].cells += cells
        return outcomes


def run(job: Job) -> Outcome:
    """Run one job, as `run_together` does."""
    return run_together([job])[0]


def run_together(jobs: Sequence[Job]) -> list[Outcome]:
    """Score all that the store lacks, having first printed what the scores will supersede or be set apart from.

    Parameters
    ----------
    jobs : sequence of Job
        They differ only in the model's settings, and so can share stacks.

    Returns
    -------
    list of Outcome
        One for each job. A fit that fails is a cell with an error.

    Raises
    ------
    DataUnavailable
        If the data set can't be had, which is recorded as not run.
    NofliteError
        If the jobs can't start or their scores can't be stored.
    """
    with failures.explained(jobs[0].store):
        for job in jobs:
            job.check()
        jobs[0].store.create()
        outcomes = _run_checked(jobs)
        _reinstate(jobs, outcomes)
    return outcomes


def _run_checked(jobs: Sequence[Job]) -> list[Outcome]:
    job, places, rows = jobs[0], jobs[0].own_places, {job.row for job in jobs}
    history = job.store.batches(job.dataset_name)
    own = [batch for batch in history if batch.row in rows]
    first_place = (places or job.places)[0]
    try:
        job.dataset.fetch(job.replications)
        first = job.load(first_place)
    except DataUnavailable:
        if not own:
            job.store.add(job.batch(skipped="its files were not at hand"))
        raise
    size = _batch_size(job, first, len(places) * len(jobs))
    for line in notices(history, _planned(jobs, first_place, first)):
        print(line, flush=True)
    for each in jobs:
        job.store.add_plan(Plan(list(each.row), each.seed, each.recipe, list(map(list, each.places))))

    scored = {(batch.variant, cell.score_key): cell for batch in own for cell in batch.cells if not cell.error}
    wanted = [(place, index) for place in places for index in range(len(jobs))]
    batches = [wanted[start : start + size] for start in range(0, len(wanted), size)]
    workers = workers_on(job.device, job.config["n_jobs"])
    parts = spread(_Work(jobs, scored), batches, f"{job.model_name} on {job.dataset_name}", workers=workers)
    return [sum((part[index] for part in parts if index in part), Outcome()) for index in range(len(jobs))]


def _planned(jobs: Sequence[Job], first_place: Place, first: Replication) -> list[Batch]:
    """What the jobs and their other shards will store, as far as can be told from one replication's data."""
    job = jobs[0]
    names = job.config["metrics"]["names"]
    asked = questions(first, job.model, names)
    values = {name: 0.0 for name in (*names, validation.METRIC) if any(name in question.metrics for question in asked)}
    checksums = {first_place: first.checksum(job.dataset.decimals)}
    cells = [Cell(*place, checksums.get(place, ""), "", "", values) for place in job.places]
    return [replace(_batch(each, cells), stored=now()) for each in jobs]


def _reinstate(jobs: Sequence[Job], outcomes: Sequence[Outcome]) -> None:
    """Store reused scores again if something else has run since, so that going back to earlier code restores them."""
    again = [
        replace(_batch(job, outcome.cells), stored=now())
        for job, outcome in zip(jobs, outcomes, strict=True)
        if outcome.reused
    ]
    store = jobs[0].store
    if again and changes_standing(store.batches(jobs[0].dataset_name), again):
        for batch in again:
            store.add(batch)


def _load(job: Job, place: Place) -> tuple[Replication, str] | Exception:
    """Give the data and their checksum, or the error of a data set that fails on this replication."""
    try:
        data = job.load(place)
        return data, data.checksum(job.dataset.decimals)
    except NofliteError:
        raise
    except Exception as error:
        return error


def _batch_size(job: Job, first: Replication, count: int) -> int:
    """Or the error that every replication would give, if this model can't be scored on this data set."""
    asked = questions(first, job.model, job.config["metrics"]["names"])
    if isinstance(job.model, Estimator):
        return fits_at_once(job.estimator(job.places[0]), first.train, max(count, 1))
    for question in asked:
        question.true_answer()
    return _ORACLES_AT_ONCE


def _batch(job: Job, cells: list[Cell]) -> Batch:
    sources = job.dataset.fetch([cell.replication for cell in cells])
    files = {name: source.sha256 for name, source in sources.items()}
    unofficial = [name for name, source in sources.items() if not source.official]
    code = {"code": job.code, "keys": provenance.KEY_SCHEME, "versions": provenance.versions()}
    return job.batch(cells, code | {"files": files, "unofficial": unofficial})


def _made(job: Job) -> dict[str, Any]:
    return {"at": now(), "device": job.device, "hardware": provenance.hardware(job.device)}


def _recall(task: _Task) -> bool:
    """Find its prediction without fitting, if that can be done."""
    if not isinstance(task.job.model, Estimator):
        task.prediction = Prediction({asked.name: asked.true_answer() for asked in task.questions}, _made(task.job))
        return True
    task.prediction = kept = load_prediction(task.job.store.prediction_path(task.cell.prediction_key))
    return kept is not None and all(asked.name in kept.distributions for asked in task.questions)


def _predict(tasks: list[_Task]) -> None:
    if not tasks:
        return
    estimators, store = [task.job.estimator(task.place) for task in tasks], tasks[0].job.store
    made, start = _made(tasks[0].job), time.perf_counter()
    try:
        seeds = tasks[0].job.seeds(tasks[0].place)
        errors = fitting.fit(estimators, [task.data for task in tasks], seeds, store.predictions)
    except Exception as failure:
        errors = [failure for _ in tasks]
    made["fit_seconds"] = round((time.perf_counter() - start) / len(tasks), 4)
    for task, estimator, error in zip(tasks, estimators, errors, strict=True):
        task.outcome.curves += getattr(estimator, "curves_", [])
        if error:
            task.prediction = error
            continue
        distributions = dict(task.prediction.distributions) if isinstance(task.prediction, Prediction) else {}
        try:
            for asked in task.questions:
                fitting.seed_globals(task.job.seeds(task.place).predicting)
                distributions[asked.name] = asked.answer(estimator)
        except Exception as failure:
            task.prediction = failure
        else:
            task.prediction = Prediction(distributions, made)
            task.prediction.save(store.prediction_path(task.cell.prediction_key))
            task.outcome.fitted += 1


def _score(task: _Task) -> Cell:
    if not isinstance(task.prediction, Prediction):
        return _failed(task.job, task.cell, task.prediction or LookupError("nothing was predicted"))
    values: dict[str, float] = {}
    details: dict[str, Any] = {}
    try:
        for asked in task.questions:
            fitting.seed_globals(task.job.seeds(task.place).scoring)
            found = asked.score(task.prediction.distributions[asked.name], task.job.scoring(task.place))
            values, details = values | found[0], details | found[1]
    except Exception as error:
        return _failed(task.job, task.cell, error)
    return replace(task.cell, values=values, details=details, made=task.prediction.made)


def _failed(job: Job, cell: Cell, error: Exception) -> Cell:
    if isinstance(error, WriteFailed):  # no fault of the model's, and the next fit would meet it too
        raise error
    traceback = failures.full_text(error)
    job.store.add_traceback(traceback)
    return replace(cell, error=failures.summary(error), details={"traceback": traceback})
