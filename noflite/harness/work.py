"""What one worker does with a group of fits: load, fit, predict, score and store."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from noflite.benchmark import Replication
from noflite.errors import NofliteError, WriteFailed
from noflite.estimator import Estimator
from noflite.harness import failures, fitting, provenance
from noflite.harness.job import Job
from noflite.harness.predictions import Prediction, load_prediction
from noflite.harness.seeding import SplitId, seed_globals
from noflite.harness.store import Batch, Cell, now
from noflite.training.stack import LossCurve


@dataclass
class JobResult:
    """What a job gave, or some of its fits did.

    Attributes
    ----------
    cells : list of Cell
        One for each replication and split, whether new or found in the store.
    loss_curves : list of LossCurve
        Of the networks that were trained.
    fitted : int
        The number of models that were fitted. A stored prediction that was only scored again doesn't count.
    reused : int
        The number of cells that were already in the store.
    """

    cells: list[Cell] = field(default_factory=list)
    loss_curves: list[LossCurve] = field(default_factory=list)
    fitted: int = 0
    reused: int = 0

    @property
    def failures(self) -> list[Cell]:
        """The cells that have an error in place of scores."""
        return [cell for cell in self.cells if cell.error]

    def extend(self, other: JobResult) -> None:
        """Add the result of more fits of the same job."""
        self.cells += other.cells
        self.loss_curves += other.loss_curves
        self.fitted += other.fitted
        self.reused += other.reused


class Request(NamedTuple):
    """One fit to make: its replication and split, and the position of its job in `Work.jobs`."""

    split_id: SplitId
    job_index: int


@dataclass(frozen=True)
class Work:
    """All that a worker needs. It pickles, and leans on no state of the process that made it.

    Attributes
    ----------
    jobs : sequence of Job
        They share their data.
    scored : dict
        The finished cells in the store, by variant and score key.
    """

    jobs: Sequence[Job]
    scored: dict[tuple[str, str], Cell]

    def __call__(self, requests: list[Request]) -> dict[int, JobResult]:
        """Make, score and store the fits that the store lacks, and give the results by the position of their job."""
        split_ids = dict.fromkeys(request.split_id for request in requests)
        loaded = {split_id: _load(self.jobs[0], split_id) for split_id in split_ids}
        results = {request.job_index: JobResult() for request in requests}
        new_cells: dict[int, list[Cell]] = {index: [] for index in results}
        fits: list[tuple[int, _Fit]] = []
        for split_id, index in requests:
            job = self.jobs[index]
            found = loaded[split_id]
            if isinstance(found, Exception):
                new_cells[index].append(_failed(job, Cell(*split_id, "", "", ""), found))
                continue
            prediction_key = job.prediction_key(split_id, found.checksum)
            cell = Cell(*split_id, found.checksum, prediction_key, job.score_key(prediction_key))
            if stored := self.scored.get((job.variant, cell.score_key)):
                results[index].extend(JobResult([stored], reused=1))
            else:
                fits.append((index, _Fit(job, split_id, found.data, cell, results[index])))

        _fit_and_predict([fit for _, fit in fits if not fit.recall()])
        for index, fit in fits:
            new_cells[index].append(fit.evaluate())
        for index, cells in new_cells.items():
            if cells:
                self.jobs[index].store.add(with_provenance(self.jobs[index], cells))
                results[index].cells += cells
        return results


def with_provenance(job: Job, cells: list[Cell]) -> Batch:
    """Make a batch of a job's cells, with the checksums of its code and data files and the libraries' versions."""
    sources = job.dataset.fetch([cell.replication for cell in cells])
    made_with = {
        "code": job.code,
        "keys": provenance.KEY_SCHEME,
        "versions": provenance.versions(),
        "files": {name: source.sha256 for name, source in sources.items()},
        "unofficial": [name for name, source in sources.items() if not source.official],
    }
    return job.batch(cells, made_with)


class _Loaded(NamedTuple):
    data: Replication
    checksum: str


@dataclass
class _Fit:
    """One fit on its way to being scored. It adds its loss curves and its count to its job's `result`."""

    job: Job
    split_id: SplitId
    data: Replication
    cell: Cell
    result: JobResult
    prediction: Prediction | Exception | None = None

    def recall(self) -> bool:
        """Find the prediction without fitting, and tell whether that could be done."""
        tasks = self.job.tasks(self.data)
        if not isinstance(self.job.model, Estimator):
            self.prediction = Prediction({task.name: task.true_distributions() for task in tasks}, _made(self.job))
            return True
        self.prediction = load_prediction(self.job.store.prediction_path(self.cell.prediction_key))
        return self.prediction is not None and all(task.name in self.prediction.distributions for task in tasks)

    def predict(self, estimator: Estimator, made: dict[str, Any]) -> None:
        """Ask the fitted estimator for its distributions, and keep them with those of any earlier task."""
        distributions = dict(self.prediction.distributions) if isinstance(self.prediction, Prediction) else {}
        try:
            with failures.exit_as_error():
                for task in self.job.tasks(self.data):
                    seed_globals(self.job.seeds(self.split_id).predicting)
                    distributions[task.name] = task.predict(estimator)
        except Exception as error:
            self.prediction = error
            return
        self.prediction = Prediction(distributions, made)
        self.prediction.save(self.job.store.prediction_path(self.cell.prediction_key))
        self.result.fitted += 1

    def evaluate(self) -> Cell:
        """Fill in the cell with the scores, or with the error that stopped them."""
        if not isinstance(self.prediction, Prediction):
            return _failed(self.job, self.cell, self.prediction or LookupError("nothing was predicted"))
        values: dict[str, float] = {}
        details: dict[str, Any] = {}
        settings = self.job.metric_settings(self.split_id)
        try:
            for task in self.job.tasks(self.data):
                seed_globals(self.job.seeds(self.split_id).scoring)
                evaluation = task.evaluate(self.prediction.distributions[task.name], settings)
                values |= evaluation.values
                details |= evaluation.details
        except Exception as error:
            return _failed(self.job, self.cell, error)
        return replace(self.cell, values=values, details=details, made=self.prediction.made)


