"""Saying where a user's model or data set failed."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from noflite.errors import NofliteError
from noflite.harness.store import Store
from noflite.io import fingerprint


def summary(error: BaseException) -> str:
    """Describe an error by its type, its message and the place where it arose.

    Parameters
    ----------
    error : BaseException
        An error that has been raised.

    Returns
    -------
    str
        Such as ``KeyError: 'width' (mine/forest.py:12, in fit)``. The place is the innermost in the user's own code,
        or else the innermost of all. An error of noflite's own, whose message says all, has no place outside the
        user's code.
    """
    text = f"{type(error).__name__}: {error}"
    places = users_places(error)
    if not places and not isinstance(error, NofliteError):
        places = [place for _, place in _places(error)]
    return f"{text} ({places[-1]})" if places else text


def users_places(error: BaseException) -> list[str]:
    """List the places in the user's own code that an error passed through, the innermost last."""
    places = _places(error)
    outside = [(module, place) for module, place in places if module.partition(".")[0] != "noflite"]
    return [place for module, place in outside if module and not fingerprint.is_library(module)]


def full_text(error: BaseException) -> str:
    """Give an error's traceback as Python would print it."""
    return "".join(traceback.format_exception(error))


@contextmanager
def explained(store: Store) -> Iterator[None]:
    """Turn an unforeseen error into one line that gives its place, and keep its traceback in the store.

    Raises
    ------
    NofliteError
        In place of any error but noflite's own and the system's refusals, which say all that is needed.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, NofliteError) or (isinstance(error, OSError) and not users_places(error)):
            raise
        path = store.add_traceback(full_text(error))
        raise NofliteError(f"{summary(error)}. The traceback is in {path}") from error


def _places(error: BaseException) -> list[tuple[str, str]]:
    """Give the module and the place of each frame, followed by those of the error's cause."""
    places = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if not code.co_filename.startswith("<"):  # generated code, such as a dataclass's methods
            places.append(
                (frame.f_globals.get("__name__", ""), f"{_short(code.co_filename)}:{line}, in {code.co_name}")
            )
    if isinstance(error, SyntaxError) and error.filename:  # no frame has run there
        places.append((Path(error.filename).stem, f"{_short(error.filename)}:{error.lineno}"))
    if error.__cause__:
        places += _places(error.__cause__)
    return places


def _short(file: str) -> Path:
    path = Path(file)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
