"""From Hydra's configuration to jobs."""

import math
import sys
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import hydra
from omegaconf import DictConfig, OmegaConf

from noflite.errors import InputError
from noflite.harness.job import Job

CONFIG_MODULE = "noflite.conf"
MOST_POINTS = 10_000


def compose(overrides: Sequence[str]) -> Job:
    """The job that `noflite run` makes of these overrides, which must not have a grid."""
    with hydra.initialize_config_module(CONFIG_MODULE, version_base="1.3"):
        config = hydra.compose("config", list(overrides), return_hydra_config=True)
        (job,) = jobs_of(config, config.hydra)
        return job


def jobs_of(config: DictConfig, about: Any) -> list[Job]:
    """One for each point of the grid. `about` is Hydra's own configuration.

    A variant lists the settings that differ from the stock ones for this pair, however they came to differ.
    """
    folders = [source.path for source in about.runtime.config_sources if source.provider == "command-line"]
    sys.path += [folder for folder in folders if folder not in sys.path]  # a user's class lies beside its YAML file
    names = {group: about.runtime.choices[group] for group in ("dataset", "model")}
    resolved, stock = _resolved(config), _resolved(hydra.compose("config", [f"{k}={v}" for k, v in names.items()]))
    dataset, model = (name.replace("/", ".") for name in names.values())
    jobs = {}
    for point in _points(resolved["grid"], resolved["model"]):
        own = resolved | {"model": resolved["model"] | point}
        variant = ",".join(change for group in names for change in _changes(group, own[group], stock[group]))
        jobs[variant] = Job(dataset, model, variant, own, about.runtime.choices["experiment"])
    return list(jobs.values())


def _points(grid: Any, settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    grid = {} if grid is None else grid
    if not (isinstance(grid, dict) and all(isinstance(values, list) and values for values in grid.values())):
        raise InputError(f"grid must give a list for each setting, as in 'grid={{lr:[0.01,0.001]}}', not {grid!r}.")
    known = [name for name in settings if name != "_target_"]
    if unknown := [name for name in grid if name not in known]:
        raise InputError(f"The model has no setting named {unknown[0]!r}. Its settings are {', '.join(known)}.")
    if (count := math.prod(map(len, grid.values()))) > MOST_POINTS:
        raise InputError(f"A grid may have {MOST_POINTS:,} points, but this one has {count:,}.")
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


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
        yield f"{name}={'null' if value is None else str(value).lower() if isinstance(value, bool) else value}"
