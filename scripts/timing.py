"""Measuring time and memory."""

import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil
import torch
from torch import nn

_WARM_UP_STEPS = 100
_TIMED_STEPS = 2000
_SECONDS_BETWEEN_READINGS = 0.5


class Usage(NamedTuple):
    """What a command took.

    Attributes
    ----------
    seconds : float
        The time on the clock.
    gigabytes : float
        The peak memory of the command and its workers together.
    """

    seconds: float
    gigabytes: float


def yardstick() -> float:
    """Time 2,000 Adam steps of a small ordinary network. Dividing by these seconds cancels a machine's speed."""
    layers: list[nn.Module] = []
    for _ in range(6):
        layers += [nn.Linear(32, 32), nn.ELU()]
    network = nn.Sequential(*layers, nn.Linear(32, 1))
    adam = torch.optim.Adam(network.parameters(), foreach=False)
    x = torch.randn(128, 32)
    y = torch.randn(128, 1)

    def train(steps: int) -> None:
        for _ in range(steps):
            adam.zero_grad()
            (network(x) - y).square().mean().backward()
            adam.step()

    train(_WARM_UP_STEPS)
    start = time.perf_counter()
    train(_TIMED_STEPS)
    return time.perf_counter() - start


def measure_python(arguments: Sequence[object]) -> Usage:
    """Run Python with these arguments and measure it. If it fails, exit with a message."""
    words = [str(argument) for argument in arguments]
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL)
    parent = psutil.Process(process.pid)
    peak = 0
    ended = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not ended.wait(_SECONDS_BETWEEN_READINGS):
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, _bytes_in_use(parent))

    threading.Thread(target=watch, daemon=True).start()
    status = process.wait()
    seconds = time.perf_counter() - start
    ended.set()
    if status:
        sys.exit(f"python {' '.join(words)} failed.")
    return Usage(seconds, peak / 1e9)


def _bytes_in_use(parent: psutil.Process) -> int:
    """Sum the memory of a process and its descendants. Where the system can tell, shared pages count once."""
    sizes = [process.memory_full_info() for process in (parent, *parent.children(recursive=True))]
    return sum(getattr(size, "pss", size.rss) for size in sizes)
