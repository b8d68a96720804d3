"""Checksums of settings, arrays and code: the keys of everything that is cached."""

import hashlib
import json
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from noflite.arrays import Array
from noflite.io import syntax
from noflite.io.syntax import CHECKSUM_LENGTH

# These read, write, display and schedule. No score passes through them, so noflite's imports of them aren't followed.
_PLUMBING = (
    "noflite.analysis",
    "noflite.cli",
    "noflite.data.arguments",
    "noflite.data.preparing",
    "noflite.datasets.fetching",
    "noflite.errors",
    "noflite.io",
    "noflite.plots",
    "noflite.report",
    "noflite.training.lifetime",
    "noflite.training.parallel",
    "noflite.training.progress",
    "noflite.training.workers",
)
# Imports that no benchmark's score rests on. A model that uses the trainer or a nuisance imports it itself.
_UNUSED_BY = {
    "noflite.estimator": ("noflite.nuisance",),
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
_PATH_PARTS = 3  # the most steps, up or down, by which a folder that code adds to sys.path is looked for


def of_values(*values: object) -> str:
    """Checksum anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:CHECKSUM_LENGTH]


def of_arrays(arrays: Iterable[Array]) -> str:
    """Checksum the types, shapes and contents of arrays."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:CHECKSUM_LENGTH]


@cache
def of_code(module: str, settings: tuple[str, ...] = ()) -> str:
    """Checksum a module's code, and that of all that it imports, however indirectly.

    Parameters
    ----------
    module : str
        The module's full name.
    settings : tuple of str
        The texts among the settings that its code is given, which may name a folder or a module for it to load.

    Returns
    -------
    str
        A key that is the same on every supported Python. It ignores comments, docstrings, formatting, `__version__`,
        third-party libraries, and the parts of noflite that only read, write, display or schedule.

    Notes
    -----
    Imports are found by reading the source, wherever they stand in it. In a user's code that includes the modules in
    folders that it adds to ``sys.path``, and those that it loads through importlib or Hydra. A file that no such
    import names doesn't count, whatever folder it is in.
    """
    return of_values(_follow_imports(module, settings).checksums)


def libraries(module: str, settings: tuple[str, ...] = ()) -> dict[str, str]:
    """Find the versions of the numerical libraries that a module imports, however indirectly.

    Parameters
    ----------
    module : str
        The module's full name. If it is itself part of a library, that library is the only one found.
    settings : tuple of str
        As for `of_code`.

    Returns
    -------
    dict
        Each installed library's version, without a local tag such as ``+cpu``.
    """
    return {name: _version(name) for name in _library_names(module, settings)}


def is_library(module: str) -> bool:
    """Tell whether a module is part of Python or of an installed package other than noflite."""
    top = _top(module)
    if top == "noflite":
        return False
    return top in sys.stdlib_module_names or _is_installed(_location(top))


def module_of(name: str) -> str | None:
    """Find the module that a dotted name such as ``links.logit`` lies in, or None if there is none."""
    modules = [_home(prefix) for prefix in syntax.prefixes(name)]
    return next((module for module in reversed(modules) if _location(module).is_file()), None)


@dataclass
class _Reached:
    """The files that a module's imports lead to, by module name, and the libraries at which the search stopped."""

    files: dict[str, set[Path]] = field(default_factory=dict)
    libraries: set[str] = field(default_factory=set)

    @property
    def checksums(self) -> dict[str, str]:
        """The checksum of each module. A name that several folders hold has those of them all."""
        return {
            name: "+".join(sorted({syntax.read(name, path).checksum for path in paths}))
            for name, paths in self.files.items()
        }

    def users_files(self) -> Iterator[tuple[Path, syntax.SourceFile]]:
        """Give the files that belong neither to noflite nor to an installed package."""
        for name, paths in self.files.items():
            if _top(name) != "noflite":
                yield from ((path, syntax.read(name, path)) for path in paths if not _is_installed(path))


@dataclass(frozen=True)
class _Leads:
    """Where else than in Python's own search a user's code may find modules when it runs."""

    folders: frozenset[Path] = frozenset()
    files: frozenset[tuple[str, Path]] = frozenset()


def _is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.parts))


