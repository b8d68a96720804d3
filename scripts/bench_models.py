"""Time one fit of every model, at the usual size and at ten times the rows or the columns.

    python scripts/bench_models.py [MODEL...]

Python's times are for `fit`, for distributions and 500 draws for each of 500 rows, and for scoring. The command's is the whole
of `noflite run`. The report is of all those runs. Steps are compiled beforehand.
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

from timing import command

from noflite.harness import catalogue
from noflite.harness.composing import compose
from noflite.harness.job import Place
from noflite.harness.questions import questions
from noflite.report import write_report
from noflite.training.parallel import cores

SIZES = ((1000, 25), (10_000, 25), (1000, 250))
_SCENARIO = 52  # a dense surface with uneven noise, in a replication that nothing was tuned on


def overrides(model: str, size: tuple[int, int]) -> list[str]:
    data = ["dataset=varied_sim", f"dataset.rows={size[0]}", f"dataset.columns={size[1]}"]
    return [*data, f"replications=[{_SCENARIO}]", f"model={model}", "device=cpu"]


def in_python(arguments: list[str]) -> dict[str, float]:
    job, place = compose(arguments), Place(_SCENARIO)
    data, model = job.load(place), job.estimator(place)
    asked = questions(data, model, job.config["metrics"]["names"])
    start = time.perf_counter()
    model.fit(data.train.x, data.train.y, treatment=data.train.t)
    fitted = time.perf_counter()
    answers = [question.answer(model) for question in asked]
    for distribution in answers[0]:
        distribution.sample(500 * 500 // len(distribution))
    sampled = time.perf_counter()
    values: dict[str, float] = {}
    for question, distributions in zip(asked, answers, strict=True):
        values |= question.score(distributions, job.scoring(place))[0]
    return values | {"fit": fitted - start, "sample": sampled - fitted, "score": time.perf_counter() - sampled}


def warm_up(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        brief = [*arguments, "model.steps=1000", f"out='{folder}'"]
        subprocess.run([sys.executable, "-m", "noflite", "run", *brief], check=True, capture_output=True)


def main(models: list[str], folder: Path) -> None:
    cases = list(product(models, SIZES))
    shapes = [overrides(model, size) for model, size in cases if size[0] == SIZES[0][0]]
    compiling = [arguments for arguments in shapes if compose(arguments).config["model"].get("compile")]
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(warm_up, compiling))
    print(
        "| model | rows x columns | fit | sample | score | GB | command | GB | root PEHE | log-prob |\n"
        + "|---" * 10
        + "|"
    )
    for model, size in cases:
        memory = command([__file__, "--python", folder / "found.json", *overrides(model, size)])[1]
        found = json.loads((folder / "found.json").read_text())
        whole = command(["-m", "noflite", "run", *overrides(model, size), f"out='{folder}'"])
        numbers = [found["fit"], found["sample"], found["score"], memory, *whole]
        accuracy = [f"{found[name]:.2f}" if name in found else "" for name in ("sqrt_pehe", "log_prob_out_1")]
        cells = [model, "{:,} x {}".format(*size), *(f"{number:.2f}" for number in numbers), *accuracy]
        print(f"| {' | '.join(cells)} |", flush=True)
    print("noflite report: {:.1f} s, {:.2f} GB".format(*command(["-m", "noflite", "report", folder])))
    start = time.perf_counter()
    with contextlib.redirect_stdout(None):
        write_report(folder)
    print(f"write_report: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--python"]:
        Path(sys.argv[2]).write_text(json.dumps(in_python(sys.argv[3:])))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(sys.argv[1:] or [name for name in catalogue.names("model") if name != "oracle"], Path(scratch))
