"""Weights & Biases: one run for each job. The store is written first, so trouble here never costs a result."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from itertools import groupby
from typing import Any

import numpy as np

from noflite.errors import InputError
from noflite.harness.job import Job
from noflite.harness.store import Batch
from noflite.harness.work import JobResult
from noflite.io.files import offline

Illustrator = Callable[[Batch], dict[str, Any]]
"""Gives a batch's figures as images, by name."""

_MODES = ("disabled", "offline", "online")


def tracked(
    jobs: Sequence[Job], work: Callable[[Sequence[Job]], list[JobResult]], illustrate: Illustrator
) -> list[JobResult]:
    """Do the work of some jobs, and log each to W&B unless ``wandb.mode`` is ``disabled``.

    The first job's W&B run is open while the work is done, so that a crash marks it. A grid's other runs follow.

    Parameters
    ----------
    jobs : sequence of Job
    work : callable
        Runs them all, and gives a result for each.
    illustrate : callable
        Gives a batch's figures.

    Returns
    -------
    list of JobResult
        What `work` gave.
    """
    mode = jobs[0].config["wandb"]["mode"]
    if mode not in _MODES:
        raise InputError(f"wandb.mode must be one of {', '.join(_MODES)}, not {mode!r}.")
    if mode == "disabled":
        return work(jobs)
    if not find_spec("wandb"):
        raise InputError("Tracking needs the wandb package: run `make setup`, or `pip install wandb`.")
    results: list[JobResult] = []
    for index, job in enumerate(jobs):
        with suppress(_FitsFailed), _run(job) as run:
            results = results or work(jobs)
            with _forgiving():
                if run:
                    _log(run, job, results[index], illustrate)
            if results[index].failures:
                raise _FitsFailed
    return results


class _FitsFailed(Exception):
    """Raised inside a W&B run, to mark it as failed."""


@contextmanager
def _forgiving() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        print(f"noflite: W&B failed, which loses no result. {type(error).__name__}: {error}", file=sys.stderr)


@contextmanager
def _run(job: Job) -> Iterator[Any]:
    """Open a W&B run and always finish it. It is offline without a key or a service, and None if W&B can't start."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    own = job.config["wandb"]
    run = None
    online = own["mode"] == "online" and not offline() and os.environ.get("WANDB_MODE", "online") == "online"
    config = job.batch().config | {"dataset_name": job.dataset_name, "model_name": job.model_name}
    shard = f"shard {job.config['shard']}" if job.config["shards"] > 1 else ""
    waits = dict.fromkeys(("init_timeout", "finish_timeout"), own["timeout"])
    for mode in ("online", "offline") if online else ("offline",):
        with _forgiving():
            # Without a key `init` would prompt for one, and it ignores any `login_timeout` that it is given.
            if mode == "online" and not wandb.login(prompt=False, verify=False):
                raise InputError("There is no API key, so the run is kept offline. `wandb login` stores one.")
            run = run or wandb.init(
                project=own["project"],
                entity=own["entity"],
                group=own["group"] or job.experiment or job.store.folder.absolute().name,
                job_type=job.config["stage"],
                name=" ".join(filter(None, [job.model_name, job.dataset_name, job.variant, f"seed {job.seed}", shard])),
                config=config | {"variant": job.variant},
                dir=job.store.folder,
                settings=wandb.Settings(mode=mode, console="off", quiet=True, disable_git=True, **waits),
            )
    status = 1
    try:
        yield run
        status = 0
    finally:
        with _forgiving():
            if run:
                run.finish(exit_code=status)


def _log(run: Any, job: Job, result: JobResult, illustrate: Illustrator) -> None:
    import pandas as pd
    import wandb

    run.define_metric("loss/*", step_metric="step")
    curves = sorted(result.loss_curves, key=lambda curve: (curve.name, curve.steps))
    for (name, steps), alike in groupby(curves, lambda curve: (curve.name, curve.steps)):
        for step, loss in zip(steps, np.median([curve.losses for curve in alike], axis=0), strict=True):
            run.log({"step": step, f"loss/{name}": float(loss)})

    scores = pd.DataFrame([cell.values for cell in result.cells])
    means = scores.mean().to_dict()
    run.define_metric("truncation/*", step_metric="tail")
    for tail in job.config["metrics"]["truncations"]:
        at_tail = {name.partition("@")[0]: value for name, value in means.items() if name.endswith(f"@{tail:g}")}
        run.log({"tail": tail} | {f"truncation/{name}": value for name, value in at_tail.items()})

    splits = pd.DataFrame([vars(cell) for cell in result.cells], columns=["replication", "split", "error"])
    run.log({"replications": wandb.Table(dataframe=splits.fillna("").join(scores))})
    run.summary.update({name: value for name, value in means.items() if "@" not in name})
    run.summary.update({"scored": len(result.cells) - len(result.failures), "failed": len(result.failures)})
    run.log({f"figures/{name}": wandb.Image(image) for name, image in illustrate(job.batch(result.cells)).items()})
