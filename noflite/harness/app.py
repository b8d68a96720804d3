"""`noflite run`: Hydra composes a data set, a model and metrics into a job, and may sweep over many."""

import os
import re
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import hydra
import numpy as np
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from noflite.errors import InputError, NofliteError, WriteFailed
from noflite.harness.composing import CONFIG_MODULE, compose, jobs_of
from noflite.harness.job import Job
from noflite.harness.overrides import check_order, quoted, unknown_setting
from noflite.harness.runner import run_together
from noflite.harness.store import Cell
from noflite.harness.tracking import Illustrator, tracked
from noflite.harness.work import JobResult
from noflite.io.files import atomically
from noflite.metrics import validation

_HEADLINE = (
    validation.METRIC,
    "ll_kde",
    "sqrt_pehe",
    "sqrt_pehe_realised",
    "cate_coverage",
    "coverage",
    "log_prob_out_0",
    "log_prob_out_1",
)


class _JobFailed(Exception):
    """Hydra carries this back from any launcher once the other jobs have ended, but for the first failed job alone.

    Its arguments are the job's message and the sweep's folder.
    """


@dataclass
class _Launch:
    """One command's jobs, which a launcher may run in other processes, and what they say when they fail."""

    illustrate: Illustrator
    process: int = field(default_factory=os.getpid)
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    said: set[str] = field(default_factory=set)
    cannot_write: bool = False

    def run(self, config: DictConfig) -> float | None:
        """Run one job. In another process, whose output may go to a log, a failure leaves its message in a file."""
        if self.cannot_write:
            return None
        try:
            return _run(config, self.illustrate)
        except (NofliteError, OSError, OmegaConfBaseException) as error:
            about = HydraConfig.get()
            message = str(error)
            self.cannot_write = isinstance(error, WriteFailed)
            if about.mode == RunMode.MULTIRUN and not self.cannot_write:
                message = f"job {about.job.num} ({' '.join(about.overrides.task)}): {message}"
            folder = Path(about.runtime.output_dir)
            if os.getpid() == self.process:
                self.say(message)
                if about.sweeper["_target_"].endswith("BasicSweeper"):  # any other must learn that there is no score
                    return None
            elif not self.cannot_write:
                with suppress(WriteFailed), atomically(folder / f"{self.name}-{about.job.num}.failed") as draft:
                    draft.write_text(message, encoding="utf-8")
            raise _JobFailed(message, folder) from error

    def say(self, message: str) -> None:
        """Print a failure, once."""
        if message not in self.said:
            self.said.add(message)
            print(f"noflite: {message}", file=sys.stderr)

    def say_the_rest(self, first: _JobFailed) -> None:
        """Print the failures of other processes."""
        message, folder = first.args
        self.say(message)
        for path in sorted(folder.glob(f"{self.name}-*.failed")):
            self.say(path.read_text(encoding="utf-8"))
            path.unlink()


def main(arguments: Sequence[str], illustrate: Illustrator) -> int:
    """Run the jobs that a command line asks for.

    Parameters
    ----------
    arguments : sequence of str
        Hydra's flags and overrides.
    illustrate : callable
        Gives a batch's figures, for W&B.

    Returns
    -------
    int
        The exit status: 1 if any job or fit failed.

    Raises
    ------
    NofliteError
        If no job could be started.
    """
    check_order(arguments)
    launch = _Launch(illustrate)

    def run_job(config: DictConfig) -> float | None:
        return launch.run(config)

    try:
        with _as_hydra_wants(quoted(arguments)):
            hydra.main(f"pkg://{CONFIG_MODULE}", "config", version_base="1.3")(run_job)()
    except _JobFailed as failure:
        launch.say_the_rest(failure)
        return 1
    except Exception as error:  # of Hydra, its launchers or YAML, since a job explains its own
        raise _in_plain_words(error, arguments) from error
    return 1 if launch.said else 0


def _in_plain_words(error: Exception, arguments: Sequence[str]) -> NofliteError:
    if isinstance(error, OSError) and error.errno:
        folders = [argument.partition("=")[2] for argument in arguments if argument.startswith("out=")]
        path = error.filename or (folders[-1] if folders else compose([]).config["out"])
        return WriteFailed(f"{path} can't be used: {os.strerror(error.errno)}.")
    if typo := re.match(r"Could not override '(.+)'\.[^\n]*\nTo append", str(error)):
        stock = compose([]).config
        nested = [f"{group}.{name}" for group in ("metrics", "wandb") for name in stock[group]]
        return InputError(unknown_setting(typo[1], [*stock, *nested]))
    return InputError(str(error) or repr(error))


@contextmanager
def _as_hydra_wants(arguments: Sequence[str]) -> Iterator[None]:
    """Put the arguments in argv, where Hydra reads them, and have it raise errors instead of printing them."""
    saved = sys.argv
    sys.argv = ["noflite run", *arguments]
    unset = "HYDRA_FULL_ERROR" not in os.environ
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        yield
    finally:
        sys.argv = saved
        if unset:
            del os.environ["HYDRA_FULL_ERROR"]


def describe(job: Job, result: JobResult) -> str:
    """Sum up a job in one line, followed by one for each way in which its fits failed."""
    scored = [cell.values for cell in result.cells if not cell.error]
    name = f"{job.model_name} on {job.dataset_name}" + (f" ({job.variant})" if job.variant else "")
    text = f"{name}: {len(scored)} scored ({result.fitted} fitted, {result.reused} already in the store)"
    found = list(scored[0]) if scored else []
    for metric in [name for name in _HEADLINE if name in found] or found[: len(_HEADLINE)]:
        if all(metric in values for values in scored):
            text += f", {metric} {np.mean([values[metric] for values in scored]):.3f}"
    alike: dict[str, list[Cell]] = {}
    for cell in result.failures:
        alike.setdefault(cell.details["traceback"], []).append(cell)
    for traceback, cells in alike.items():
        numbers = [str(number) for number in sorted({cell.replication for cell in cells})]
        text += f"\n  {'replication' if len(numbers) == 1 else 'replications'} {', '.join(numbers)} failed. "
        text += f"{cells[0].error}\n    The traceback is in {job.store.traceback_path(traceback)}"
    return text


def _run(config: DictConfig, illustrate: Illustrator) -> float | None:
    """Run the jobs of one configuration. When tuning, give the best score, for a sweeper to maximise."""
    jobs = jobs_of(config, HydraConfig.get())
    results = tracked(jobs, run_together, illustrate)
    print(*map(describe, jobs, results), sep="\n", flush=True)
    failures = [str(cell.error) for result in results for cell in result.failures]
    tuning = config.stage == "tune"
    # In tuning, settings that diverge are a finding and no error.
    if errors := [error for error in failures if not (tuning and error.startswith(("Diverged", "Unscorable")))]:
        raise NofliteError(f"{len(failures)} fits failed, which the same command tries again. The first: {errors[0]}")
    if not tuning:
        return None
    return max((_validation_score(result) for result in results if result.cells), default=None)


def _validation_score(result: JobResult) -> float:
    return float(np.mean([cell.values.get(validation.METRIC, -np.inf) for cell in result.cells]))
