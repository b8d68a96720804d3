"""Checksums of settings, arrays and code: the keys of everything that is cached."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

import numpy as np

from noflite.arrays import Array

_LENGTH = 20


def of_values(*values: object) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:_LENGTH]


def of_arrays(arrays: Iterable[Array]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:_LENGTH]


@cache
def of_code(module: str) -> str:
    """Of a module's source and of all that it imports, however indirectly, other than third-party libraries."""
    own = {"noflite", module.partition(".")[0]}
    sources: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources and (path := _source(name, own)):
            sources[name], imported = _read(name, path)
            waiting.extend(imported)
    return of_values(sources)


def _source(module: str, own: set[str]) -> Path | None:
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names or (top not in own and "-packages" in (_origin(top) or "")):
        return None
    origin = _origin(module)
    return Path(origin) if origin and origin.endswith(".py") else None


@cache
def _origin(module: str) -> str | None:
    if module in sys.modules:
        return getattr(sys.modules[module], "__file__", None)
    try:
        spec = find_spec(module)
    except ImportError:  # the name is a class or function inside a module
        return None
    return spec.origin if spec else None


@cache
def _read(module: str, path: Path) -> tuple[str, list[str]]:
    text = path.read_text(encoding="utf-8")
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    # The top package only lists the public names; following it would tie every model to every other.
    imported = [] if module == "noflite" else list(_imports(ast.parse(text).body, package))
    return of_values(text), imported


def _imports(statements: list[ast.stmt], package: str) -> Iterator[str]:
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield base
            for alias in node.names:
                yield f"{base}.{alias.name}"
                if base == "noflite":
                    yield getattr(getattr(sys.modules[base], alias.name, None), "__module__", base)
        else:
            for block in ("body", "orelse", "finalbody", "handlers", "cases"):
                yield from _imports(getattr(node, block, []), package)