def _top(module: str) -> str:
    return module.partition(".")[0]


@cache
def _library_names(module: str, settings: tuple[str, ...]) -> list[str]:
    names = {_top(module)} if is_library(module) else _follow_imports(module, settings).libraries
    return sorted(names - _NOT_NUMERICAL - sys.stdlib_module_names)


def _follow_imports(module: str, settings: tuple[str, ...] = ()) -> _Reached:
    """Search until nothing new is found, since a folder that one file adds to the path serves every other file."""
    leads = _Leads()
    while True:
        reached = _search(module, leads)
        wider = _leads_in(reached, settings, leads)
        if wider == leads:
            return reached
        leads = wider


def _search(module: str, leads: _Leads) -> _Reached:
    reached = _Reached()
    waiting: list[str] = [module]
    seen = {"noflite"}  # which only lists the public names

    def visit(name: str, path: Path) -> None:
        reached.files.setdefault(name, set()).add(path)
        imported = map(_home, syntax.read(name, path).imports)
        waiting.extend(other for other in imported if _can_change_scores(name, other))

    for name, path in leads.files:
        visit(name, path)
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        if _top(name) != _top(module) and is_library(name):
            reached.libraries.add(_top(name))
        elif _location(name).is_file():
            visit(name, _location(name))
        for path in _files_of(name, leads.folders):
            visit(name, path)
    return reached


def _leads_in(reached: _Reached, settings: tuple[str, ...], known: _Leads) -> _Leads:
    """Add the folders and modules that the texts of a user's files may name, in those files that load code so."""
    folders = set(known.folders)
    files = set(known.files)
    for path, source in reached.users_files():
        texts = (*source.strings, *settings)
        if source.loads_by_path:
            folders |= _named_folders(path, texts)
            scripts = (folder / text for folder in folders for text in texts if text.endswith(".py"))
            files.update((script.stem, script.resolve()) for script in scripts if os.access(script, os.R_OK))
        if source.loads_by_variable:
            on_path = {Path(entry) for entry in sys.path if not _is_installed(Path(entry))}
            names = {name for text in texts for name in syntax.prefixes(text) if not is_library(name)}
            files.update((name, file) for name in names for file in _files_of(name, folders | on_path))
    return _Leads(frozenset(folders), frozenset(files))


def _named_folders(file: Path, texts: Iterable[str]) -> set[Path]:
    """Find the folders that can be spelled with these texts, from the working folder or from those above a file.

    That is more than the file adds to the path, which does no harm: only the modules that it imports are taken.
    """
    parts = {os.environ.get(text, text) for text in texts if text.isprintable()}
    folders = {Path.cwd(), *file.resolve().parents[:_PATH_PARTS]}
    for _ in range(_PATH_PARTS):
        folders |= {found for folder in folders for part in parts for found in _joined(folder, part)}
    return {folder for folder in folders if not _is_installed(folder)}


def _joined(folder: Path, part: str) -> list[Path]:
    """Find the folders that a text leads to from another. ``/lib`` may be a whole path, or the end of an f-string."""
    try:
        candidates = (folder / part.lstrip("/"), folder / Path(part).expanduser())
        return [candidate.resolve() for candidate in candidates if candidate.is_dir()]
    except (OSError, RuntimeError):  # the text is too long for a path, or names no user's home
        return []


def _files_of(module: str, folders: Iterable[Path]) -> list[Path]:
    """Find a module in each of some folders, importing nothing."""
    if _top(module) == "noflite":
        return []
    stem = module.replace(".", "/")
    candidates = (folder / name for folder in folders for name in (f"{stem}.py", f"{stem}/__init__.py"))
    return [path for path in candidates if os.access(path, os.R_OK)]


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


def _home(name: str) -> str:
    """Replace a public name such as `noflite.AutoNoflite` by the module that defines it."""
    package, _, attribute = name.partition(".")
    if package == "noflite" and attribute in sys.modules[package].__all__:
        return getattr(sys.modules[package], attribute).__module__
    return name
