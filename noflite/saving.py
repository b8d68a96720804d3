"""Fitted models as safetensors files: arrays, and a JSON description of how they fit together.

Loading builds only the classes listed here, from plain data, so a file can't run code. Their fields are part of the
format: changing one needs a new `FORMAT`. A field that an older format lacks takes its class's default, so that default
must leave an older model's answers as they were.
"""

import hashlib
import json
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from noflite import __version__
from noflite.arrays import Array
from noflite.errors import InputError, Unsupported
from noflite.files import atomically

FORMAT = 4
_FIRST_WITH_CHECKSUM = 4
MODELS = {"noflite_auto": "AutoNoflite", "noflite": "Noflite", "infs": "INFs", "constant": "Constant"}
"""The models that can be saved, by their names on the command line."""

_CLASSES = {
    "baselines.constant": "Constant",
    "distributions.discrete": "Discrete",
    "distributions.gridded": "Gridded",
    "features": "Features Screen",
    "inputs.arms": "Arms",
    "inputs.conventions": "Conventions",
    "inputs.encoding": "Category Encoder Quantity",
    "models.auto.blend": "Doubt",
    "models.auto.estimator": "AutoNoflite",
    "models.auto.links": "Additive Thresholds",
    "models.auto.networks": "MeanNetwork",
    "models.auto.noise": "Noise NoiseNetwork",
    "models.auto.population": "Population",
    "models.auto.products": "Products",
    "models.auto.pursuit": "Pursuit",
    "models.flows": "Flow Gaussianization Residual Sigmoidal Spline",
    "models.infs.estimator": "INFs",
    "models.infs.heads": "SplineHead",
    "models.infs.nuisance": "Nuisance",
    "models.network": "NofliteNetwork",
    "models.noflite": "Noflite",
    "models.priors": "NormalPrior StudentPrior",
    "overlap": "Overlap",
    "scaling": "Scaling",
}
_HOMES = {name: f"noflite.{module}" for module, names in _CLASSES.items() for name in names.split()}


def class_named(name: str) -> Any:
    return getattr(import_module(_HOMES[name]), name)


def check_savable(value: Any) -> None:
    if _HOMES.get(type(value).__name__) != type(value).__module__:
        raise Unsupported(f"A {type(value).__name__} can't be saved. These can: {', '.join(MODELS.values())}.")


def save(model: Any, path: str | Path) -> None:
    arrays: dict[str, Array] = {}
    description = json.dumps(_describe(model, arrays))
    header = {"noflite_format": str(FORMAT), "noflite": __version__, "model": description}
    content = serialise(arrays, header | {"sha256": _checksum(header, arrays)})
    with atomically(Path(path).expanduser()) as draft:
        draft.write_bytes(content)


def load(path: str | Path) -> Any:
    """Open a model that `model.save` or `noflite fit` wrote.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    Estimator
        The fitted model.

    Raises
    ------
    InputError
        If the file is absent, damaged, or from a later release.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no model at {path}.")
    try:
        with safe_open(path, "numpy") as file:
            header, arrays = dict(file.metadata() or {}), {key: file.get_tensor(key) for key in file.offset_keys()}
        version, checksum = int(header["noflite_format"]), header.pop("sha256", None)
        if version > FORMAT:
            newer = f"{path} was saved by noflite {header['noflite']}, in format {version}"
            raise InputError(f"{newer}. This noflite reads up to format {FORMAT}, so upgrade it.")
        if (checksum or version >= _FIRST_WITH_CHECKSUM) and checksum != _checksum(header, arrays):
            raise InputError(f"{path} is damaged: it doesn't match its checksum. Restore it, or fit the model again.")
        return _build(json.loads(header["model"]), arrays)
    except InputError:
        raise
    except (SafetensorError, OSError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is truncated, damaged or not a noflite model ({error}).") from error


def is_saved_model(path: Path) -> bool:
    """Tell whether noflite wrote this file as a model, of any format."""
    try:
        with safe_open(path, "numpy") as file:
            return "noflite_format" in (file.metadata() or {})
    except SafetensorError:
        return False


def _checksum(header: dict[str, str], arrays: dict[str, Array]) -> str:
    """Of all that the file holds. It is part of the format, so it shares no code with the keys of caches."""
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _describe(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[key := str(len(arrays))] = np.array(value, order="C")
        return {"array": key}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        items = [_describe(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {"dict": {name: _describe(item, arrays) for name, item in value.items()}}
    if isinstance(value, np.random.RandomState):  # it has done its work, which `seed_` records
        return None
    check_savable(value)
    state = {part.name: getattr(value, part.name) for part in fields(value)} if is_dataclass(value) else vars(value)
    return {"class": type(value).__name__, **_describe(state, arrays)}


def _build(node: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(node, list):
        return [_build(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    if "tuple" in node:
        return tuple(_build(node["tuple"], arrays))
    state = {name: _build(item, arrays) for name, item in node["dict"].items()}
    if "class" not in node:
        return state
    kind = class_named(node["class"])
    if hasattr(kind, "__dataclass_fields__"):
        return kind(**state)
    model = kind()
    vars(model).update(state)
    return model
