"""Checksums of settings, arrays and code: the keys of everything that is cached."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module, metadata
from importlib.util import find_spec, resolve_name
from pathlib import Path

import numpy as np

from noflite.arrays import Array

_LENGTH = 20

# These read, write, display and schedule. No score passes through them, so noflite's imports of them aren't followed.
_PLUMBING = (
    "noflite.analysis",
    "noflite.cli",
    "noflite.data.preparing",
    "noflite.datasets.fetching",
    "noflite.errors",
    "noflite.io",
    "noflite.report",
    "noflite.training.parallel",
    "noflite.training.progress",
)
# Imports that no benchmark's score rests on. A model that does use the trainer imports it itself.
_UNUSED_BY = {
    "noflite.estimator": ("noflite.nuisance.overlap", "noflite.nuisance.r_loss"),
    "noflite.models.batch": ("noflite.models.neural",),
}

_CORE_LIBRARIES = ("numpy", "scipy", "sklearn", "torch")
_NOT_NUMERICAL = frozenset(
    {
        "filelock",
        "hydra",
        "joblib",
        "matplotlib",
        "omegaconf",
        "packaging",
        "platformdirs",
        "psutil",
        "rich",
        "safetensors",
        "threadpoolctl",
        "tqdm",
        "typing_extensions",
        "wandb",
        "yaml",
    }
)
_IGNORED_FIELDS = frozenset({"ctx", "kind", "type_comment", "type_ignores"})


def of_values(*values: object) -> str:
    """Checksum anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:_LENGTH]


def of_arrays(arrays: Iterable[Array]) -> str:
    """Checksum the types, shapes and contents of arrays."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:_LENGTH]


@cache
def of_code(module: str) -> str:
    """Checksum a module's code, and that of all that it imports, however indirectly.

    Parameters
    ----------
    module : str
        The module's full name.

    Returns
    -------
    str
        A key that is the same on every supported Python. It ignores comments, docstrings, formatting, `__version__`,
        third-party libraries, and the parts of noflite that only read, write, display or schedule.
    """
    return of_values(_follow_imports(module)[0])


def libraries(module: str) -> dict[str, str]:
    """Find the versions of the numerical libraries that a module imports, however indirectly.

    Parameters
    ----------
    module : str
        The module's full name. If it is itself part of a library, that library is the only one found.

    Returns
    -------
    dict
        Each installed library's version, without a local tag such as ``+cpu``.
    """
    return {name: _version(name) for name in _library_names(module)}


def is_library(module: str) -> bool:
    """Tell whether a module is part of Python or of an installed package other than noflite."""
    top = _top(module)
    if top == "noflite":
        return False
    return top in sys.stdlib_module_names or bool({"site-packages", "dist-packages"} & set(_location(top).parts))


def _top(module: str) -> str:
    return module.partition(".")[0]


@cache
def _library_names(module: str) -> list[str]:
    names = {_top(module)} if is_library(module) else _follow_imports(module)[1]
    return sorted(names - _NOT_NUMERICAL - sys.stdlib_module_names)


def _follow_imports(module: str) -> tuple[dict[str, str], set[str]]:
    """Give the checksum of each module that is reached, and the names of the libraries where the search stopped."""
    checksums: dict[str, str] = {}
    stops: set[str] = set()
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in checksums or name == "noflite":  # which only lists the public names
            continue
        if _top(name) != _top(module) and is_library(name):
            stops.add(_top(name))
        elif (path := _location(name)).is_file():
            checksums[name], imported = _read(name, path)
            waiting += [other for other in imported if _can_change_scores(name, other)]
    return checksums, stops


def _can_change_scores(importer: str, imported: str) -> bool:
    if _top(importer) != "noflite" or _within(importer, _PLUMBING):  # a user's code may compute with any of it
        return True
    return not _within(imported, _PLUMBING + _UNUSED_BY.get(importer, ()))


def _within(module: str, packages: tuple[str, ...]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)


@cache
def _location(module: str) -> Path:
    """Give a module's file, a namespace package's folder, or an empty path for a name that is no module."""
    if file := getattr(sys.modules.get(module), "__file__", None):
        return Path(file)
    try:
        spec = find_spec(module)
    except (ImportError, ValueError):  # the name is a class or function inside a module
        return Path()
    if spec is None:
        return Path()
    return Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))


def _version(library: str) -> str:
    """Only the libraries that every run loads are asked directly, since importing another can take seconds."""
    version = str(import_module(library).__version__) if library in _CORE_LIBRARIES else _installed_version(library)
    return version.partition("+")[0]


@cache
def _installed_version(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # it is installed under another name, which takes longer to find
        names = metadata.packages_distributions().get(library)
        return metadata.version(min(names)) if names else ""


@cache
def _read(module: str, path: Path) -> tuple[str, list[str]]:
    """Give the checksum of one module's code, and the names that it imports."""
    source = path.read_bytes()
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # a compiled extension, or a broken file whose import will say so
        return hashlib.sha256(source).hexdigest(), []
    nodes: list[ast.AST] = []
    checksum = of_values(_canonical(tree, nodes))
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    return checksum, [_home(name) for name in _imports(nodes, package)]


def _canonical(node: object, visited: list[ast.AST]) -> str:
    """Write a syntax tree as text, adding its nodes to `visited`.

    Unlike `ast.dump`, this leaves out empty fields, which each new Python adds to.
    """
    if isinstance(node, list):
        return f"[{','.join([_canonical(item, visited) for item in node if not _is_inert(item)])}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    visited.append(node)
    if isinstance(node, ast.JoinedStr):
        return f"f({_canonical(_pieces(node), visited)})"
    text = type(node).__name__
    for name in node._fields:
        value = getattr(node, name, None)
        if name not in _IGNORED_FIELDS and value is not None and value != []:
            text += f" {name}={_canonical(value, visited)}"
    return f"({text})"


def _is_inert(node: object) -> bool:
    """Tell whether a statement is a docstring, `pass`, the version number or a block for type checkers."""
    if not isinstance(node, ast.stmt):
        return False
    match node:
        case ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
        case ast.Assign(targets=[ast.Name(id="__version__")]) | ast.AnnAssign(target=ast.Name(id="__version__")):
            return True
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"), orelse=[]):
            return True
    return False


def _pieces(string: ast.JoinedStr) -> list[object]:
    """Give an f-string's fields and the text between them, which Pythons divide differently."""
    pieces: list[object] = [""]
    for value in string.values:
        if isinstance(value, ast.Constant):
            pieces[-1] = f"{pieces[-1]}{value.value!s}"
        else:
            pieces += [value, ""]
    return pieces


def _imports(nodes: list[ast.AST], package: str) -> Iterator[str]:
    """Give every name that may be an imported module."""
    aliases_of_noflite = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name
                bound = alias.name if alias.asname else _top(alias.name)
                yield bound
                if bound == "noflite":
                    aliases_of_noflite.add(alias.asname or bound)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)
    if aliases_of_noflite:
        for node in nodes:
            match node:
                case ast.Attribute(value=ast.Name(id=name), attr=attribute) if name in aliases_of_noflite:
                    yield f"noflite.{attribute}"


def _home(name: str) -> str:
    """Replace a public name such as `noflite.AutoNoflite` by the module that defines it."""
    package, _, attribute = name.partition(".")
    if package == "noflite" and attribute in sys.modules[package].__all__:
        return getattr(sys.modules[package], attribute).__module__
    return name
