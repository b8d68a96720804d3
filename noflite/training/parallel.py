"""Independent tasks spread over the cores: one process a core, one thread a process."""

import multiprocessing
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from joblib import cpu_count

from noflite.rules import N_JOBS, require
from noflite.training.progress import progress
from noflite.training.threads import one_thread
from noflite.training.workers import Listener, in_processes

Item = TypeVar("Item")
Result = TypeVar("Result")

_FORK_REFUSAL = "autograd's threading in combination with fork"  # from PyTorch's message

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def cores(n_jobs: int | None = None) -> int:
    """Count the processes that new tasks may use.

    Parameters
    ----------
    n_jobs : int or None
        The most to use. None and -1 mean every core that this process may use, -2 all but one, and so on.

    Returns
    -------
    int
        Always 1 in a worker process, noflite's or another program's, where the cores are already taken.
    """
    require(N_JOBS, "n_jobs", n_jobs)
    if multiprocessing.parent_process():
        return 1
    n_jobs = -1 if n_jobs is None else int(n_jobs)
    if n_jobs > 0:
        return n_jobs
    return max(cpu_count() + 1 + n_jobs, 1)


def advance(done: float) -> None:
    """Tell the display what share of the current task is done."""
    if listener := _listener.get():
        listener(done)


def spread(function: Callable[[Item], Result], items: Sequence[Item], label: str, *, workers: int) -> list[Result]:
    """Apply a function to each item, on one thread a process, and show the progress.

    Parameters
    ----------
    function : callable
        It must pickle, as must the items and the results.
    items : sequence
        One for each task.
    label : str
        The name of the work, for the display.
    workers : int
        The most processes to use. With 1, this is a loop in the calling process.

    Returns
    -------
    list
        The results, in the order of the items.
    """
    workers = min(workers, len(items))
    outer = _listener.get()  # inside another task, this work is part of that task's progress
    display = nullcontext(outer) if outer else progress(label)
    with display as show, one_thread():
        if workers > 1:
            return _in_workers(partial(_task, function), items, show, workers)
        return _in_turn(function, items, show)


def _in_workers(
    task: Callable[[Item, Listener], Result], items: Sequence[Item], show: Listener, workers: int
) -> list[Result]:
    if _can_fork():
        try:
            return in_processes(task, items, show, workers, fork=True)
        except RuntimeError as error:
            # An autograd thread names itself only once it runs, so on a busy machine `_can_fork` may miss a new one.
            if _FORK_REFUSAL not in str(error):
                raise
    return in_processes(task, items, show, workers, fork=False)


def _in_turn(function: Callable[[Item], Result], items: Sequence[Item], show: Listener) -> list[Result]:
    def show_part(index: int, done: float) -> None:
        show((index + done) / len(items))

    return [_task(function, item, partial(show_part, index)) for index, item in enumerate(items)]


def _task(function: Callable[[Item], Result], item: Item, listener: Listener) -> Result:
    """Apply the function to one item, with `advance` reporting to the listener."""
    token = _listener.set(listener)
    try:
        result = function(item)
    finally:
        _listener.reset(token)
    listener(1.0)
    return result


def _can_fork() -> bool:
    """Tell whether forking is safe. It saves each worker its imports, but needs Linux and a GPU that isn't in use."""
    return sys.platform == "linux" and not torch.cuda.is_initialized() and not _has_autograd_threads()


def _has_autograd_threads() -> bool:
    """Tell whether PyTorch has started its autograd threads, for which it has no call of its own.

    At its first gradient, even on the CPU, it starts one for each GPU that it sees. From then on it refuses to take
    gradients in a forked child.
    """
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # the thread has ended
            if (thread / "comm").read_bytes().startswith(b"pt_autograd"):
                return True
    return False
