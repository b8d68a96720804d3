"""When a worker process ends: its parent decides that, and no signal handler runs in the worker."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

_SECONDS_BETWEEN_CHECKS = 0.2


class Lifetime:
    """A tie between workers and the process that makes this object.

    Parameters
    ----------
    stop_file : Path, optional
        The workers also end as soon as this file exists.
    """

    def __init__(self, stop_file: Path | None = None) -> None:
        self.stop_file = stop_file
        self.parent = os.getpid()
        self.handled = {number for number in signal.valid_signals() if callable(signal.getsignal(number))}

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Hold back the parent's handled signals while it starts a worker, so that none arrives before `begin`."""
        if sys.platform == "win32":
            yield
            return
        before = signal.pthread_sigmask(signal.SIG_BLOCK, self.handled)
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def begin(self) -> None:
        """Make this worker ignore the signals that its parent handles, and end when the parent does.

        A terminal or a scheduler signals every process of a job. If the workers died of that, the parent would report
        a failure before it could act on the signal itself.
        """
        for number in self.handled:
            signal.signal(number, signal.SIG_IGN)
        if sys.platform != "win32":
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignoring it would lose a compiler's exit status
            signal.pthread_sigmask(signal.SIG_UNBLOCK, self.handled)
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        # An orphan gets a new parent id, except on Windows.
        while os.getppid() == self.parent and psutil.pid_exists(self.parent):
            if self.stop_file and self.stop_file.exists():
                break
            time.sleep(_SECONDS_BETWEEN_CHECKS)
        os._exit(1)
