"""A progress display with the time left: a bar on a terminal, a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_LOG_SECONDS = 30.0


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Show the progress of some work on standard error.

    Parameters
    ----------
    label : str
        The name of the work.

    Yields
    ------
    callable
        Call it with the share of the work that is done, from 0 to 1.
    """
    console = Console(stderr=True)
    if console.is_terminal or console.is_jupyter:
        columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
        # No refresh thread: the caller is about to fork.
        with Progress(*columns, TimeRemainingColumn(), console=console, transient=True, auto_refresh=False) as bar:
            task = bar.add_task(label, total=1.0)
            yield lambda done: bar.update(task, completed=done, refresh=True)
        return

    start = logged = time.monotonic()

    def log(done: float) -> None:
        nonlocal logged
        now = time.monotonic()
        if now - logged >= _LOG_SECONDS and 0 < done < 1:
            logged = now
            left = timedelta(seconds=round((now - start) * (1 - done) / done))
            console.print(f"{label}: {done:.0%}, {left} left", markup=False)

    yield log
