"""Independent tasks spread over the cores: one process a core, one thread a process.

The networks are too small for threads to help, and one thread keeps results the same on any number of cores.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, ProcessPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from joblib import cpu_count
from joblib.externals import loky
from threadpoolctl import ThreadpoolController

from noflite.errors import InputError, NofliteError
from noflite.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")
Listener = Callable[[float], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_worker: dict[str, Any] = {}


def cores(n_jobs: int | None = None) -> int:
    """Count the processes that new tasks may use.

    Parameters
    ----------
    n_jobs : int or None
        The most to use. None and -1 mean every core that this process may use, -2 all but one, and so on.

    Returns
    -------
    int
        Always 1 inside a task or in another program's worker, where the cores are already taken.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or isinstance(n_jobs, bool) or n_jobs == 0):
        raise InputError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}.")
    if _listener.get() or multiprocessing.parent_process():
        return 1
    n_jobs = -1 if n_jobs is None else int(n_jobs)
    return n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1)


def advance(done: float) -> None:
    """Tell the display what share of the current task is done."""
    if listener := _listener.get():
        listener(done)


def spread(function: Callable[[Item], Result], items: Sequence[Item], label: str, *, workers: int) -> list[Result]:
    """`function` of each item, in order. Both must pickle. Inside a task, this is a loop."""
    if outer := _listener.get():
        return _in_turn(function, items, outer)
    with progress(label) as show, _one_thread():
        if min(workers, len(items)) > 1:
            return _in_processes(function, items, show, min(workers, len(items)))
        return _in_turn(function, items, show)


def _in_turn(function: Callable[[Item], Result], items: Sequence[Item], show: Listener) -> list[Result]:
    def show_part(index: int, done: float) -> None:
        show((index + done) / len(items))

    return [_task(function, item, partial(show_part, index)) for index, item in enumerate(items)]


def _task(function: Callable[[Item], Result], item: Item, listener: Listener) -> Result:
    token = _listener.set(listener)
    try:
        result = function(item)
    finally:
        _listener.reset(token)
    listener(1.0)
    return result


def _in_processes(
    function: Callable[[Item], Result], items: Sequence[Item], show: Listener, workers: int
) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        board = Path(folder) / "progress"  # one number a task, shared through the file
        np.zeros(len(items)).tofile(board)
        with _pool(workers, function, board) as pool:
            try:
                futures = [pool.submit(_remote_task, item, index) for index, item in enumerate(items)]
                waiting = set(futures)
                while waiting:
                    finished, waiting = wait(waiting, timeout=0.2, return_when=FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    show(float(np.fromfile(board).mean()))
            except BaseException as error:
                board.with_suffix(".stop").touch()
                if isinstance(error, BrokenExecutor):
                    raise NofliteError("A worker process was killed, most likely for lack of memory.") from error
                raise
    return [future.result() for future in futures]


def _can_fork() -> bool:
    """Forking saves each worker two seconds of imports, but is unsafe off Linux or once CUDA is loaded."""
    return sys.platform == "linux" and not torch.cuda.is_available()


def _pool(workers: int, function: Callable[[Item], Result], board: Path) -> ProcessPoolExecutor:
    if _can_fork():
        return ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (function, board))
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    return loky.ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(function, board), env=one_thread)


def _start_worker(function: Callable[[Item], Result], board: Path) -> None:
    """Keep the function, which may hold a whole data set, and end when the parent gives up or is killed."""
    _worker.update(function=function, board=np.memmap(board, np.float64, "r+"))
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent and not board.with_suffix(".stop").exists():
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _remote_task(item: object, index: int) -> Any:
    return _task(_worker["function"], item, partial(_worker["board"].__setitem__, index))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def _one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _thread_pools().limit(limits=1):
            yield
    finally:
        torch.set_num_threads(before)
