"""Running a job: load, fit, predict, score and store, one batch of replications at a time."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

from noflite.benchmark import Replication
from noflite.errors import DataUnavailable
from noflite.estimator import Estimator
from noflite.harness import provenance
from noflite.harness.current import current
from noflite.harness.job import Job
from noflite.harness.predictions import Prediction, load_prediction
from noflite.harness.store import Batch, Cell, now
from noflite.metrics import scores
from noflite.parallel import spread
from noflite.training.trainer import workers_on

_ORACLES_AT_ONCE = 25


@dataclass
class Outcome:
    cells: list[Cell] = field(default_factory=list)
    fitted: int = 0
    reused: int = 0

    @property
    def failures(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.error]


@dataclass(frozen=True)
class _Work:
    job: Job
    scored: dict[str, tuple[Batch, Cell]]
    """Finished work in the store, by score key."""
    standing: set[str]
    """The score keys that a report would show now."""

    def __call__(self, numbers: list[int]) -> Outcome:
        job, outcome = self.job, Outcome()
        data = {number: job.dataset.load(number) for number in numbers}
        wanted = []
        for number, replication in data.items():
            checksum = replication.checksum()
            key = job.prediction_key(number, checksum)
            if job.score_key(key) not in self.scored:
                wanted.append(Cell(number, 0, checksum, key, job.score_key(key)))
                continue
            batch, cell = self.scored[job.score_key(key)]
            outcome.cells.append(cell)
            outcome.reused += 1
            if cell.score_key not in self.standing:  # something else ran since, so say that this stands again
                job.store.add(_batch(job, [cell], batch.provenance["versions"]))

        kept = {cell.replication: load_prediction(job.store.prediction_path(cell.prediction_key)) for cell in wanted}
        fresh = _predict(job, {number: data[number] for number, prediction in kept.items() if prediction is None})
        cells = []
        for cell in wanted:
            prediction = kept[cell.replication] or fresh[cell.replication]
            if isinstance(job.model, Estimator) and cell.replication in fresh and isinstance(prediction, Prediction):
                prediction.save(job.store.prediction_path(cell.prediction_key))
                outcome.fitted += 1
            cells.append(_score(job, cell, data[cell.replication], prediction))
        if cells:
            job.store.add(_batch(job, cells, provenance.versions()))
        outcome.cells += cells
        return outcome


def run(job: Job) -> Outcome:
    """Score every replication that the store lacks. A data set that can't be had is recorded as not run."""
    job.check()
    numbers = job.replications
    job.store.create()
    recipe, history = job.recipe, job.store.batches(job.dataset_name)
    own = [batch for batch in history if job.owns(batch)]
    try:
        job.dataset.fetch(numbers)
        first = job.dataset.load(numbers[0])
    except DataUnavailable:
        if not own:
            job.store.add(job.batch(skipped="its files were not at hand"))
        raise
    standing = [batch for batch in current(history) if job.owns(batch) and batch.recipe == recipe]
    work = _Work(
        job,
        {cell.score_key: (batch, cell) for batch in own for cell in batch.cells if not cell.error},
        {cell.score_key for batch in standing for cell in batch.cells if not cell.error},
    )
    size = _ORACLES_AT_ONCE
    if isinstance(job.model, Estimator):
        size = job.estimator(0).fits_at_once(first.train, len(numbers))
    batches = [numbers[start : start + size] for start in range(0, len(numbers), size)]
    parts = spread(work, batches, f"{job.model_name} on {job.dataset_name}", workers=workers_on(job.device))
    cells = [cell for part in parts for cell in part.cells]
    return Outcome(cells, sum(part.fitted for part in parts), sum(part.reused for part in parts))


def _batch(job: Job, cells: list[Cell], versions: dict[str, str]) -> Batch:
    sources = job.dataset.fetch([cell.replication for cell in cells])
    files = {name: source.sha256 for name, source in sources.items()}
    unofficial = [name for name, source in sources.items() if not source.official]
    return job.batch(cells, {"code": job.code, "versions": versions, "files": files, "unofficial": unofficial})


def _predict(job: Job, data: dict[int, Replication]) -> dict[int, Prediction | Exception]:
    made: dict[str, Any] = {"at": now(), "device": job.device, "hardware": provenance.hardware(job.device)}
    if not (data and isinstance(job.model, Estimator)):
        return {number: Prediction(replication.truth.law, made) for number, replication in data.items()}
    estimators = [job.estimator(number) for number in data]
    start = time.perf_counter()
    errors = type(job.model).fit_many(estimators, [replication.train for replication in data.values()])
    made |= {"fit_seconds": round((time.perf_counter() - start) / len(data), 4)}
    predictions: dict[int, Prediction | Exception] = {}
    for (number, replication), estimator, error in zip(data.items(), estimators, errors, strict=True):
        try:
            predictions[number] = error or Prediction(estimator.effect_distribution(replication.test_x), made)
        except Exception as failure:
            predictions[number] = failure
    return predictions


def _score(job: Job, cell: Cell, replication: Replication, prediction: Prediction | Exception) -> Cell:
    try:
        if isinstance(prediction, Exception):
            raise prediction
        names, draws, tails = (job.config["metrics"][name] for name in ("names", "draws", "truncations"))
        case = scores.Case(
            prediction.law, replication.truth, job.dataset.protocol, draws, job.seeds(cell.replication)[1]
        )
        values = scores.score(case, names) | scores.truncation_curve(case, names, tails)
        details: dict[str, Any] = {"calibration": scores.calibration(case)}
        if cell.replication == 0:
            details["examples"] = scores.examples(case)
    except Exception as error:
        return replace(cell, error=f"{type(error).__name__}: {error}")
    return replace(cell, values=values, details=details, made=prediction.made)
