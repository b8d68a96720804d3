"""Time whole `noflite run` commands against their targets, and beside other implementations.

    python scripts/bench.py [ihdp edu news cmgp cevae ganite]

A peer is timed on the first few replications, fit only and on one core, and credited with perfect use of every core.
noflite's time is the whole command with warm caches: start-up, fitting, scoring and storing.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import peers
import torch
from threadpoolctl import threadpool_limits
from timing import command, yardstick

from noflite.errors import DataUnavailable
from noflite.harness.app import compose
from noflite.observed import Observed
from noflite.parallel import cores

_PEER_REPLICATIONS = 2


@dataclass(frozen=True)
class Case:
    model: str
    dataset: str
    replications: int
    target: float | None = None
    """In yardsticks, on two cores."""
    peer: Callable[[Observed], None] | None = None


CASES = {
    "ihdp": Case("noflite", "ihdp", 100, 11, peers.plain_pytorch_loop),
    "edu": Case("noflite", "edu", 10, 15),
    "news": Case("noflite", "news", 10, 40),
    "cmgp": Case("cmgp", "ihdp", 100, 55, peers.cmgp_package),
    "cevae": Case("cevae", "ihdp", 100, peer=peers.pyro_cevae),
    "ganite": Case("ganite", "ihdp", 100, peer=peers.ganite_package),
}


def run(overrides: list[str]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        return command(["-m", "noflite", "run", *overrides, f"out='{folder}'"])


def measure(case: Case) -> str:
    name = case.dataset
    try:
        compose([f"dataset={name}"]).dataset.fetch(list(range(case.replications)))
    except DataUnavailable:
        name += "_sim"
    overrides = [f"dataset={name}", f"model={case.model}", "device=cpu"]
    run([*overrides, "replications=1"])  # warms the caches
    unit = float(np.median([yardstick() for _ in range(3)]))
    seconds, memory = run([*overrides, f"replications={case.replications}"])
    line = f"{case.model} on {name}, {case.replications} replications: {seconds:.1f} s"
    line += f" = {seconds / unit:.1f} yardsticks of {unit:.2f} s"
    line += (f" (target {case.target})" if case.target else "") + f", {memory:.2f} GB over all processes"
    if case.peer:
        dataset, times = compose(overrides).dataset, []
        for replication in range(_PEER_REPLICATIONS):
            table, start = dataset.load(replication).train, time.perf_counter()
            with threadpool_limits(1):
                case.peer(table)
            times.append(time.perf_counter() - start)
        ratio = min(times) * case.replications / cores() / seconds
        line += f"\n  {case.peer.__name__}: {min(times):.1f} s a replication; noflite is {ratio:.1f} times as fast"
    return line


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(CASES):
        sys.exit(f"There is no benchmark named {unknown.pop()}. They are {', '.join(CASES)}.")
    torch.set_num_threads(1)
    print(f"{cores()} cores", flush=True)
    for chosen in sys.argv[1:] or CASES:
        print(measure(CASES[chosen]), flush=True)
