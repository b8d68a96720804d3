"""Refusing, before any work is done, an output that would destroy a file or that can't be written."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from noflite.errors import InputError


def check_output(path: Path, inputs: Sequence[Path], is_ours: Callable[[Path], bool], *, force: bool) -> None:
    """Allow a new file, an empty one, or one that the same command wrote before.

    Parameters
    ----------
    path : Path
    inputs : sequence of Path
        The command's own inputs, which are never replaced.
    is_ours : callable
        Tells whether an existing file is an earlier output of this kind.
    force : bool
        Allows any other file, and a link, whose target is then written. It never allows an input or a device.

    Raises
    ------
    InputError
    """
    target = Path(os.path.realpath(path))
    for other in filter(Path.exists, inputs):
        if any(place.exists() and place.samefile(other) for place in (target, *target.parents)):
            raise InputError(f"Writing {path} would overwrite an input, or add to it. Choose another --out.")
    if target.exists() and not target.is_file():
        raise InputError(f"A file can't be written at {path}, which is a folder or a device. Choose another --out.")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"A file can't be written at {path}, since {folder} isn't a folder. Choose another --out.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"A file can't be written at {path}, since {folder} is read-only. Choose another --out.")
    if force:
        return
    if path.is_symlink():
        raise InputError(f"{path} is a link to {target}. Choose another --out, or give --force to write there.")
    if path.exists() and path.stat().st_size and not is_ours(path):
        raise InputError(
            f"{path} exists, and isn't an earlier output of this command. Choose another --out, or give --force to "
            "replace it."
        )
