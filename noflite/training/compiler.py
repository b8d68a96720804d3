"""A whole training step as native code, kept on disk.

Forward pass, gradient and optimizer are traced into one graph and built by AOTInductor. Unlike `torch.compile`, a
cached step then loads in milliseconds and runs with no interpreter between its operations.
"""

import hashlib
import logging
import multiprocessing
import os
import platform
import shutil
import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch
from filelock import FileLock
from torch import Tensor

from noflite.io import fingerprint
from noflite.io.files import atomically, cache_folder

logger = logging.getLogger(__name__)
Step = Callable[[list[Tensor]], list[Tensor]]
"""One call of an update, as a pure function from tensors to tensors."""

_OPTIONS = {
    "cpp.threads": 1,
    "cpp.enable_floating_point_contract_flag": "fast",
    "memory_planning": True,
    "assert_indirect_indexing": False,
}
_failed: set[Path] = set()  # the steps that this process has given up on


def can_compile() -> bool:
    """Tell whether the C++ compiler that PyTorch would call is installed."""
    default = "clang++" if platform.system() == "Darwin" else "g++"
    return shutil.which(os.environ.get("CXX", default)) is not None


def code_of(structure: Any) -> list[str]:
    """Hash the code that a dataclass is trained with: the trainer's, its own class's, and that of its fields' classes.

    The fields count separately because the dataclass's own module may not import their classes.
    """
    parts = [structure, *(getattr(structure, field.name) for field in fields(structure))]
    modules = ["noflite.training.stack", *(type(part).__module__ for part in parts)]
    return [fingerprint.of_code(module) for module in modules]


def compiled(
    step: Step, example: list[Tensor], tables: list[int], structure: object, names: Sequence[object]
) -> Step | None:
    """Load a step's native code from the cache, building it first if it is missing or damaged.

    Parameters
    ----------
    step : callable
        A pure function from tensors to tensors.
    example : list of Tensor
        Inputs of the shapes to build for.
    tables : list of int
        The positions of the inputs that may have any number of rows, so that one build serves data of every length.
    structure : dataclass
        Its repr, its class's code and `names` must tell this step from every other.
    names : sequence
        Anything that JSON can hold.

    Returns
    -------
    callable or None
        None if it can't be built or loaded. A warning then gives the cause.
    """
    path = _cache_path(example, tables, structure, names)
    if path in _failed:
        return None
    try:
        if not _is_intact(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                if not _build_once(partial(_build, step, example, tables), path, type(structure).__name__):
                    return None
        # The public loader would import the whole compiler, which takes longer than many runs. This one is private, so
        # pyproject.toml admits only the versions of PyTorch that it was tested with.
        return torch._C._aoti.AOTIModelPackageLoader(str(path), "model", True, 1, -1).run
    except Exception as error:
        _failed.add(path)
        logger.warning("Training without compilation, which is slower. %s: %s", path, str(error).partition("\n")[0])
        return None


def _cache_path(example: list[Tensor], tables: list[int], structure: object, names: Sequence[object]) -> Path:
    """Name a step's file by all that its native code depends on."""
    shapes = []
    for position, tensor in enumerate(example):
        fixed_axes = tensor.shape[1:] if position in tables else tensor.shape
        shapes.append((tuple(fixed_axes), str(tensor.dtype)))
    machine = [torch.__version__, platform.system(), dict(torch.cpu.get_capabilities())]
    key = fingerprint.of_values(repr(structure), names, code_of(structure), shapes, machine)
    return cache_folder() / f"{key}.pt2"


def _is_intact(path: Path) -> bool:
    """Check the file against the checksum beside it. Damaged native code could crash the process that loads it."""
    try:
        return path.with_suffix(".sha256").read_bytes() == _checksum(path)
    except FileNotFoundError:
        return False


def _checksum(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _build_once(build: Callable[[Path], None], path: Path, name: str) -> bool:
    """Build a step unless another worker just has. The caller holds the lock.

    This gives False if another worker of this program has already failed. A later program tries again.
    """
    if _is_intact(path):
        return True
    attempt = path.with_suffix(".failed")
    program = psutil.Process((multiprocessing.parent_process() or multiprocessing.current_process()).pid)
    identity = f"{program.pid} {program.create_time()}".encode()
    if attempt.exists() and attempt.read_bytes() == identity:
        return False
    reason = "because its cached file is damaged" if path.exists() else "once for these settings"
    logger.warning("Compiling a training step of %s, %s.", name, reason)
    try:
        build(path)
        with atomically(path.with_suffix(".sha256")) as draft:
            draft.write_bytes(_checksum(path))
    except Exception:
        attempt.write_bytes(identity)
        raise
    return True


def _build(step: Step, example: list[Tensor], tables: list[int], path: Path) -> None:
    from torch._inductor import aoti_compile_and_package
    from torch.fx.experimental.proxy_tensor import make_fx

    logging.getLogger("torch._inductor").setLevel(logging.ERROR)
    inputs = tuple(tensor.clone() for tensor in example)
    lengths: Any = torch.export.ShapesCollection()
    for position in tables:
        lengths[inputs[position]] = {0: torch.export.Dim.DYNAMIC}
    with warnings.catch_warnings(action="ignore"), atomically(path) as draft:
        graph = make_fx(lambda *tensors: step(list(tensors)))(*inputs)
        with torch.no_grad():
            program = torch.export.export(graph, inputs, dynamic_shapes=lengths)
            aoti_compile_and_package(program, package_path=str(draft), inductor_configs=dict(_OPTIONS))
