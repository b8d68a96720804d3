"""Measuring time and memory."""

import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil
import torch
from torch import nn


def yardstick() -> float:
    """The unit that cancels a machine's speed: 2,000 Adam steps of a small ordinary network, on one core."""
    net = nn.Sequential(*(part for _ in range(6) for part in (nn.Linear(32, 32), nn.ELU())), nn.Linear(32, 1))
    adam, x, y = torch.optim.Adam(net.parameters(), foreach=False), torch.randn(128, 32), torch.randn(128, 1)
    times = []
    for _ in range(100 + 2000):
        adam.zero_grad()
        (net(x) - y).square().mean().backward()
        adam.step()
        times.append(time.perf_counter())
    return times[-1] - times[99]


def command(arguments: Sequence[object]) -> tuple[float, float]:
    """The seconds that Python takes on these arguments, and the peak GB of it and its workers together."""
    start, peak, ended = time.perf_counter(), 0, threading.Event()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    parent = psutil.Process(process.pid)

    def watch() -> None:
        nonlocal peak
        while not ended.wait(0.5):
            with suppress(psutil.NoSuchProcess):  # where the system can tell, shared pages count once
                sizes = [part.memory_full_info() for part in (parent, *parent.children(recursive=True))]
                peak = max(peak, sum(getattr(size, "pss", size.rss) for size in sizes))

    threading.Thread(target=watch, daemon=True).start()
    status, seconds = process.wait(), time.perf_counter() - start
    ended.set()
    if status:
        sys.exit(f"python {' '.join(map(str, arguments))} failed.")
    return seconds, peak / 1e9
