"""`noflite run`: Hydra composes a data set, a model and metrics into a job, and may sweep over many."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import hydra
import numpy as np
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from noflite.errors import InputError, NofliteError
from noflite.harness.composing import CONFIG_MODULE, jobs_of
from noflite.harness.job import Job
from noflite.harness.runner import Outcome, run_together
from noflite.harness.tracking import Illustrator, tracked
from noflite.metrics import validation

_HEADLINE = (validation.METRIC, "ll_kde", "sqrt_pehe", "coverage", "log_prob_out_0", "log_prob_out_1")


class _Reported(Exception):
    """A job failed and has said why. Hydra carries this back from any launcher, once the other jobs have ended."""


def main(arguments: Sequence[str], illustrate: Illustrator) -> int:
    """The exit status: 1 if any job or fit failed."""
    launcher = os.getpid()

    def task(config: DictConfig) -> float | None:
        try:
            return _run(config, illustrate)
        except NofliteError as error:
            print(f"noflite: {error}", file=sys.stderr)
            if os.getpid() == launcher:
                raise _Reported from error
            raise

    try:
        with _as_hydra_wants(arguments):
            hydra.main(f"pkg://{CONFIG_MODULE}", "config", version_base="1.3")(task)()
    except _Reported:
        return 1
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(str(error)) from error
    return 0


@contextmanager
def _as_hydra_wants(arguments: Sequence[str]) -> Iterator[None]:
    """It reads its arguments from argv, and prints a traceback for any error unless it is told to raise it."""
    saved, sys.argv = sys.argv, ["noflite run", *arguments]
    unset = "HYDRA_FULL_ERROR" not in os.environ
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        yield
    finally:
        sys.argv = saved
        if unset:
            del os.environ["HYDRA_FULL_ERROR"]


def describe(job: Job, outcome: Outcome) -> str:
    scored = [cell.values for cell in outcome.cells if not cell.error]
    name = f"{job.model_name} on {job.dataset_name}" + (f" ({job.variant})" if job.variant else "")
    text = f"{name}: {len(scored)} scored ({outcome.fitted} fitted, {outcome.reused} already in the store)"
    for metric in _HEADLINE:
        if scored and metric in scored[0]:
            text += f", {metric} {np.mean([values[metric] for values in scored]):.3f}"
    return text + "".join(f"\n  replication {cell.replication} failed. {cell.error}" for cell in outcome.failures)


def _run(config: DictConfig, illustrate: Illustrator) -> float | None:
    """When tuning, the score for a sweeper to maximise. Settings that diverge are then a result and no error."""
    jobs = jobs_of(config, HydraConfig.get())
    outcomes = tracked(jobs, run_together, illustrate)
    print(*map(describe, jobs, outcomes), sep="\n", flush=True)
    failures = [str(cell.error) for outcome in outcomes for cell in outcome.failures]
    tuning = config.stage == "tune"
    if any(not (tuning and error.startswith(("Diverged", "Unscorable"))) for error in failures):
        raise NofliteError(f"{len(failures)} fits failed. The same command tries them again.")
    scores = ([cell.values.get(validation.METRIC, -np.inf) for cell in outcome.cells] for outcome in outcomes)
    return max((float(np.mean(own)) for own in scores if own), default=None) if tuning else None
