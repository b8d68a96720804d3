"""The INFs paper's "% best" on ACIC, beside its own figures."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from noflite.harness.replications import contested_split_ids
from noflite.report.cells import APART
from noflite.report.formats import Bold, Table
from noflite.report.results import POPULATION_MODELS, Results

# The counts of wins of POPULATION_MODELS, on the training rows and on the test rows.
_PAPER_WINS = {
    ("acic2016", "in"): (30, 223, 111, 8, 3, 63, 42, 290),
    ("acic2016", "out"): (48, 226, 123, 8, 6, 69, 56, 234),
    ("acic2018", "in"): (17, 51, 34, 25, 21, 14, 11, 67),
    ("acic2018", "out"): (18, 45, 35, 23, 26, 13, 13, 67),
}
WINS = "acic_best"
_ROWS = {"in": "in-sample", "out": "out-of-sample"}
_CONTESTS = (
    "Each set, split and arm is one contest, which the highest mean log-probability wins. A tie is shared, a failed "
    "fit loses, and all the methods of a column enter the same contests. The paper's are in brackets. "
    "It tuned each method on each data set, and its code has faults that are repaired here; here each method has one "
    "setting. Shares hide how small the gaps are, so see the mean log-probabilities and their tests."
)
_NOT_ENTERED = f"{APART}: it lacks some of these contests, or was scored otherwise, so it takes part in none."


def win_shares(results: Results) -> Iterator[Table]:
    """Tabulate the share of contests that each method wins, if two or more were run on the same ACIC data."""
    datasets = {run.data_label: run.latest.dataset for run in results.ordered_runs}
    wins = {}
    for data, dataset in datasets.items():
        for rows in _ROWS:
            if (dataset, rows) in _PAPER_WINS:
                won = _wins(results, data, rows)
                if len(won) and len(won.columns) > 1:
                    wins[data, rows] = won
    if not wins:
        return
    lines = [[method] for method in POPULATION_MODELS]
    numbers = []
    notes = [_CONTESTS]
    for (data, rows), won in wins.items():
        counts = np.array(_PAPER_WINS[datasets[data], rows])
        shares = 100 * won.mean()
        for line, method, paper in zip(lines, POPULATION_MODELS, 100 * counts / counts.sum(), strict=True):
            share = shares.get(method, np.nan)
            if method in shares:
                text = f"{share:.1f} ({paper:.1f})"
            elif results.stock_run(data, method):
                text = f"set apart{APART} ({paper:.1f})"
                notes = [_CONTESTS, _NOT_ENTERED]
            else:
                text = f"not run ({paper:.1f})"
            line.append(Bold(text) if share == shares.max() else text)
            names = {"dataset": data, "rows": rows, "method": method}
            numbers.append(names | {"percent": share, "paper_percent": paper, "contests": len(won)})
    header = ["method", *(f"{data}, {_ROWS[rows]}, {len(won)} contests" for (data, rows), won in wins.items())]
    yield Table(WINS, "% best on ACIC, with the paper's", header, lines, notes, numbers)


def _wins(results: Results, data: str, rows: str) -> pd.DataFrame:
    """Give each method's share of the win, with one row a contest and one column a method."""
    entered = [
        (entry.cell.replication, entry.cell.split, arm, entry.method, entry.cell.values.get(metric, -np.inf))
        for entry in results.entries
        for arm, metric in enumerate((f"log_prob_{rows}_0", f"log_prob_{rows}_1"))
        if entry.data == data
        and entry.method in POPULATION_MODELS
        and (entry.cell.error or metric in entry.cell.values)
    ]
    long = pd.DataFrame(entered, columns=["replication", "split", "arm", "method", "value"])
    split_ids = {
        method: frozenset(zip(own["replication"], own["split"], strict=True)) for method, own in long.groupby("method")
    }
    contested = contested_split_ids(list(split_ids.values()))
    long = long[long["method"].isin([method for method, own in split_ids.items() if contested <= own])]
    values = long.groupby(["replication", "split", "arm", "method"])["value"].mean().unstack()
    values = values[values.index.droplevel("arm").isin(contested)]
    best = values.eq(values.max(axis=1), axis=0)
    return best.div(best.sum(axis=1), axis=0)
