"""Time whole `noflite run` commands against their targets, and beside other implementations (peers).

    python scripts/bench.py [ihdp edu news cmgp cevae ganite auto grid]

A peer is timed on the first few replications, on its fit alone and on one core, and is credited with perfect use of
every core. noflite's time is the whole command with warm caches: start-up, fitting, scoring and storing. Both are
scored on the peer's replications.
"""

import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import peers
import torch
from peers import Peer
from threadpoolctl import threadpool_limits
from timing import Usage, measure_python, yardstick

from noflite.benchmark import Truth
from noflite.errors import DataUnavailable
from noflite.harness.composing import compose
from noflite.report.results import Results
from noflite.training.parallel import cores

_PEER_REPLICATIONS = 2
_GRID = "grid={lr:[3e-4,5e-4,1e-3,3e-3],l1:[0,1e-4,1e-3,1e-2],noise_y:[0,0.1,0.25,0.5]}"


@dataclass(frozen=True)
class Case:
    """One `noflite run` command to time.

    Attributes
    ----------
    model, dataset : str
        Their names in conf/.
    replications : int
    target : float or None
        The time to beat, in yardsticks, on two cores.
    peers : tuple of callable
        The other implementations to time beside it.
    """

    model: str
    dataset: str
    replications: int
    target: float | None = None
    peers: tuple[Peer, ...] = ()


CASES = {
    "ihdp": Case("noflite", "ihdp", 100, target=11, peers=(peers.plain_pytorch_loop,)),
    "edu": Case("noflite", "edu", 10, target=15),
    "news": Case("noflite", "news", 10, target=40),
    "cmgp": Case("cmgp", "ihdp", 100, target=55, peers=(peers.cmgp_package,)),
    "cevae": Case("cevae", "ihdp", 20, peers=(peers.pyro_cevae,)),
    "ganite": Case("ganite", "ihdp", 20, peers=(peers.ganite_package,)),
    "auto": Case("noflite_auto", "acic2016_10", 4, peers=(peers.econml_causal_forest, peers.stochtree_bart)),
}


def run(overrides: list[str]) -> tuple[Usage, Results]:
    """Measure `noflite run` with these overrides, on the CPU and in an empty folder, and read its scores."""
    with tempfile.TemporaryDirectory() as folder:
        usage = measure_python(["-m", "noflite", "run", *overrides, "device=cpu", f"out='{folder}'"])
        return usage, Results.read(Path(folder))


def available_dataset(name: str, replications: int) -> str:
    """Give this data set's name if that many of its replications can be fetched, and else a simulation's."""
    try:
        compose([f"dataset={name}"]).dataset.fetch(list(range(replications)))
    except DataUnavailable:
        return "varied_sim" if name.startswith("acic") else f"{name}_sim"
    return name


def time_case(case: Case) -> str:
    """Time a case and its peers, and describe each in a line."""
    dataset = available_dataset(case.dataset, case.replications)
    overrides = [f"dataset={dataset}", f"model={case.model}"]
    run([*overrides, "replications=1"])  # warms the caches
    unit = float(np.median([yardstick() for _ in range(3)]))
    usage, results = run([*overrides, f"replications={case.replications}"])
    target = f" (target {case.target})" if case.target else ""
    lines = [
        f"{case.model} on {dataset}, {case.replications} replications: {usage.seconds:.1f} s"
        f" = {usage.seconds / unit:.1f} yardsticks of {unit:.2f} s{target}, {usage.gigabytes:.2f} GB over all processes"
    ]

    our_error = results.values(dataset, "sqrt_pehe")[case.model][:_PEER_REPLICATIONS].mean()
    for peer in case.peers:
        trials = [time_peer(peer, dataset, replication) for replication in range(_PEER_REPLICATIONS)]
        times, errors = zip(*trials, strict=True)
        speed_up = min(times) * case.replications / cores() / usage.seconds
        lines.append(
            f"  {peer.__name__}: {min(times):.1f} s a replication; noflite is {speed_up:.1f} times as fast."
            f" Root PEHE {np.mean(errors):.2f} against noflite's {our_error:.2f}"
        )
    return "\n".join(lines)


def time_peer(peer: Peer, dataset: str, replication: int) -> tuple[float, float]:
    """Give the seconds that a peer takes to fit one replication of a data set, and its root PEHE."""
    data = compose([f"dataset={dataset}"]).dataset.load(replication)
    assert isinstance(data.truth, Truth)
    start = time.perf_counter()
    with threadpool_limits(1):
        predict_cate = peer(data.train)
    seconds = time.perf_counter() - start
    with torch.no_grad():
        errors = np.asarray(predict_cate(data.test_x)).ravel() - data.truth.law.mean()
    return seconds, float(np.sqrt(np.mean(errors**2)))


def time_grid() -> str:
    """Time a grid of 64 settings against a single setting, and describe that in a line."""
    job = [f"dataset={available_dataset('ihdp', 1)}", "replications=1", "stage=tune"]
    run(job)  # warms the caches
    one = run(job)[0].seconds
    many = run([*job, _GRID])[0].seconds
    return f"a grid of 64 points: {many:.1f} s, {many / one:.1f} times one point's {one:.1f} s (target 5 times)"


def main(chosen: list[str]) -> None:
    """Run the benchmarks with these names, or all of them if none is named."""
    names = [*CASES, "grid"]
    if unknown := set(chosen) - set(names):
        sys.exit(f"There is no benchmark named {unknown.pop()}. They are {', '.join(names)}.")
    torch.set_num_threads(1)
    print(f"{cores()} cores", flush=True)
    for name in chosen or names:
        print(time_grid() if name == "grid" else time_case(CASES[name]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
