"""Saved models as safetensors files: the arrays, and in the header the rest of the tree that `schema` defines."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from noflite import __version__
from noflite.arrays import Array
from noflite.errors import InputError
from noflite.io.files import atomically
from noflite.io.migrations import FORMAT, migrate
from noflite.io.schema import Node, from_tree, to_tree

_FIRST_WITH_CHECKSUM = 4


def save(model: Any, path: str | Path) -> None:
    """Write a model's tree atomically, with its format and a checksum. `Estimator.save` calls this."""
    arrays: dict[str, Array] = {}
    description = json.dumps(_to_json(to_tree(model), arrays))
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
            header = dict(file.metadata() or {})
            arrays = {key: file.get_tensor(key) for key in file.offset_keys()}
        version = int(header["noflite_format"])
        checksum = header.pop("sha256", None)
        if version > FORMAT:
            newer = f"{path} was saved by noflite {header['noflite']}, in format {version}"
            raise InputError(f"{newer}. This noflite reads up to format {FORMAT}, so upgrade it.")
        if (checksum or version >= _FIRST_WITH_CHECKSUM) and checksum != _checksum(header, arrays):
            raise InputError(f"{path} is damaged: it doesn't match its checksum. Restore it, or fit the model again.")
        return from_tree(migrate(_from_json(json.loads(header["model"]), arrays), version))
    except InputError:
        raise
    except (SafetensorError, OSError, AttributeError, LookupError, TypeError, ValueError) as error:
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


def _to_json(tree: Any, arrays: dict[str, Array]) -> Any:
    """JSON has no arrays, tuples or nodes, so each becomes an object that says which it is."""
    if isinstance(tree, Node):
        return {"class": tree.tag, **_to_json(tree.state, arrays)}
    if isinstance(tree, np.ndarray):
        key = str(len(arrays))
        arrays[key] = np.array(tree, order="C")
        return {"array": key}
    if isinstance(tree, dict):
        return {"dict": {name: _to_json(item, arrays) for name, item in tree.items()}}
    if isinstance(tree, tuple):
        return {"tuple": _to_json(list(tree), arrays)}
    if isinstance(tree, list):
        return [_to_json(item, arrays) for item in tree]
    return tree


def _from_json(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, list):
        return [_from_json(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "tuple" in value:
        return tuple(_from_json(value["tuple"], arrays))
    state = {name: _from_json(item, arrays) for name, item in value["dict"].items()}
    return Node(value["class"], state) if "class" in value else state
