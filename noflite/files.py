"""Where files go, and how they get there whole."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from noflite.errors import InputError, WriteFailed


def data_folder() -> Path:
    return Path(os.environ.get("NOFLITE_DATA") or user_cache_path("noflite") / "data").expanduser()


def cache_folder() -> Path:
    """Holds compiled training steps. It is safe to delete."""
    return Path(os.environ.get("NOFLITE_CACHE") or user_cache_path("noflite") / "compiled").expanduser()


def offline() -> bool:
    return os.environ.get("NOFLITE_OFFLINE", "0") not in ("", "0")


def check_output(path: Path, inputs: Sequence[Path]) -> None:
    """Refuse, before any work is done, a path that would overwrite an input or that can't be written."""
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"Writing {path} would overwrite an input. Choose another --out.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"A file can't be written at {path}. Choose another --out.")


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Give a hidden draft to write to, which becomes `path` only once it is whole and on disk.

    Raises
    ------
    WriteFailed
        If the system refuses the write. The message names the path and the cause, and `path` is left as it was.
    """
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise WriteFailed(f"{path} can't be written: {cause}.") from error
    finally:
        with suppress(OSError):  # there may be no draft, or no folder for one
            draft.unlink()
