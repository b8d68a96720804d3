"""Check that a GPU gives the CPU's answers, and time it beside the CPU: python scripts/gpu_check.py.

It needs no downloaded data. The exit status is 1 if there is no usable card, or if a model fails or disagrees.
"""

import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from sklearn.base import clone

from noflite.arrays import Array
from noflite.errors import InputError
from noflite.estimator import Estimator
from noflite.harness import catalogue
from noflite.harness.composing import compose
from noflite.models.batch import fit_many
from noflite.observed import Observed
from noflite.training.parallel import cores, spread
from noflite.training.trainer import resolve_device

TOLERANCE = 0.02
"""The largest gap between two devices' answers that counts as agreement. The outcome's SD is about 2."""
# Training amplifies rounding, so the devices are compared after a few steps, large enough to move the answers.
_PARITY = {"steps": 10, "target_steps": 10, "evaluations": 4, "effort": 0.01}
_PARITY_RATE = 0.01
_ADVERSARIAL_RATES = {"CCN": 0.0005, "GANITE": 0.0005}  # their training amplifies rounding far more
_TIMING = {"steps": 1000, "target_steps": 1000, "evaluations": 20, "effort": 0.2}
_PARITY_ROWS = 100
_TIMING_ROWS = 700
_COLUMNS = 25
_TIMING_FITS = 8
_TIMING_SECONDS = 300  # no model's timing starts after this, so that a slow machine ends within ten minutes


def models() -> dict[str, Estimator]:
    """Give every model in conf/ that takes a device, by name, and uncompiled so that nothing has to be built."""
    found = {name: compose(["dataset=varied_sim", f"model={name}"]).model for name in catalogue.names("model")}
    return {
        name: _with(model, {"compile": False})
        for name, model in found.items()
        if isinstance(model, Estimator) and hasattr(model, "device")
    }


def disagreement(model: Estimator, device: str) -> float:
    """Fit a model briefly on the CPU and on a device, and compare their answers.

    Parameters
    ----------
    model : Estimator
        It isn't changed.
    device : str
        The device to check.

    Returns
    -------
    float
        The largest gap between the two fits' quantile effects and draws of individual effects.
    """
    table = _table(_PARITY_ROWS, 0)
    settings = _PARITY | {"lr": _ADVERSARIAL_RATES.get(type(model).__name__, _PARITY_RATE)}
    on_cpu, on_device = (_answers(_with(model, settings | {"device": own}), table) for own in ("cpu", device))
    return float(np.abs(on_cpu - on_device).max())


def check(chosen: dict[str, Estimator], device: str) -> list[str]:
    """Print each model's disagreement with the CPU, and then the timings of those that agree.

    Parameters
    ----------
    chosen : dict
        Models by name.
    device : str
        The device to check.

    Returns
    -------
    list of str
        The names of the models that failed or disagreed.
    """
    failed: list[str] = []
    print(f"| model | largest gap from the CPU, at most {TOLERANCE} |\n|---|---|")
    for name, model in chosen.items():
        with _reporting(name, failed):
            gap = disagreement(model, device)
            if not gap <= TOLERANCE:  # NaN fails too
                raise ValueError(f"the gap is {gap:.2g}")
            print(f"| {name} | {gap:.2g} |", flush=True)

    print(f"\nSeconds for {_TIMING_FITS} short, uncompiled fits to {_TIMING_ROWS} x {_COLUMNS}, with {_TIMING}:\n")
    print(f"| model | cpu, {cores()} cores | {device} |\n|---|---|---|")
    spread(abs, range(cores()), "Starting workers", workers=cores())  # or the first model would pay for that
    deadline = time.monotonic() + _TIMING_SECONDS
    for name, model in chosen.items():
        if name in failed:
            continue
        if time.monotonic() > deadline:
            print(f"| {name} | skipped for lack of time | |")
            continue
        with _reporting(name, failed):
            print(f"| {name} | {_seconds(model, 'cpu'):.1f} | {_seconds(model, device):.1f} |", flush=True)
    return failed


@contextmanager
def _reporting(name: str, failed: list[str]) -> Iterator[None]:
    """Turn an error into a row of the table and an entry in `failed`, so that the other models are still checked."""
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        print(f"| {name} | FAILED: {type(error).__name__} |", flush=True)
        failed.append(name)


def _with(model: Estimator, settings: dict[str, object]) -> Estimator:
    """Make a seeded copy of a model, with those of the settings that it has."""
    known = {name: value for name, value in settings.items() if name in model.get_params()}
    return clone(model).set_params(random_state=0, **known)


def _table(rows: int, seed: int) -> Observed:
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, _COLUMNS))
    t = x[:, 0] + 2 * rng.standard_normal(rows) > 0
    return Observed.checked(x, x[:, 0] + t * (2 + x[:, 1]) + 0.5 * rng.standard_normal(rows), t)


def _answers(model: Estimator, table: Observed) -> Array:
    model.fit(table.x, table.y, treatment=table.t)
    answers = [model.quantile_effect([0.2, 0.8])]
    if model.for_individuals:
        answers.append(model.effect_distribution(table.x).sample(5).ravel())
    return np.concatenate(answers)


def _seconds(model: Estimator, device: str) -> float:
    """Time a batch of short fits. Each ends by copying its weights to the host, so no GPU work goes untimed."""
    tables = [_table(_TIMING_ROWS, seed) for seed in range(_TIMING_FITS)]
    copies = [_with(model, _TIMING | {"device": device}) for _ in tables]
    start = time.perf_counter()
    for error in fit_many(copies, tables):
        if error:
            raise error
    return time.perf_counter() - start


def main() -> None:
    """Check every model on the GPU, and exit with a message if that can't be done or any fails."""
    try:
        device = resolve_device("cuda")
    except InputError as error:
        sys.exit(f"There is no usable GPU, so nothing was checked. {error}")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    if failed := check(models(), device):
        sys.exit(f"\nThe check failed for {', '.join(failed)}.")
    print("\nThe GPU agrees with the CPU for every model.")


if __name__ == "__main__":
    main()
