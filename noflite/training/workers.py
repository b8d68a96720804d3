"""Worker processes: forked afresh for each list of tasks, or else started once and reused."""

import importlib
import multiprocessing
import os
import pickle
import sys
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import numpy as np
from joblib.externals import loky
from joblib.externals.loky.backend.reduction import dump

from noflite.errors import NofliteError
from noflite.training.lifetime import Lifetime

Listener = Callable[[float], None]
"""A function that is told the share of the work that is done."""
Task = Callable[[Any, Listener], Any]
"""A function that gives the result for one item, and reports its progress to the listener."""
Slot = Callable[[int, Any], Future[Any]]
"""A function that starts the task on an item, given its index. A slot takes one item at a time."""

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_SECONDS_BETWEEN_REFRESHES = 0.2
_inherited_task: Task
_idle: defaultdict[int, list["_Worker"]] = defaultdict(list)
"""The idle workers, by the id of the process that started them, since a forked child can't use its parent's."""


def in_processes(task: Task, items: Sequence[Any], show: Listener, workers: int, *, fork: bool) -> list[Any]:
    """Run a task on each item in other processes. An error or an interrupt stops them all at once.

    Parameters
    ----------
    task : callable
        Takes an item and a listener. It may hold a whole data set, so each worker gets it only once.
    items : sequence
        These and the results must pickle.
    show : callable
        Is told the mean of the shares that the tasks report.
    workers : int
        How many processes to use.
    fork : bool
        Whether to fork them. If not, the task must pickle too.

    Returns
    -------
    list
        The results, in the order of the items.
    """
    with tempfile.TemporaryDirectory() as folder:
        progress_file = Path(folder) / "progress"  # one number an item, shared through the file
        np.zeros(len(items)).tofile(progress_file)
        try:
            with (_forked if fork else _reused)(task, progress_file, workers) as slots:
                return _dispatch(slots, items, lambda: show(float(np.fromfile(progress_file).mean())))
        except BrokenExecutor as error:
            raise NofliteError("A worker process was killed, most likely for lack of memory.") from error


def _dispatch(free: list[Slot], items: Sequence[Any], refresh: Callable[[], None]) -> list[Any]:
    """Hand each item to a free slot, and gather the results in the order of the items."""
    results: list[Any] = [None] * len(items)
    waiting = deque(enumerate(items))
    running: dict[Future[Any], tuple[int, Slot]] = {}
    while waiting or running:
        while waiting and free:
            index, item = waiting.popleft()
            slot = free.pop()
            running[slot(index, item)] = index, slot
        for future in wait(running, timeout=_SECONDS_BETWEEN_REFRESHES, return_when=FIRST_COMPLETED).done:
            index, slot = running.pop(future)
            results[index] = future.result()
            free.append(slot)
        refresh()
    return results


def _run(task: Task, progress_file: Path, index: int, item: Any) -> Any:
    """Run the task on one item, in a worker."""
    shares = np.memmap(progress_file, np.float64, "r+")

    def report(done: float) -> None:
        shares[index] = done

    return task(item, report)


@contextmanager
def _forked(task: Task, progress_file: Path, count: int) -> Iterator[list[Slot]]:
    """Fork workers, which inherit the task, and end them afterwards."""
    stop_file = progress_file.with_name("stop")
    lifetime = Lifetime(stop_file)
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _inherit, (task, lifetime)) as pool:
        try:
            with lifetime.starting():
                pool.submit(os.getpid)  # the first call forks every worker

            def slot(index: int, item: Any) -> Future[Any]:
                return pool.submit(_run_inherited, progress_file, index, item)

            yield [slot] * (2 * count)  # each worker's next item waits in the queue
        except BaseException:
            stop_file.touch()
            raise


def _inherit(task: Task, lifetime: Lifetime) -> None:
    global _inherited_task
    _inherited_task = task
    lifetime.begin()


def _run_inherited(progress_file: Path, index: int, item: Any) -> Any:
    return _run(_inherited_task, progress_file, index, item)


@contextmanager
def _reused(task: Task, progress_file: Path, count: int) -> Iterator[list[Slot]]:
    """Take idle workers or start new ones, and pass them the task in a file. Keep them unless anything fails."""
    idle = _idle[os.getpid()]
    workers: list[_Worker] = []
    try:
        with suppress(IndexError):  # none is left, perhaps because another thread took it
            while len(workers) < count:
                worker = idle.pop()
                if worker.catch_up():
                    workers.append(worker)
                else:
                    worker.stop()
        while len(workers) < count:
            workers.append(_Worker())
        task_file = progress_file.with_name("task")
        with task_file.open("wb") as file:
            dump(task, file)
        yield [partial(worker.executor.submit, _run_stored, task_file, progress_file) for worker in workers]
        for worker in workers:
            worker.release()
    except BaseException:
        for worker in workers:
            worker.stop()
        raise
    idle.extend(workers)


class _Worker:
    """One reusable process. A pool of loky's has a fixed size, while each call here needs its own number of them."""

    def __init__(self) -> None:
        lifetime = Lifetime()
        self.modules = _module_specs()
        with lifetime.starting():  # the resource trackers must outlive a signal to the whole job too
            self.executor = loky.ProcessPoolExecutor(1, initializer=_begin, initargs=(lifetime,), env=_ONE_THREAD)
            if sys.platform != "win32":
                resource_tracker.ensure_running()
        with lifetime.starting():  # anew, because starting a tracker unblocks SIGINT
            self._send_surroundings()

    def catch_up(self) -> bool:
        """Give it the caller's import path, folder and environment.

        This gives False if it has died, or may hold an old version of a module.
        """
        modules = _module_specs()
        if any(modules.get(name, spec) is not spec for name, spec in self.modules.items()):
            return False
        try:
            self._send_surroundings().result()
        except BrokenExecutor:
            return False
        self.modules |= modules
        return True

    def release(self) -> None:
        """Have it free the task's memory."""
        self.executor.submit(_forget_task)

    def stop(self) -> None:
        """End the process, whatever it is doing."""
        self.executor.shutdown(kill_workers=True)

    def _send_surroundings(self) -> Future[None]:
        return self.executor.submit(_adopt, list(sys.path), Path.cwd(), os.environ | _ONE_THREAD)


def _begin(lifetime: Lifetime) -> None:
    lifetime.begin()
    # loky replaces a worker that grows by 300 MB, as importing PyTorch or loading a table makes it do.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def _module_specs() -> dict[str, object]:
    """Give each imported module's spec. A module gets a new one when it is reloaded or imported again."""
    specs = {name: getattr(module, "__spec__", None) for name, module in sys.modules.copy().items()}
    return {name: spec for name, spec in specs.items() if spec is not None}


def _adopt(path: list[str], folder: Path, environment: dict[str, str]) -> None:
    sys.path[:] = path
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    importlib.invalidate_caches()


@lru_cache(maxsize=1)
def _stored_task(task_file: Path) -> Task:
    with task_file.open("rb") as file:
        return pickle.load(file)


def _run_stored(task_file: Path, progress_file: Path, index: int, item: Any) -> Any:
    return _run(_stored_task(task_file), progress_file, index, item)


def _forget_task() -> None:
    _stored_task.cache_clear()
