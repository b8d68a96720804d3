"""Settings, ranked by their scores on held-out training rows. No test score is read."""

import shlex
from collections.abc import Iterator
from itertools import groupby

from noflite.harness.current import contested_places
from noflite.harness.runs import Run
from noflite.metrics.validation import METRIC
from noflite.report.formats import Bold, Table
from noflite.report.results import Results
from noflite.report.tables import APART, file_name, number

_MEANING = (
    "The propensity-weighted log-likelihood of a tenth of the training rows, averaged over the same replications for "
    f"every ranked setting. A setting with a failed fit isn't ranked. Nor is one marked {APART}, which lacks some of "
    "those replications or differs as its label says."
)


def rankings(results: Results) -> Iterator[Table]:
    """Rank the settings of each model on each data set. A table's last note gives the winner as overrides."""

    def pair(run: Run) -> tuple[str, str]:
        return run.data_label, run.latest.model

    scored = sorted((run for run in results.runs if run.fits), key=lambda run: (pair(run), run.latest.variant))
    for (data, model), runs in groupby(scored, pair):
        yield _ranking(results, data, model, {run.label: run for run in runs})


def _ranking(results: Results, data: str, model: str, runs: dict[str, Run]) -> Table:
    sound = {method: run for method, run in runs.items() if run.places and not results.failures[data, method]}
    entrants = {method: run.places for method, run in sound.items() if not run.apart}
    contested = contested_places(list(entrants.values()))
    ranked = [method for method, places in entrants.items() if contested <= places]
    values = results.values(data, METRIC, contested).reindex(columns=ranked)
    means = values.mean().sort_values(ascending=False, kind="stable")
    rows = [[str(rank), method, number(means[method]), str(len(values))] for rank, method in enumerate(means.index, 1)]
    everything = results.values(data, METRIC)
    for method in runs:
        if method in means:
            continue
        if method in sound and method in everything:
            rows.append(["n/a", method, number(everything[method].mean()) + APART, str(everything[method].count())])
        else:
            rows.append(["n/a", method, "n/a", "0"])
    notes = [_MEANING]
    if ranked:
        rows[0] = list(map(Bold, rows[0]))
        best = runs[means.index[0]]
        if best.difference:
            notes.append(f"{model} on {data} was tuned with {best.difference} than its test scores have.")
        overrides = shlex.join([f"dataset={best.latest.dataset}", f"model={model}", *best.overrides])
        notes.append(f"The best {model} on {data}: {overrides}")
    header = ["rank", "settings", METRIC, "replications"]
    return Table(f"tuning_{file_name(data)}_{file_name(model)}", f"Tuning {model} on {data}", header, rows, notes)
