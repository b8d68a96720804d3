"""Where files go, and how they get there whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from noflite.errors import WriteFailed


def data_folder() -> Path:
    """Give the folder of the benchmarks' files, which `NOFLITE_DATA` can set."""
    return Path(os.environ.get("NOFLITE_DATA") or user_cache_path("noflite") / "data").expanduser()


def cache_folder() -> Path:
    """Give the folder of compiled training steps, which `NOFLITE_CACHE` can set. It is safe to delete."""
    return Path(os.environ.get("NOFLITE_CACHE") or user_cache_path("noflite") / "compiled").expanduser()


def offline() -> bool:
    """Tell whether `NOFLITE_OFFLINE` forbids using the network."""
    return os.environ.get("NOFLITE_OFFLINE", "0") not in ("", "0")


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Give a hidden draft to write to, which becomes `path` only once it is whole and on disk.

    A link is followed, and a file that is replaced keeps its permissions.

    Raises
    ------
    WriteFailed
        If the system refuses the write. The message names the path and the cause, and `path` is left as it was.
    """
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{uuid.uuid4().hex}{path.suffix}"
    try:
        if target.exists() and not target.is_file():
            raise OSError("It is a folder or a device")
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise WriteFailed(f"{path} can't be written: {cause}.") from error
    finally:
        with suppress(OSError):  # there may be no draft, or no folder for one
            draft.unlink()
