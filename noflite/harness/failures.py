"""Saying where a user's model or data set failed."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from noflite.errors import NofliteError
from noflite.harness.store import Store
from noflite.io import fingerprint


class Exited(Exception):
    """A model or a data set called `sys.exit`."""


def summary(error: BaseException) -> str:
    """Describe an error by its type, its message and the location where it arose.

    Parameters
    ----------
    error : BaseException
        An error that has been raised.

    Returns
    -------
    str
        Such as ``KeyError: 'width' (mine/forest.py:12, in fit)``. The location is the innermost in the user's own code,
        or else the innermost of all. An error of noflite's own, whose message says all, has no location outside the
        user's code.
    """
    text = f"{type(error).__name__}: {error}"
    locations = users_locations(error)
    if not locations and not isinstance(error, NofliteError):
        locations = [location for _, location in _locations(error)]
    return f"{text} ({locations[-1]})" if locations else text


def users_locations(error: BaseException) -> list[str]:
    """List the locations in the user's own code that an error passed through, the innermost last."""
    locations = _locations(error)
    outside = [(module, location) for module, location in locations if module.partition(".")[0] != "noflite"]
    return [location for module, location in outside if module and not fingerprint.is_library(module)]


def full_text(error: BaseException) -> str:
    """Give an error's traceback as Python would print it."""
    return "".join(traceback.format_exception(error))


@contextmanager
def exit_as_error() -> Iterator[None]:
    """Turn `sys.exit` into an `Exited` error, so that it fails one fit instead of silently ending every job."""
    try:
        yield
    except SystemExit as request:
        innermost_module = _locations(request)[-1][0]
        if innermost_module.startswith("submitit."):  # its signal handler ends a job that has been queued again
            raise
        status = "" if request.code is None else repr(request.code)
        raise Exited(f"sys.exit({status}) was called") from request


@contextmanager
def explained(store: Store) -> Iterator[None]:
    """Turn an unforeseen error into one line that gives its location, and keep its traceback in the store.

    Raises
    ------
    NofliteError
        In place of any error but noflite's own and the system's refusals, which say all that is needed.
    """
    try:
        with exit_as_error():
            yield
    except Exception as error:
        if isinstance(error, NofliteError) or (isinstance(error, OSError) and not users_locations(error)):
            raise
        path = store.add_traceback(full_text(error))
        raise NofliteError(f"{summary(error)}. The traceback is in {path}") from error


def _locations(error: BaseException) -> list[tuple[str, str]]:
    """Give the module and the location of each frame, followed by those of the error's cause."""
    locations = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if not code.co_filename.startswith("<"):  # generated code, such as a dataclass's methods
            locations.append(
                (frame.f_globals.get("__name__", ""), f"{_short(code.co_filename)}:{line}, in {code.co_name}")
            )
    if isinstance(error, SyntaxError) and error.filename:  # no frame has run there
        locations.append((Path(error.filename).stem, f"{_short(error.filename)}:{error.lineno}"))
    if error.__cause__:
        locations += _locations(error.__cause__)
    return locations


def _short(file: str) -> Path:
    path = Path(file)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