def _load(job: Job, split_id: SplitId) -> _Loaded | Exception:
    """Give the data and their checksum, or the error of a data set that fails on this replication."""
    try:
        with failures.exit_as_error():
            data = job.load(split_id)
        return _Loaded(data, data.checksum(job.dataset.decimals))
    except NofliteError:
        raise
    except Exception as error:
        return error


def _fit_and_predict(fits: list[_Fit]) -> None:
    if not fits:
        return
    job = fits[0].job
    estimators = [fit.job.estimator(fit.split_id) for fit in fits]
    made = _made(job)
    start = time.perf_counter()
    try:
        with failures.exit_as_error():
            seeds = job.seeds(fits[0].split_id)
            errors = fitting.fit(estimators, [fit.data for fit in fits], seeds, job.store.predictions)
    except Exception as failure:
        errors = [failure for _ in fits]
    made["fit_seconds"] = round((time.perf_counter() - start) / len(fits), 4)
    for fit, estimator, error in zip(fits, estimators, errors, strict=True):
        fit.result.loss_curves += getattr(estimator, "curves_", [])
        if error:
            fit.prediction = error
        else:
            fit.predict(estimator, made)


def _made(job: Job) -> dict[str, Any]:
    return {"at": now(), "device": job.device, "hardware": provenance.hardware(job.device)}


def _failed(job: Job, cell: Cell, error: Exception) -> Cell:
    if isinstance(error, WriteFailed):  # no fault of the model's, and the next fit would meet it too
        raise error
    traceback = failures.full_text(error)
    job.store.add_traceback(traceback)
    return replace(cell, error=failures.summary(error), details={"traceback": traceback})
