"""From Hydra's configuration to jobs."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import hydra
from omegaconf import DictConfig, OmegaConf

from noflite.errors import InputError
from noflite.harness.job import Job
from noflite.harness.overrides import quoted, unknown_setting

CONFIG_MODULE = "noflite.conf"
MOST_POINTS = 10_000


def compose(overrides: Sequence[str]) -> Job:
    """The job that `noflite run` makes of these overrides, which must not have a grid."""
    with hydra.initialize_config_module(CONFIG_MODULE, version_base="1.3"):
        config = hydra.compose("config", quoted(overrides), return_hydra_config=True)
        (job,) = jobs_of(config, config.hydra)
        return job


def jobs_of(config: DictConfig, about: Any) -> list[Job]:
    """Make a job for each point of a configuration's grid.

    Parameters
    ----------
    config : DictConfig
        What Hydra composed.
    about : DictConfig
        Hydra's own configuration.

    Returns
    -------
    list of Job
        A job's variant lists the settings that differ from the stock ones for its model and data set, however they
        came to differ.

    Raises
    ------
    InputError
        If a setting of the run, the metrics or W&B is unknown or missing.
    """
    folders = tuple(source.path for source in about.runtime.config_sources if source.provider == "command-line")
    names = {group: about.runtime.choices.get(group) for group in ("dataset", "model")}
    if not all(names.values()):
        raise InputError("A run needs a data set and a model, as in dataset=ihdp model=noflite.")
    resolved, stock = _resolved(config), _resolved(hydra.compose("config", [f"{k}={v}" for k, v in names.items()]))
    _check_keys(resolved, stock, "")
    for group in ("metrics", "wandb"):
        _check_keys(resolved[group], stock[group], f"{group}.")
    for group in names:
        if not (isinstance(resolved[group], dict) and isinstance(resolved[group].get("_target_"), str)):
            raise InputError(f"The {group} {names[group]} must name its class, in a line such as _target_: mine.Mine")
    dataset, model = (name.replace("/", ".") for name in names.values())
    jobs = {}
    for point in _points(resolved["grid"], resolved["model"]):
        own = resolved | {"model": resolved["model"] | point}
        variant = ",".join(change for group in names for change in _changes(group, own[group], stock[group]))
        jobs[variant] = Job(dataset, model, variant, own, about.runtime.choices.get("experiment"), folders)
    return list(jobs.values())


def _check_keys(settings: object, stock: dict[str, Any], prefix: str) -> None:
    """Nothing would read an added key. A model's or data set's go to its class, which refuses those it doesn't know."""
    if not isinstance(settings, dict):
        raise InputError(f"{prefix.removesuffix('.')} must be a group of settings, not {settings!r}.")
    known = [prefix + name for name in stock]
    for name in settings:
        if name not in stock:
            raise InputError(unknown_setting(f"{prefix}{name}", known))
    for name in stock:
        if name not in settings:
            raise InputError(f"The setting {prefix}{name} can't be removed.")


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
