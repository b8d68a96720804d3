"""Keeping the weights of members that several methods train alike, so that each is trained once."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from noflite import fingerprint
from noflite.files import atomically
from noflite.training.compiler import code_of
from noflite.training.learner import Member
from noflite.training.stack import Weights

_folder: ContextVar[Path | None] = ContextVar("folder", default=None)


@contextmanager
def sharing(folder: Path) -> Iterator[None]:
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def path_of(member: Member) -> Path | None:
    if not ((folder := _folder.get()) and member.shared):
        return None
    arrays = fingerprint.of_arrays(map(np.asarray, [*member.tables.values(), *member.settings.values()]))
    code = [code_of(member.learner), fingerprint.libraries("noflite.training.stack")]
    key = fingerprint.of_values(repr(member.kind), member.seed, member.arm_sizes, arrays, code)
    return folder / f"{key}.safetensors"


def recall(path: Path | None) -> Weights | None:
    """None if they are missing or damaged: they can always be trained again."""
    try:
        return load_file(path) if path else None
    except (OSError, SafetensorError):
        return None


def keep(path: Path, weights: Weights) -> None:
    with atomically(path) as draft:
        draft.write_bytes(save(weights))
