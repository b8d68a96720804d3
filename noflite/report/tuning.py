"""Settings, ranked by their scores on held-out training rows. No test score is read."""

import shlex
from collections.abc import Iterator

from noflite.harness.current import column, grouped
from noflite.harness.replications import ranked_split_ids
from noflite.harness.runs import Run
from noflite.metrics.validation import METRIC
from noflite.report.cells import APART, number
from noflite.report.formats import Bold, Table
from noflite.report.results import Results
from noflite.report.tables import file_name

MEANING = (
    "The propensity-weighted log-likelihood of a tenth of the training rows, averaged over the same replications for "
    f"every ranked setting. A setting with a failed fit isn't ranked. Nor is one marked {APART}, which lacks some of "
    "those replications or differs as its label says."
)


def rankings(results: Results) -> Iterator[Table]:
    """Rank the settings of each model on each data set. A table's last note gives the winner as overrides."""
    ordered = sorted(results.ordered_runs, key=lambda run: (run.data_label, run.latest.model))
    for runs in grouped(ordered, column):
        yield _ranking(results, runs)


def _ranking(results: Results, runs: list[Run]) -> Table:
    data = runs[0].data_label
    model = runs[0].latest.model
    split_ids = ranked_split_ids(runs)
    ranked = {run.label: run for run in runs if not (run.apart or run.failures) and split_ids <= run.split_ids}
    values = results.values(data, METRIC, split_ids).reindex(columns=list(ranked))
    means = values.mean().sort_values(ascending=False, kind="stable")
    rows = [[str(rank), label, number(means[label]), str(len(values))] for rank, label in enumerate(means.index, 1)]
    rows += [_unranked_row(results, run) for run in runs if run.label not in ranked]
    notes = [MEANING]
    if ranked:
        rows[0] = list(map(Bold, rows[0]))
        notes += _on_winner(ranked[means.index[0]], runs)
    header = ["rank", "settings", METRIC, "replications"]
    return Table(f"tuning_{file_name(data)}_{file_name(model)}", f"Tuning {model} on {data}", header, rows, notes)


def _unranked_row(results: Results, run: Run) -> list[str]:
    if run.failures:
        scored = len({replication for replication, _ in run.split_ids})
        return ["n/a", run.label, "n/a", f"{scored}, {len(run.failures)} failed"]
    own = results.values(run.data_label, METRIC)[run.label]
    return ["n/a", run.label, number(own.mean()) + APART, str(own.count())]


def _on_winner(best: Run, runs: list[Run]) -> Iterator[str]:
    subject = f"{best.latest.model} on {best.data_label}"
    if best.difference:
        yield f"{subject} was tuned with {best.difference} than its test scores have."
    if (newest := max(runs, key=lambda run: run.updated)).apart:
        yield f"The ranking of {subject} leaves out the newest run, {newest.label}, and so may be out of date."
    overrides = shlex.join([f"dataset={best.latest.dataset}", f"model={best.latest.model}", *best.latest.overrides])
    yield f"The best {subject}: {overrides}"
