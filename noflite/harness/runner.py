"""Running jobs: load, fit, predict, score and store, one batch of fits at a time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from noflite.benchmark import Replication
from noflite.errors import DataUnavailable
from noflite.estimator import Estimator
from noflite.harness import provenance
from noflite.harness.current import current
from noflite.harness.job import Job, Place
from noflite.harness.predictions import Prediction, load_prediction
from noflite.harness.questions import Question, questions
from noflite.harness.store import Batch, Cell, Plan, now
from noflite.parallel import spread
from noflite.training.sharing import sharing
from noflite.training.stack import Curve
from noflite.training.trainer import workers_on

_ORACLES_AT_ONCE = 25


@dataclass
class Outcome:
    cells: list[Cell] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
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
    jobs: Sequence[Job]
    scored: dict[tuple[str, str], tuple[Batch, Cell]]
    """Finished work in the store, by variant and score key."""
    standing: set[tuple[str, str]]
    """Those that a report would show now."""

    def __call__(self, wanted: list[tuple[Place, int]]) -> dict[int, Outcome]:
        """For these places of these jobs, by job."""
        data = {place: self.jobs[0].load(place) for place in dict(wanted)}
        checksums = {place: loaded.checksum(self.jobs[0].dataset.decimals) for place, loaded in data.items()}
        outcomes, tasks = {index: Outcome() for _, index in wanted}, []
        for place, index in wanted:
            job, outcome = self.jobs[index], outcomes[index]
            key = job.prediction_key(place, checksums[place])
            if (name := (job.variant, job.score_key(key))) not in self.scored:
                tasks.append(_Task(job, place, data[place], Cell(*place, checksums[place], key, name[1]), outcome))
                continue
            batch, cell = self.scored[name]
            outcome.cells.append(cell)
            outcome.reused += 1
            if name not in self.standing:  # something else ran since, so say that this stands again
                job.store.add(_batch(job, [cell], batch.provenance["versions"]))

        _predict([task for task in tasks if not _recall(task)])
        for index, outcome in outcomes.items():
            if cells := [_score(task) for task in tasks if task.outcome is outcome]:
                self.jobs[index].store.add(_batch(self.jobs[index], cells, provenance.versions()))
                outcome.cells += cells
        return outcomes


def run(job: Job) -> Outcome:
    return run_together([job])[0]


def run_together(jobs: Sequence[Job]) -> list[Outcome]:
    """Score all that the store lacks, for jobs that differ only in the model's settings and so can share stacks.

    A data set that can't be had is recorded as not run.
    """
    for job in jobs:
        job.check()
    job, places = jobs[0], jobs[0].own_places
    job.store.create()
    history, recipes = job.store.batches(job.dataset_name), {job.recipe for job in jobs}
    own = [batch for batch in history if any(job.owns(batch) for job in jobs)]
    try:
        job.dataset.fetch(job.replications)
        first = job.load((places or job.places)[0])
    except DataUnavailable:
        if not own:
            job.store.add(job.batch(skipped="its files were not at hand"))
        raise
    size = _batch_size(job, first, len(places) * len(jobs))
    for each in jobs:
        job.store.add_plan(Plan(list(each.batch().row), each.seed, each.recipe, list(map(list, each.places))))

    standing = [batch for batch in current(history) if batch.model == job.model_name and batch.recipe in recipes]
    work = _Work(
        jobs,
        {(batch.variant, cell.score_key): (batch, cell) for batch in own for cell in batch.cells if not cell.error},
        {(batch.variant, cell.score_key) for batch in standing for cell in batch.cells if not cell.error},
    )
    wanted = [(place, index) for place in places for index in range(len(jobs))]
    batches = [wanted[start : start + size] for start in range(0, len(wanted), size)]
    parts = spread(work, batches, f"{job.model_name} on {job.dataset_name}", workers=workers_on(job.device))
    return [sum((part[index] for part in parts if index in part), Outcome()) for index in range(len(jobs))]


def _batch_size(job: Job, first: Replication, count: int) -> int:
    """Or the error that every replication would give, if this model can't be scored on this data set."""
    asked = questions(first, job.model, job.config["metrics"]["names"])
    if isinstance(job.model, Estimator):
        return job.estimator(job.places[0]).fits_at_once(first.train, max(count, 1))
    for question in asked:
        question.true_answer()
    return _ORACLES_AT_ONCE


def _batch(job: Job, cells: list[Cell], versions: dict[str, str]) -> Batch:
    sources = job.dataset.fetch([cell.replication for cell in cells])
    files = {name: source.sha256 for name, source in sources.items()}
    unofficial = [name for name, source in sources.items() if not source.official]
    return job.batch(cells, {"code": job.code, "versions": versions, "files": files, "unofficial": unofficial})


def _made(job: Job) -> dict[str, Any]:
    return {"at": now(), "device": job.device, "hardware": provenance.hardware(job.device)}


def _recall(task: _Task) -> bool:
    """Find its prediction without fitting, if that can be done."""
    if not isinstance(task.job.model, Estimator):
        task.prediction = Prediction({asked.name: asked.true_answer() for asked in task.questions}, _made(task.job))
        return True
    task.prediction = kept = load_prediction(task.job.store.prediction_path(task.cell.prediction_key))
    return kept is not None and all(asked.name in kept.laws for asked in task.questions)


def _predict(tasks: list[_Task]) -> None:
    if not tasks:
        return
    estimators, store = [task.job.estimator(task.place) for task in tasks], tasks[0].job.store
    made, start = _made(tasks[0].job), time.perf_counter()
    with sharing(store.predictions):
        errors = type(estimators[0]).fit_many(estimators, [task.data.train for task in tasks])
    made["fit_seconds"] = round((time.perf_counter() - start) / len(tasks), 4)
    for task, estimator, error in zip(tasks, estimators, errors, strict=True):
        task.outcome.curves += estimator.curves_
        try:
            if error:
                raise error
            kept = task.prediction.laws if isinstance(task.prediction, Prediction) else {}
            task.prediction = Prediction(kept | {asked.name: asked.answer(estimator) for asked in task.questions}, made)
        except Exception as failure:
            task.prediction = failure
        else:
            task.prediction.save(store.prediction_path(task.cell.prediction_key))
            task.outcome.fitted += 1


def _score(task: _Task) -> Cell:
    values: dict[str, float] = {}
    details: dict[str, Any] = {}
    try:
        if not isinstance(task.prediction, Prediction):
            raise task.prediction or LookupError("nothing was predicted")
        for asked in task.questions:
            found = asked.score(task.prediction.laws[asked.name], task.job.scoring(task.place))
            values, details = values | found[0], details | found[1]
    except Exception as error:
        return replace(task.cell, error=f"{type(error).__name__}: {error}")
    return replace(task.cell, values=values, details=details, made=task.prediction.made)
