"""The objects that a configuration names: making them, and finding the code that they run."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from noflite.errors import InputError, NofliteError
from noflite.harness import failures
from noflite.harness.adapter import Adapter
from noflite.harness.seeding import seed_globals
from noflite.io import fingerprint
from noflite.io.syntax import NAME_LOADERS

_FLOAT_ANNOTATIONS = (float, float | None, "float", "float | None")


def prepare_imports(folders: Iterable[str], seed: int) -> None:
    """Put the user's `folders` on Python's path, and `seed` the generators that code there may draw from."""
    sys.path += [folder for folder in folders if folder not in sys.path]
    seed_globals(seed)


def build(config: dict[str, Any]) -> Any:
    """Make the object that a configuration names as its ``_target_``, with its other keys as the arguments.

    Raises
    ------
    InputError
        If it can't be found, or refuses these settings. An error in the user's own code is raised as it is.
    """
    try:
        return instantiate(config, _convert_="all")
    except InstantiationException as error:
        cause: BaseException = error
        while isinstance(cause, InstantiationException | ImportError) and cause.__cause__:  # Hydra's wrappers
            cause = cause.__cause__
        if isinstance(cause, NofliteError) or failures.users_locations(cause):
            raise cause from cause.__cause__
        message = " ".join(str(error.__cause__ or error).splitlines())
        raise InputError(f"{config['_target_']}: {message}") from error


def float_arguments(target: str) -> set[str]:
    """Name the arguments that the class with this dotted name annotates as ``float``."""
    try:
        with failures.exit_as_error():
            parameters = inspect.signature(get_object(target)).parameters
    except Exception:  # the job reports it, when it builds the object
        return set()
    return {name for name, parameter in parameters.items() if parameter.annotation in _FLOAT_ANNOTATIONS}


def code_keys(built: object, config: dict[str, Any]) -> list[str]:
    """Checksum the code of an object that was built from a configuration.

    An installed package is left to `libraries`, unless the model or data set itself comes from it.
    """
    own_package = config["_target_"].partition(".")[0]
    return [
        fingerprint.of_code(module, _settings_for(module, config))
        for module in _modules(built, config)
        if module.partition(".")[0] == own_package or not fingerprint.is_library(module)
    ]


def libraries(built: object, config: dict[str, Any]) -> dict[str, str]:
    """Find the versions of the numerical libraries of an object that was built from a configuration."""
    versions: dict[str, str] = {}
    for module in _modules(built, config):
        versions |= fingerprint.libraries(module, _settings_for(module, config))
    return versions


def _modules(built: object, config: dict[str, Any]) -> list[str]:
    """List the modules of an object's classes, and of all that its configuration names."""
    classes = list(type(built).__mro__)
    if isinstance(built, Adapter):
        classes += type(built.model).__mro__
    modules: set[str | None] = {one.__module__ for one in classes}
    for part in _parts(config):
        if isinstance(part, dict) and "_target_" in part:
            modules.add(getattr(get_object(part["_target_"]), "__module__", None))
            if part["_target_"].rpartition(".")[2] in NAME_LOADERS:
                modules.update(map(fingerprint.module_of, _texts(part)))
    return sorted(filter(None, modules))


def _settings_for(module: str, config: dict[str, Any]) -> tuple[str, ...]:
    """Give the settings that may name more code. None of noflite's own modules loads code in that way."""
    return () if module.partition(".")[0] == "noflite" else _texts(config)


def _texts(config: dict[str, Any]) -> tuple[str, ...]:
    arguments = [value for name, value in config.items() if name != "_target_"]
    return tuple(part for part in _parts(arguments) if isinstance(part, str))


def _parts(config: object) -> Iterator[object]:
    """Give a configuration and everything that is nested in it."""
    yield config
    if isinstance(config, dict | list):
        for item in config.values() if isinstance(config, dict) else config:
            yield from _parts(item)
