"""Run a whole plan of jobs into one folder and report on it. The same command resumes."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Console

from noflite.errors import DataUnavailable, NofliteError, WriteFailed
from noflite.harness.app import describe
from noflite.harness.composing import compose
from noflite.harness.overrides import in_quotes
from noflite.harness.runner import run
from noflite.models.auto.estimator import ingredients
from noflite.report import write_report
from noflite.report.formats import Table, for_terminal
from noflite.report.results import POPULATION_MODELS, Results

BASELINES = ("oracle", "constant", "bart", "cmgp", "ganite", "cevae", "ccn")


@dataclass(frozen=True)
class Part:
    """The jobs on one data set. Each string is a piece of a command line, with spaces between its overrides.

    Attributes
    ----------
    data : str
        Chooses the data set.
    jobs : list of str
        Each chooses a model.
    stand_in : str or None
        Takes the place of `data` where that data set can't be had.
    """

    data: str
    jobs: list[str]
    stand_in: str | None = None


def quick() -> Iterator[Part]:
    """Plan a first look: NOFLITE between the constant and the oracle."""
    jobs = ["model=oracle", "model=constant", "model=noflite"]
    yield Part("dataset=ihdp", jobs, "dataset=ihdp_sim")
    yield Part("dataset=acic2016_10", jobs)


def paper() -> Iterator[Part]:
    """Plan the experiments of both papers."""
    baselines = [f"model={name}" for name in BASELINES]
    jobs = [*baselines, "model=infs", "model=noflite metrics=truncation", "model=noflite_auto"]
    yield Part("dataset=ihdp", jobs, "dataset=ihdp_sim")
    flows = ["model.flow_layers=0", "experiment=edu_validated", "experiment=edu_validated model.flow_layers=0"]
    yield Part("dataset=edu", jobs + flows, "dataset=edu_sim")
    yield Part("dataset=news", jobs, "dataset=news_sim replications=5")
    yield Part("dataset=acic2016_10", [*baselines, "model=infs", "model=noflite", "model=noflite_auto"])
    yield from populations()


def populations() -> Iterator[Part]:
    """Plan the experiments of the INFs paper."""
    jobs = [f"model={name} metrics=population" for name in (*POPULATION_MODELS, "infs_default")]
    yield Part("dataset=acic2016 dataset.splits=5", jobs)
    yield Part("dataset=acic2018", jobs)
    yield Part("dataset=ihdp", jobs)
    for b in np.arange(1.5, 5.5, 0.5):
        yield Part(f"dataset=polynomial dataset.b={b}", [*jobs, "model=oracle metrics=population"])
    yield Part("dataset=tobacco", jobs)
    yield Part("dataset=hcmnist", jobs)


def unseen_acic() -> Iterator[Part]:
    """Plan ACIC 2016's settings 31 to 77, none of which AutoNoflite was developed on."""
    yield Part(f"dataset=acic2016 {_replications(range(30, 77))}", ["model=oracle", "model=bart", "model=noflite_auto"])


def weak_effects() -> Iterator[Part]:
    """Plan AutoNoflite beside the forests, where effects are weak, noise is loud or overlap is poor."""
    jobs = [f"model={name}" for name in ("constant", "bcf", "causal_forest", "noflite_auto")]
    for name in ("planted", "acic2017", "realcause_psid"):
        yield Part(f"dataset={name}", jobs)


def ablations() -> Iterator[Part]:
    """Plan AutoNoflite without each ingredient, on development data alone, since the scores decide what stays."""
    jobs = [f"model=noflite_auto model.without=[{name}]" for name in ("", *ingredients())]
    yield Part("dataset=varied_sim replications=12", jobs)
    yield Part("dataset=varied_sim dataset.rows=8000 replications=[4,11,16,23]", jobs)  # the dense surfaces
    yield Part("dataset=ihdp replications=6", jobs)
    yield Part("dataset=edu_sim replications=2", jobs)
    yield Part(f"dataset=acic2016 {_replications(range(10, 30, 5))}", jobs)


def _replications(numbers: range) -> str:
    return f"replications=[{','.join(map(str, numbers))}]"


PLANS: dict[str, Callable[[], Iterator[Part]]] = {
    plan.__name__: plan for plan in (quick, paper, populations, unseen_acic, weak_effects, ablations)
}


def run_part(part: Part, folder: Path) -> int:
    """Run the jobs of one part into a folder, and count the fits that failed."""
    failures = 0
    for overrides in part.jobs:
        try:
            job = compose([*part.data.split(), *overrides.split(), f"out={in_quotes(str(folder))}"])
            start = time.perf_counter()
            result = run(job)
        except DataUnavailable as error:
            print(f"{error}\nSo {part.data} is marked as not run.", flush=True)
            return failures + (run_part(Part(part.stand_in, part.jobs), folder) if part.stand_in else 0)
        except WriteFailed:  # every later job would fail alike
            raise
        except NofliteError as error:
            print(f"{part.data} {overrides} failed. {error}", flush=True)
            failures += 1
        else:
            print(f"[{time.perf_counter() - start:4.0f} s]", describe(job, result), flush=True)
            failures += len(result.failures)
    return failures


def comparison(ours: Results, committed: Results) -> Table:
    """Tabulate the main scores of two folders side by side, with a verdict on each pair."""
    rows = []
    for data in dict.fromkeys(committed.data_labels + ours.data_labels):
        for metric in ("ll_kde", "sqrt_pehe", "log_prob_out_0", "log_prob_out_1"):
            new = ours.values(data, metric)
            old = committed.values(data, metric)
            for method in dict.fromkeys([*old, *new]):
                in_both = method in new and method in old
                verdict = _verdict(new[method].dropna(), old[method].dropna()) if in_both else "in one only"
                means = (f"{side[method].mean():.3f}" if method in side else "not run" for side in (new, old))
                rows.append([data, method, metric, *means, verdict])
    header = ["data set", "method", "metric", "this run", "committed", "verdict"]
    return Table("comparison", f"Against {committed.folder}", header, rows)


def _verdict(new: pd.Series, old: pd.Series) -> str:
    """Allow for another processor's rounding, which training amplifies into a change as large as another seed's."""
    if not new.index.equals(old.index):
        return "other replications"
    if np.allclose(new, old, rtol=1e-4, atol=1e-4):
        return "same"
    if abs(new.mean() - old.mean()) <= 2 * np.hypot(new.sem(), old.sem()):
        return "within error"
    return "DIFFERS"


def main(arguments: list[str]) -> int:
    """Run the plan that a command line names, and give the exit status: 1 if any fit failed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", choices=PLANS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--compare", type=Path, metavar="FOLDER", help="results to compare the scores with")
    options = parser.parse_args(arguments)
    failures = sum(run_part(part, options.folder) for part in PLANS[options.plan]())
    write_report(options.folder)
    if options.compare:
        Console().print(for_terminal(comparison(Results.read(options.folder), Results.read(options.compare))))
    if failures:
        print(f"{failures} fits failed. The same command tries them again.", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (NofliteError, OSError) as error:
        sys.exit(f"noflite: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. Finished work is kept, and the same command resumes.")
