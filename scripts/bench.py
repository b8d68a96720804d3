"""Time whole `noflite run` commands against their targets, and beside other implementations.

    python scripts/bench.py [ihdp edu news cmgp cevae ganite auto grid]

A peer is timed on the first few replications, fit only and on one core, and credited with perfect use of every core.
noflite's time is the whole command with warm caches: start-up, fitting, scoring and storing. Both are
scored on the peer's replications.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import peers
import torch
from threadpoolctl import threadpool_limits
from timing import command, yardstick

from noflite.benchmark import Truth
from noflite.data.observed import Observed
from noflite.errors import DataUnavailable
from noflite.harness.composing import compose
from noflite.report.results import Results
from noflite.training.parallel import cores

_PEER_REPLICATIONS = 2


@dataclass(frozen=True)
class Case:
    model: str
    dataset: str
    replications: int
    target: float | None = None
    """In yardsticks, on two cores."""
    peers: tuple[Callable[[Observed], Any], ...] = ()


CASES = {
    "ihdp": Case("noflite", "ihdp", 100, 11, (peers.plain_pytorch_loop,)),
    "edu": Case("noflite", "edu", 10, 15),
    "news": Case("noflite", "news", 10, 40),
    "cmgp": Case("cmgp", "ihdp", 100, 55, (peers.cmgp_package,)),
    "cevae": Case("cevae", "ihdp", 20, peers=(peers.pyro_cevae,)),
    "ganite": Case("ganite", "ihdp", 20, peers=(peers.ganite_package,)),
    "auto": Case("noflite_auto", "acic2016_10", 4, peers=(peers.econml_causal_forest, peers.stochtree_bart)),
}
_GRID = "grid={lr:[3e-4,5e-4,1e-3,3e-3],l1:[0,1e-4,1e-3,1e-2],noise_y:[0,0.1,0.25,0.5]}"


def run(overrides: list[str]) -> tuple[float, float, Results]:
    with tempfile.TemporaryDirectory() as folder:
        return *command(["-m", "noflite", "run", *overrides, "device=cpu", f"out='{folder}'"]), Results.read(
            Path(folder)
        )


def at_hand(name: str, replications: int) -> str:
    """The data set, or else a simulation."""
    try:
        compose([f"dataset={name}"]).dataset.fetch(list(range(replications)))
    except DataUnavailable:
        return "varied_sim" if name.startswith("acic") else f"{name}_sim"
    return name


def measure(case: Case) -> str:
    name = at_hand(case.dataset, case.replications)
    overrides = [f"dataset={name}", f"model={case.model}"]
    run([*overrides, "replications=1"])  # warms the caches
    unit = float(np.median([yardstick() for _ in range(3)]))
    seconds, memory, results = run([*overrides, f"replications={case.replications}"])
    line = f"{case.model} on {name}, {case.replications} replications: {seconds:.1f} s"
    line += f" = {seconds / unit:.1f} yardsticks of {unit:.2f} s"
    line += (f" (target {case.target})" if case.target else "") + f", {memory:.2f} GB over all processes"
    ours = results.values(name, "sqrt_pehe")[case.model][:_PEER_REPLICATIONS].mean()
    for peer in case.peers:
        times, errors = zip(*(against(peer, name, number) for number in range(_PEER_REPLICATIONS)), strict=True)
        ratio = min(times) * case.replications / cores() / seconds
        line += f"\n  {peer.__name__}: {min(times):.1f} s a replication; noflite is {ratio:.1f} times as fast."
        line += f" Root PEHE {np.mean(errors):.2f} against noflite's {ours:.2f}"
    return line


def against(peer: Callable[[Observed], Any], dataset: str, replication: int) -> tuple[float, float]:
    """The seconds that the peer takes to fit, and its root PEHE."""
    data, start = compose([f"dataset={dataset}"]).dataset.load(replication), time.perf_counter()
    assert isinstance(data.truth, Truth)
    with threadpool_limits(1):
        effects = peer(data.train)
    seconds = time.perf_counter() - start
    with torch.no_grad():
        return seconds, float(np.sqrt(np.mean((np.asarray(effects(data.test_x)).ravel() - data.truth.law.mean()) ** 2)))


def grid() -> str:
    job = [f"dataset={at_hand('ihdp', 1)}", "replications=1", "stage=tune"]
    _, one, many = (run(overrides)[0] for overrides in (job, job, [*job, _GRID]))
    return f"a grid of 64 points: {many:.1f} s, {many / one:.1f} times one point's {one:.1f} s (target 5 times)"


if __name__ == "__main__":
    names = [*CASES, "grid"]
    if unknown := set(sys.argv[1:]) - set(names):
        sys.exit(f"There is no benchmark named {unknown.pop()}. They are {', '.join(names)}.")
    torch.set_num_threads(1)
    print(f"{cores()} cores", flush=True)
    for chosen in sys.argv[1:] or names:
        print(grid() if chosen == "grid" else measure(CASES[chosen]), flush=True)
