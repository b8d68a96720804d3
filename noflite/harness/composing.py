"""From Hydra's configuration to jobs."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import hydra
from omegaconf import DictConfig, OmegaConf

from noflite.errors import InputError
from noflite.harness import building
from noflite.harness.job import Job
from noflite.harness.overrides import quoted, unknown_setting
from noflite.io import fingerprint

CONFIG_MODULE = "noflite.conf"
MOST_POINTS = 10_000
_GROUPS = ("dataset", "model")


def compose(overrides: Sequence[str]) -> Job:
    """Make the job that `noflite run` makes of some overrides.

    Parameters
    ----------
    overrides : sequence of str
        As on the command line, but with no grid.

    Returns
    -------
    Job

    Examples
    --------
    >>> job = compose(["dataset=ihdp_sim", "model=noflite", "model.steps=100", "seed=3"])
    >>> job.overrides, job.model.steps, job.seed
    (('model.steps=100',), 100, 3)
    """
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
        A job's overrides are the settings that differ from the stock ones for its model and data set, however they
        came to differ.

    Raises
    ------
    InputError
        If a setting of the run, the metrics or W&B is unknown or missing.
    """
    folders = tuple(source.path for source in about.runtime.config_sources if source.provider == "command-line")
    names = {group: about.runtime.choices.get(group) for group in _GROUPS}
    if not all(names.values()):
        raise InputError("A run needs a data set and a model, as in dataset=ihdp model=noflite.")
    resolved = _resolved(config)
    stock = _resolved(hydra.compose("config", [f"{group}={name}" for group, name in names.items()]))
    _check_keys(resolved, stock, "")
    for group in ("metrics", "wandb"):
        _check_keys(resolved[group], stock[group], f"{group}.")
    for group in _GROUPS:
        if not (isinstance(resolved[group], dict) and isinstance(resolved[group].get("_target_"), str)):
            raise InputError(f"The {group} {names[group]} must name its class, in a line such as _target_: mine.Mine")
    dataset, model = (name.replace("/", ".") for name in names.values())
    experiment = about.runtime.choices.get("experiment")
    building.prepare_imports(folders, seed=0)
    jobs = {}  # by their overrides, since two points of a grid may be the same
    for point in _points(resolved["grid"], resolved["model"]):
        own = resolved | {"model": resolved["model"] | point}
        own |= {group: _with_floats(own[group], stock[group]) for group in _GROUPS}
        overrides = tuple(override for group in _GROUPS for override in _overrides(group, own[group], stock[group]))
        jobs[overrides] = Job(dataset, model, overrides, own, experiment, folders)
    return list(jobs.values())


def _check_keys(settings: object, stock: dict[str, Any], prefix: str) -> None:
    """Refuse a removed key, or an added one, which nothing would read. A model's or data set's class checks its own."""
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


def _with_floats(settings: dict[str, Any], stock: dict[str, Any]) -> dict[str, Any]:
    """Make 1 and 1.0 one setting, for the overridden arguments that the class annotates as ``float``.

    Elsewhere they may mean different things, as they do for scikit-learn's ``max_features``, and so stay two.
    """
    whole_numbers = [
        name
        for name, value in settings.items()
        if type(value) in (int, float) and value % 1 == 0 and not _identical(value, stock.get(name))
    ]
    if not whole_numbers:
        return settings
    settings = dict(settings)
    for name in building.float_arguments(settings["_target_"]).intersection(whole_numbers):
        settings[name] = stock[name] if settings[name] == stock.get(name) else float(settings[name])
    return settings


def _identical(first: object, second: object) -> bool:
    """Compare two values as the config hash does, to which 1, 1.0 and true all differ."""
    return fingerprint.of_values(first) == fingerprint.of_values(second)


def _overrides(prefix: str, settings: dict[str, Any], stock: dict[str, Any]) -> Iterator[str]:
    """Write how some settings differ from the stock ones, in Hydra's syntax."""
    for key in sorted({*settings, *stock}):
        name = f"{prefix}.{key}"
        if key not in settings:
            yield f"~{name}"
        elif isinstance(settings[key], dict) and isinstance(stock.get(key), dict):
            yield from _overrides(name, settings[key], stock[key])
        elif key not in stock or not _identical(settings[key], stock[key]):
            yield f"{name}={_as_text(settings[key])}"


def _as_text(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)
