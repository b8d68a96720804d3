"""Time one fit of every model, at the usual size and at ten times the rows or the columns.

    python scripts/bench_models.py [MODEL...]

Three steps are timed from Python: `fit`, distributions and 500 draws for each of 500 rows, and scoring. The command's
time is the whole of `noflite run`, and the report is of all those runs. Training steps are compiled beforehand.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

from timing import measure_python

from noflite.harness import catalogue
from noflite.harness.composing import compose
from noflite.harness.seeding import SplitId
from noflite.report import write_report
from noflite.training.parallel import cores


class Size(NamedTuple):
    """The numbers of rows and columns in a training table."""

    rows: int
    columns: int


SIZES = (Size(1000, 25), Size(10_000, 25), Size(1000, 250))
_REPLICATION = 52  # a dense surface with uneven noise, which nothing was tuned on
_DRAWS = 500 * 500
_HEADINGS = ("model", "rows x columns", "fit", "sample", "score", "GB", "command", "GB", "root PEHE", "log-prob")


def overrides_for(model: str, size: Size) -> list[str]:
    """Give the overrides that run a model on one replication of this size."""
    data = ["dataset=varied_sim", f"dataset.rows={size.rows}", f"dataset.columns={size.columns}"]
    return [*data, f"replications=[{_REPLICATION}]", f"model={model}", "device=cpu"]


def time_steps(overrides: list[str]) -> dict[str, float]:
    """Do a job's work in this process, and give its scores with the seconds to "fit", "sample" and "score"."""
    job = compose(overrides)
    split_id = SplitId(_REPLICATION)
    data = job.load(split_id)
    model = job.estimator(split_id)
    tasks = job.tasks(data)

    start = time.perf_counter()
    model.fit(data.train.x, data.train.y, treatment=data.train.t)
    fitted = time.perf_counter()

    answers = [task.predict(model) for task in tasks]
    for distribution in answers[0]:
        distribution.sample(_DRAWS // len(distribution))
    sampled = time.perf_counter()

    scores: dict[str, float] = {}
    for task, distributions in zip(tasks, answers, strict=True):
        scores |= task.evaluate(distributions, job.metric_settings(split_id)).values
    return scores | {"fit": fitted - start, "sample": sampled - fitted, "score": time.perf_counter() - sampled}


def compile_steps(models: list[str]) -> None:
    """Fill the cache with these models' compiled training steps, which depend on the columns but not on the rows."""
    sizes = [size for size in SIZES if size.rows == SIZES[0].rows]
    jobs = [overrides_for(model, size) for model, size in product(models, sizes)]
    compiled = [overrides for overrides in jobs if compose(overrides).config["model"].get("compile")]
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(_run_briefly, compiled))


def _run_briefly(overrides: list[str]) -> None:
    """Train for the fewest steps that are compiled."""
    with tempfile.TemporaryDirectory() as folder:
        brief = [*overrides, "model.steps=1000", f"out='{folder}'"]
        subprocess.run([sys.executable, "-m", "noflite", "run", *brief], check=True, capture_output=True)


def time_model(model: str, size: Size, folder: Path) -> list[str]:
    """Time a model from Python and as a command that stores its scores in `folder`, and give the table's cells."""
    overrides = overrides_for(model, size)
    steps_file = folder / "steps.json"
    # The steps run in a process of their own, so that the peak memory is theirs alone.
    in_python = measure_python([__file__, "--python", steps_file, *overrides])
    steps = json.loads(steps_file.read_text())
    command = measure_python(["-m", "noflite", "run", *overrides, f"out='{folder}'"])
    costs = [steps["fit"], steps["sample"], steps["score"], in_python.gigabytes, command.seconds, command.gigabytes]
    accuracy = [f"{steps[name]:.2f}" if name in steps else "" for name in ("sqrt_pehe", "log_prob_out_1")]
    return [model, f"{size.rows:,} x {size.columns}", *(f"{cost:.2f}" for cost in costs), *accuracy]


def time_report(folder: Path) -> None:
    """Time the report of a folder of scores, as a command and from Python."""
    usage = measure_python(["-m", "noflite", "report", folder])
    print(f"noflite report: {usage.seconds:.1f} s, {usage.gigabytes:.2f} GB")
    start = time.perf_counter()
    with contextlib.redirect_stdout(None):
        write_report(folder)
    print(f"write_report: {time.perf_counter() - start:.1f} s")


def main(models: list[str], folder: Path) -> None:
    """Print a Markdown table of these models' timings, keeping their scores in `folder`."""
    compile_steps(models)
    print(f"| {' | '.join(_HEADINGS)} |")
    print("|---" * len(_HEADINGS) + "|")
    for model, size in product(models, SIZES):
        print(f"| {' | '.join(time_model(model, size, folder))} |", flush=True)
    time_report(folder)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--python"]:
        Path(sys.argv[2]).write_text(json.dumps(time_steps(sys.argv[3:])))
    else:
        every_model = [name for name in catalogue.names("model") if name != "oracle"]
        with tempfile.TemporaryDirectory() as scratch:
            main(sys.argv[1:] or every_model, Path(scratch))
