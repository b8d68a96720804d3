"""`noflite run`: Hydra composes a data set, a model and metrics into a job."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import hydra
import numpy as np
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from noflite.errors import NofliteError
from noflite.harness.job import Job
from noflite.harness.runner import Outcome, run

CONFIG_MODULE = "noflite.conf"
_HEADLINE = ("ll_kde", "sqrt_pehe", "coverage")
_problems: list[str] = []


def main(arguments: Sequence[str]) -> int:
    """The exit status: 1 if any job or fit failed, once all the others have finished."""
    saved, sys.argv = sys.argv, ["noflite run", *arguments]
    _problems.clear()
    try:
        hydra.main(f"pkg://{CONFIG_MODULE}", "config", version_base="1.3")(_task)()
    finally:
        sys.argv = saved
    return int(bool(_problems))


def compose(overrides: Sequence[str]) -> Job:
    """The job that `noflite run` makes of these overrides."""
    with hydra.initialize_config_module(CONFIG_MODULE, version_base="1.3"):
        config = hydra.compose("config", list(overrides), return_hydra_config=True)
        return _job(config, config.hydra.runtime.choices)


def describe(job: Job, outcome: Outcome) -> str:
    scored = [cell.values for cell in outcome.cells if not cell.error]
    name = f"{job.model_name} on {job.dataset_name}" + (f" ({job.variant})" if job.variant else "")
    text = f"{name}: {len(scored)} scored ({outcome.fitted} fitted, {outcome.reused} already in the store)"
    for metric in _HEADLINE:
        if scored and metric in scored[0]:
            text += f", {metric} {np.mean([values[metric] for values in scored]):.3f}"
    return text + "".join(f"\n  replication {cell.replication} failed. {cell.error}" for cell in outcome.failures)


def _task(config: DictConfig) -> None:
    try:
        job = _job(config, HydraConfig.get().runtime.choices)
        outcome = run(job)
    except NofliteError as error:
        print(f"noflite: {error}", file=sys.stderr)
        _problems.append(str(error))
    else:
        print(describe(job, outcome), flush=True)
        _problems.extend(str(cell.error) for cell in outcome.failures)


def _job(config: DictConfig, choices: Mapping[str, str]) -> Job:
    """The variant lists the settings that differ from the stock ones for this pair, however they came to differ."""
    names = {group: choices[group] for group in ("dataset", "model")}
    resolved, stock = _resolved(config), _resolved(hydra.compose("config", [f"{k}={v}" for k, v in names.items()]))
    changes = [change for group in names for change in _changes(group, resolved[group], stock[group])]
    dataset, model = (name.replace("/", ".") for name in names.values())
    return Job(dataset, model, ",".join(changes), resolved)


def _resolved(config: DictConfig) -> dict[str, Any]:
    own = OmegaConf.masked_copy(config, [str(name) for name in config if name != "hydra"])
    return OmegaConf.to_container(own, resolve=True)  # type: ignore[return-value]


def _changes(name: str, value: Any, stock: Any) -> Iterator[str]:
    if isinstance(value, dict) and isinstance(stock, dict):
        for key in sorted({*value, *stock}):
            yield from (
                _changes(f"{name}.{key}", value[key], stock.get(key, ...)) if key in value else [f"~{name}.{key}"]
            )
    elif value != stock:
        yield f"{name}={str(value).lower() if isinstance(value, bool) else value}"
