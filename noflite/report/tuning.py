"""Settings, ranked by their scores on held-out training rows. No test score is read."""

import shlex
from collections.abc import Iterator
from itertools import groupby

from noflite.metrics.validation import METRIC
from noflite.report.formats import Bold, Table
from noflite.report.results import Entry, Results, overrides_of
from noflite.report.tables import file_name, number

_MEANING = (
    "The propensity-weighted log-likelihood of a tenth of the training rows, averaged over the replications that all "
    "ranked settings have. A setting with a failed fit, or that shares no replication with the others, isn't ranked."
)


def rankings(results: Results) -> Iterator[Table]:
    """One for each model on each data set. The last note gives the winner as overrides."""

    def pair(entry: Entry) -> tuple[str, str]:
        return entry.data, entry.batch.model

    for (data, model), entries in groupby(sorted(results.entries, key=pair), pair):
        batches = {entry.method: entry.batch for entry in entries}
        sound = [method for method in batches if not results.failures[data, method]]
        values = results.values(data, METRIC).reindex(columns=sound)
        shared = values.index
        for method in values.count().sort_values(ascending=False, kind="stable").index:
            if (both := shared.intersection(values[method].dropna().index)).empty:
                values = values.drop(columns=method)
            else:
                shared = both
        means = values.loc[shared].mean().sort_values(ascending=False, kind="stable")
        rows = [
            [str(rank), method, number(means[method]), str(len(shared))] for rank, method in enumerate(means.index, 1)
        ]
        rows += [["n/a", method, "n/a", "0"] for method in batches if method not in means]
        notes = [_MEANING]
        if len(means):
            best, rows[0] = batches[means.index[0]], list(map(Bold, rows[0]))
            overrides = shlex.join([f"dataset={best.dataset}", f"model={model}", *overrides_of(best)])
            notes.append(f"The best {model} on {data}: {overrides}")
        header = ["rank", "settings", METRIC, "replications"]
        yield Table(f"tuning_{file_name(data)}_{file_name(model)}", f"Tuning {model} on {data}", header, rows, notes)
