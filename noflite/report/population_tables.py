"""The tables of population distributions, and the INFs paper's "% best" beside its own figures."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from noflite.harness.current import contested_places
from noflite.metrics.population import SCORED
from noflite.report.formats import Bold, Table
from noflite.report.results import POPULATION_MODELS, Results
from noflite.report.summary import summarise
from noflite.report.tables import APART, MEANS, cell_text, marks, mean_text, median_text, numbers_of, p_text

_PAPER_WINS = {
    ("acic2016", "in"): (30, 223, 111, 8, 3, 63, 42, 290),
    ("acic2016", "out"): (48, 226, 123, 8, 6, 69, 56, 234),
    ("acic2018", "in"): (17, 51, 34, 25, 21, 14, 11, 67),
    ("acic2018", "out"): (18, 45, 35, 23, 26, 13, 13, 67),
}
WINS = "acic_best"
_ROWS = {"in": "in-sample", "out": "out-of-sample"}
_NAMES = "in: the training rows. out: the test rows. 0: under control. 1: under treatment."
_CONTESTS = (
    "Each set, split and arm is one contest, which the highest mean log-probability wins. A tie is shared, a failed "
    "fit loses, and all the methods of a column enter the same contests. The paper's are in brackets. "
    "It tuned each method on each data set, and its code has faults that are repaired here; here each method has one "
    "setting. Shares hide how small the gaps are, so see the mean log-probabilities and their tests."
)
_NOT_ENTERED = f"{APART}: it lacks some of these contests, or was scored otherwise, so it takes part in none."


def scores(results: Results) -> Iterator[Table]:
    """The means, the medians, and the p-values of the paired tests."""
    datas = [data for data in results.datas if set(results.metrics(data)) & set(SCORED)]
    summaries = {(data, metric): summarise(results, data, metric) for data in datas for metric in SCORED}
    views = [
        ("population", "The distributions of the population", MEANS, mean_text),
        (
            "population_medians",
            "The distributions of the population, medians",
            "Median over replications.",
            median_text,
        ),
        (
            "population_tests",
            "The distributions of the population, paired tests",
            "The p-value against the best.",
            p_text,
        ),
    ]
    for name, title, meaning, text in views if datas else ():
        rows = [
            [data, method, *(cell_text(results, data, method, summaries[data, metric], text) for metric in SCORED)]
            for data in datas
            for method in results.methods(data)
        ]
        notes = [f"{_NAMES} {meaning} {marks(summaries.values())}", *results.notes]
        yield Table(name, title, ["data set", "method", *SCORED], rows, notes, numbers_of(summaries))


def win_shares(results: Results) -> Iterator[Table]:
    sets = {entry.data: entry.batch.dataset for entry in results.entries}
    wins = {
        (data, rows): found
        for data, dataset in sets.items()
        for rows in ("in", "out")
        if (dataset, rows) in _PAPER_WINS and (found := _wins(results, data, rows)).shape[1] > 1 and len(found)
    }
    if not wins:
        return
    lines, numbers = [[method] for method in POPULATION_MODELS], []
    notes = [_CONTESTS]
    for (data, rows), won in wins.items():
        counts, shares = np.array(_PAPER_WINS[sets[data], rows]), 100 * won.mean()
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
    """Contests by methods: each one's share of the win."""
    entered = [
        (entry.cell.replication, entry.cell.split, arm, entry.method, entry.cell.values.get(metric, -np.inf))
        for entry in results.entries
        for arm, metric in enumerate((f"log_prob_{rows}_0", f"log_prob_{rows}_1"))
        if entry.data == data
        and entry.method in POPULATION_MODELS
        and (entry.cell.error or metric in entry.cell.values)
    ]
    long = pd.DataFrame(entered, columns=["replication", "split", "arm", "method", "value"])
    places = {
        method: frozenset(zip(own["replication"], own["split"], strict=True)) for method, own in long.groupby("method")
    }
    contested = contested_places(list(places.values()))
    long = long[long["method"].isin([method for method, own in places.items() if contested <= own])]
    values = long.groupby(["replication", "split", "arm", "method"])["value"].mean().unstack()
    values = values[values.index.droplevel("arm").isin(contested)]
    best = values.eq(values.max(axis=1), axis=0)
    return best.div(best.sum(axis=1), axis=0)
