"""Running jobs: planning their fits, sharing those among the workers, and gathering the results."""

from collections.abc import Sequence
from dataclasses import replace

from noflite.benchmark import Replication
from noflite.errors import DataUnavailable
from noflite.estimator import Estimator
from noflite.harness import failures
from noflite.harness.job import Job
from noflite.harness.notices import changes_standing, notices
from noflite.harness.seeding import SplitId
from noflite.harness.store import Batch, Cell, Plan, now
from noflite.harness.work import JobResult, Request, Work, with_provenance
from noflite.metrics import validation
from noflite.models.batch import fits_at_once
from noflite.training.parallel import spread
from noflite.training.trainer import workers_on

_ORACLES_AT_ONCE = 25


def run(job: Job) -> JobResult:
    """Run one job, as `run_together` does."""
    return run_together([job])[0]


def run_together(jobs: Sequence[Job]) -> list[JobResult]:
    """Score all that the store lacks, having first printed what the scores will supersede or be set apart from.

    Parameters
    ----------
    jobs : sequence of Job
        They differ only in the model's settings, and so can share stacks.

    Returns
    -------
    list of JobResult
        One for each job. A fit that fails is a cell with an error.

    Raises
    ------
    DataUnavailable
        If the data set can't be had, which is recorded as not run.
    NofliteError
        If the jobs can't start or their scores can't be stored.
    """
    store = jobs[0].store
    with failures.explained(store):
        for job in jobs:
            job.check()
        store.create()
        results = _run_checked(jobs)
        _reinstate(jobs, results)
    return results


def _run_checked(jobs: Sequence[Job]) -> list[JobResult]:
    job = jobs[0]
    history = job.store.batches(job.dataset_name)
    names = {each.name for each in jobs}
    own_history = [batch for batch in history if batch.name in names]
    first_id = (job.shard_split_ids or job.split_ids)[0]
    try:
        job.dataset.fetch(job.replications)
        first = job.load(first_id)
    except DataUnavailable:
        if not own_history:
            job.store.add(job.batch(skipped="its files were not at hand"))
        raise
    requests = [Request(split_id, index) for split_id in job.shard_split_ids for index in range(len(jobs))]
    size = _fits_at_once(job, first, len(requests))

    for line in notices(history, _planned(jobs, first_id, first)):
        print(line, flush=True)
    for each in jobs:
        job.store.add_plan(Plan(each.name, each.seed, each.config_hash, each.split_ids))

    scored = {(batch.variant, cell.score_key): cell for batch in own_history for cell in batch.cells if not cell.error}
    groups = [requests[start : start + size] for start in range(0, len(requests), size)]
    workers = workers_on(job.device, job.config["n_jobs"])
    results = [JobResult() for _ in jobs]
    for part in spread(Work(jobs, scored), groups, f"{job.model_name} on {job.dataset_name}", workers=workers):
        for index, result in part.items():
            results[index].extend(result)
    return results


def _fits_at_once(job: Job, first: Replication, count: int) -> int:
    """Choose how many of `count` fits a worker takes at once, or raise the error that every one of them would give."""
    tasks = job.tasks(first)
    if isinstance(job.model, Estimator):
        return fits_at_once(job.estimator(job.split_ids[0]), first.train, max(count, 1))
    for task in tasks:
        task.true_distributions()
    return _ORACLES_AT_ONCE


def _planned(jobs: Sequence[Job], first_id: SplitId, first: Replication) -> list[Batch]:
    """Foretell what the jobs and their other shards will store, as far as one replication's data can show."""
    job = jobs[0]
    measurable = {name for task in job.tasks(first) for name in task.metrics}
    values = {name: 0.0 for name in (*job.config["metrics"]["names"], validation.METRIC) if name in measurable}
    checksums = {first_id: first.checksum(job.dataset.decimals)}
    cells = [Cell(*split_id, checksums.get(split_id, ""), "", "", values) for split_id in job.split_ids]
    return [replace(with_provenance(each, cells), stored=now()) for each in jobs]


def _reinstate(jobs: Sequence[Job], results: Sequence[JobResult]) -> None:
    """Store reused scores again if something else has run since, so that going back to earlier code restores them."""
    again = [
        replace(with_provenance(job, result.cells), stored=now())
        for job, result in zip(jobs, results, strict=True)
        if result.reused
    ]
    store = jobs[0].store
    if again and changes_standing(store.batches(jobs[0].dataset_name), again):
        for batch in again:
            store.add(batch)
