"""Running a job: load, fit, predict, score and store, one batch of replications at a time."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

from noflite.benchmark import Replication
from noflite.errors import DataUnavailable
from noflite.estimator import Estimator
from noflite.harness import provenance
from noflite.harness.job import Job
from noflite.harness.predictions import Prediction, load_prediction
from noflite.harness.store import Batch, Cell, now
from noflite.metrics import scores
from noflite.parallel import spread
from noflite.training.trainer import workers_on

_FITS_IN_A_QUICK_BATCH = 25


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
    header: Batch
    scored: dict[str, tuple[Batch, Cell]]
    """Finished work in the store, by score key."""
    shown: set[str]
    """The score keys that a report would show now."""

    def __call__(self, replications: list[int]) -> Outcome:
        job, outcome = self.job, Outcome()
        data = {number: job.dataset.load(number) for number in replications}
        cells = []
        for number, replication in data.items():
            checksum = replication.checksum()
            key = job.prediction_key(number, checksum)
            cell = Cell(number, 0, checksum, key, job.score_key(key))
            if cell.score_key not in self.scored:
                cells.append(cell)
                continue
            batch, cell = self.scored[cell.score_key]
            outcome.cells.append(cell)
            outcome.reused += 1
            if cell.score_key not in self.shown:  # other settings ran since, so say that this is current again
                job.store.add(replace(self.header, provenance=batch.provenance, cells=[cell]))

        kept = {cell.replication: load_prediction(job.store.prediction_path(cell.prediction_key)) for cell in cells}
        missing = {number: data[number] for number, prediction in kept.items() if prediction is None}
        fresh = _predict(job, missing) if missing else {}
        outcome.fitted = len(fresh)
        cells = [
            _score(job, cell, data[cell.replication], kept[cell.replication] or fresh[cell.replication]) for cell in cells
        ]
        if cells:
            versions = {"versions": provenance.versions(), "scored": now()}
            job.store.add(replace(self.header, provenance=self.header.provenance | versions, cells=cells))
        outcome.cells += cells
        return outcome


def run(job: Job) -> Outcome:
    """Score every replication that the store lacks. A data set that can't be had is recorded as not run."""
    job.check()
    numbers = job.replications
    job.store.create()
    config = {name: value for name, value in job.config.items() if name != "out"}
    header = Batch(job.dataset_name, job.model_name, job.variant, job.seed, job.recipe, config, {})
    history = [batch for batch in job.store.batches(job.dataset_name, job.model_name) if batch.variant == job.variant]
    try:
        sources = job.dataset.fetch(numbers)
        first = job.dataset.load(numbers[0])
    except DataUnavailable:
        if not history:
            job.store.add(replace(header, skipped="its files were not at hand"))
        raise
    unofficial = {name: source.sha256 for name, source in sources.items() if not source.official}
    header = replace(header, provenance={"code": job.code, "unofficial_files": unofficial})

    history = [batch for batch in history if batch.cells]
    scored = {cell.score_key: (batch, cell) for batch in history for cell in batch.cells if not cell.error}
    latest = {(batch.seed, cell.replication): cell for batch in history for cell in batch.cells}
    current = history and history[-1].recipe == job.recipe
    work = _Work(job, header, scored, {cell.score_key for cell in latest.values() if current and not cell.error})

    size = _FITS_IN_A_QUICK_BATCH
    if isinstance(job.model, Estimator):
        size = job.estimator(0).fits_at_once(first.train, len(numbers))
    batches = [numbers[start : start + size] for start in range(0, len(numbers), size)]
    label = f"{job.model_name} on {job.dataset_name}"
    parts = spread(work, batches, label, workers=workers_on(job.device))
    cells = [cell for part in parts for cell in part.cells]
    return Outcome(cells, sum(part.fitted for part in parts), sum(part.reused for part in parts))


def _predict(job: Job, data: dict[int, Replication]) -> dict[int, Prediction | Exception]:
    made = {"at": now(), "device": job.device, "hardware": provenance.hardware(job.device)}
    if not isinstance(job.model, Estimator):
        return {number: Prediction(replication.truth.law, made) for number, replication in data.items()}
    estimators = [job.estimator(number) for number in data]
    start = time.perf_counter()
    errors = type(job.model).fit_many(estimators, [replication.train for replication in data.values()])
    made |= {"fit_seconds": round((time.perf_counter() - start) / len(data), 4)}  # type: ignore[dict-item]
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
        path = job.store.prediction_path(cell.prediction_key)
        if isinstance(job.model, Estimator) and load_prediction(path) is None:
            prediction.save(path)
        names, draws, tails = (job.config["metrics"][name] for name in ("names", "draws", "truncations"))
        case = scores.Case(prediction.law, replication.truth, job.dataset.protocol, draws, job.seeds(cell.replication)[1])
        values = scores.score(case, names) | scores.truncation_curve(case, names, tails)
        details: dict[str, Any] = {"calibration": scores.calibration(case)}
        if cell.replication == 0:
            details["examples"] = scores.examples(case)
    except Exception as error:
        return replace(cell, error=f"{type(error).__name__}: {error}")
    return replace(cell, values=values, details=details, made=prediction.made)
