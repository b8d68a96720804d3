"""A whole training step as native code, kept on disk.

Forward pass, gradient and optimizer are traced into one graph and built by AOTInductor. Unlike `torch.compile`, a
cached step then loads in milliseconds and runs with no interpreter between its operations.
"""

import logging
import os
import platform
import shutil
import warnings
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor

from noflite import fingerprint
from noflite.files import atomically, cache_folder

logger = logging.getLogger(__name__)
Step = Callable[[list[Tensor]], list[Tensor]]

_OPTIONS = {
    "cpp.threads": 1,
    "cpp.enable_floating_point_contract_flag": "fast",
    "memory_planning": True,
    "assert_indirect_indexing": False,
}
_failed: set[str] = set()


def can_compile() -> bool:
    return shutil.which(os.environ.get("CXX", "clang++" if platform.system() == "Darwin" else "g++")) is not None


def code_of(structure: Any) -> list[str]:
    """Of the trainer, of a dataclass, and of its fields, whose classes its own module may not import."""
    parts = (structure, *(getattr(structure, part.name) for part in fields(structure)))
    return [fingerprint.of_code(name) for name in ("noflite.training.stack", *(type(p).__module__ for p in parts))]


def compiled(step: Step, example: list[Tensor], tables: list[int], structure: object, names: list[object]) -> Step:
    """The step for inputs shaped like the example, or the step as it is if that can't be built.

    The inputs at the places `tables` may have any number of rows, so one build serves data of every length.
    The repr of `structure`, its class's code and the names must tell this step from every other.
    """
    shapes = [(tuple(tensor.shape)[place in tables :], str(tensor.dtype)) for place, tensor in enumerate(example)]
    machine = [torch.__version__, platform.system(), dict(torch.cpu.get_capabilities())]
    key = fingerprint.of_values(repr(structure), names, code_of(structure), shapes, machine)
    if key in _failed:
        return step
    path = cache_folder() / f"{key}.pt2"
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    logger.warning(
                        "Compiling a training step of %s, once for these settings.", type(structure).__name__
                    )
                    _build(step, example, tables, path)
        # The public loader would import the whole compiler, which takes longer than many runs.
        return torch._C._aoti.AOTIModelPackageLoader(str(path), "model", True, 1, -1).run
    except Exception as error:
        _failed.add(key)
        logger.warning("Training without compilation, which is slower. %s: %s", path, str(error).partition("\n")[0])
        return step


def _build(step: Step, example: list[Tensor], tables: list[int], path: Path) -> None:
    from torch._inductor import aoti_compile_and_package
    from torch.fx.experimental.proxy_tensor import make_fx

    logging.getLogger("torch._inductor").setLevel(logging.ERROR)
    inputs = tuple(tensor.clone() for tensor in example)
    lengths: Any = torch.export.ShapesCollection()
    for place in tables:
        lengths[inputs[place]] = {0: torch.export.Dim.DYNAMIC}
    with warnings.catch_warnings(action="ignore"), atomically(path) as draft:
        graph = make_fx(lambda *tensors: step(list(tensors)))(*inputs)
        with torch.no_grad():
            program = torch.export.export(graph, inputs, dynamic_shapes=lengths)
            aoti_compile_and_package(program, package_path=str(draft), inductor_configs=dict(_OPTIONS))
