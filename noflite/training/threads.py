"""Keeping PyTorch, OpenMP and BLAS to one thread.

The networks are too small for threads to help, and one thread keeps results the same on any number of cores.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

import torch
from threadpoolctl import ThreadpoolController

_limited: ContextVar[bool] = ContextVar("limited", default=False)


@contextmanager
def one_thread() -> Iterator[None]:
    """Run numerical libraries on the calling thread alone, and restore their thread counts afterwards."""
    if _limited.get():
        yield
        return
    before = torch.get_num_threads()
    token = _limited.set(True)
    try:
        with _thread_pools(len(sys.modules)).limit(limits=1):
            torch.set_num_threads(1)
            yield
    finally:
        torch.set_num_threads(before)
        _limited.reset(token)


@lru_cache(maxsize=1)
def _thread_pools(imported_modules: int) -> ThreadpoolController:
    """Find the loaded libraries. The search is slow, so it is repeated only after an import."""
    return ThreadpoolController()


def _limit_forked_child() -> None:
    """Keep a forked child to one thread.

    GNU OpenMP's threads don't survive a fork, and a child that hands them work waits for them for ever.

    This covers what `one_thread` can't: models that use threads, and distributions, which are evaluated on demand.
    """
    torch.set_num_threads(1)
    _thread_pools(len(sys.modules)).select(user_api="openmp").limit(limits=1)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_limit_forked_child)
