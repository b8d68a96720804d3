"""Table 2 as the NOFLITE paper scored it (review version), beside the paper's own figures."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from noflite.report.cells import APART, APART_MEANING, mean_text
from noflite.report.formats import Table
from noflite.report.results import Results
from noflite.report.summary import Summary, direction, summarise

_METRICS = ("published_ll", "published_sqrt_pehe", "published_iou")
_FLOOR = (-10.0, np.nan)  # printed as "< -10"
_REPLICATIONS = {"ihdp": 100, "edu": 10, "news": 50}
_ROUNDING = 0.005  # the paper prints two decimals
# The mean and the standard error of each of _METRICS.
_PAPER: dict[str, dict[str, list[tuple[float, float]]]] = {
    "ihdp": {
        "cmgp": [(-1.53, 0.07), (0.73, 0.09), (0.77, 0.01)],
        "ganite": [_FLOOR, (6.39, 0.09), (0.01, 0.0)],
        "cevae": [(-2.92, 0.09), (5.71, 0.09), (0.25, 0.01)],
        "ccn": [(-1.73, 0.09), (1.46, 0.17), (0.66, 0.02)],
        "noflite": [(-1.49, 0.02), (1.13, 0.18), (0.74, 0.0)],
    },
    "edu": {
        "cmgp": [(-1.25, 0.01), (0.22, 0.01), (0.56, 0.0)],
        "ganite": [_FLOOR, (1.34, 0.10), (0.37, 0.03)],
        "cevae": [(-2.63, 0.03), (2.20, 0.25), (0.25, 0.0)],
        "ccn": [(-1.06, 0.01), (0.31, 0.01), (0.64, 0.01)],
        "noflite": [(-1.04, 0.0), (0.31, 0.01), (0.61, 0.01)],
    },
    "news": {
        "cmgp": [(-2.29, 0.03), (2.21, 0.05)],
        "ganite": [_FLOOR, (94.75, 57.30)],
        "cevae": [(-2.83, 0.04), (3.74, 0.18)],
        "ccn": [(-2.20, 0.02), (2.14, 0.04)],
        "noflite": [(-2.14, 0.02), (2.18, 0.05)],
    },
}
_DEPARTURES = {
    "cmgp": "y is standardised, and the effect's variance allows for the covariance of the arms",
    "ganite": "y is standardised, and the supervised losses are on for every data set",
    "cevae": "z is reparameterised, the outcome's mean is linear and its SD learned, and the rate is higher",
    "ccn": "y is standardised, the encoders' rate doesn't decay, and the CDF is made monotone",
    "noflite": "batches are split evenly by arm, and a flow has a standardised input and unbounded range",
}
_NOTES = (
    "The paper's figures can be matched only under its own scoring. On IHDP and EDU its LL is taken at the mean "
    "effect, not a realised one, which rewards distributions that are too narrow: on IHDP the true distribution gets "
    "-1.31 that way and -1.78 properly, so -1.49 is out of reach as an ll_kde. On IHDP its true interval is too "
    "narrow, so a perfect model's IoU is 0.84. On News its PEHE is against the realised effect, and can't go below "
    "1.41. Prefer the proper metrics.",
    "Mean ± standard error, with the count of replications in brackets. A cell matches when it is within "
    "2 sqrt(our SE² + the paper's SE²) + 0.005 of the paper's. It is judged only once all replications are run.",
)


@dataclass(frozen=True)
class _Line:
    """One of the paper's figures, as its mean and standard error, with our summary of the same metric."""

    data: str
    model: str
    method: str
    metric: str
    paper: tuple[float, float]
    ours: Summary | None

    @property
    def verdict(self) -> str:
        if self.ours is None:
            return "not run"
        if self.ours.replications < _REPLICATIONS[self.data]:
            return "incomplete"
        gain = direction(self.metric) * (self.ours.mean - self.paper[0])
        if self.paper is _FLOOR:
            return "better" if gain > 0 else "matches"
        if abs(gain) <= 2 * np.hypot(self.ours.se, self.paper[1]) + _ROUNDING:
            return "matches"
        return "better" if gain > 0 else "worse"

    @property
    def why(self) -> str:
        return _DEPARTURES[self.model] if self.verdict in ("better", "worse") else ""

    @property
    def cells(self) -> list[str]:
        ours = "not run"
        if self.ours:
            ours = f"{mean_text(self.ours)}{APART if self.ours.apart else ''} ({self.ours.replications})"
        paper = "< -10" if self.paper is _FLOOR else "{:.2f} ± {:.2f}".format(*self.paper)
        return [self.method, self.metric, ours, paper, self.verdict]


def comparison(results: Results) -> Iterator[Table]:
    """Tabulate our scores beside the paper's, with a verdict on each, if any of its data sets was run."""
    if lines := list(_lines(results)):
        header = ["data set", "method", "metric", "ours", "paper", "verdict", "why"]
        numbers = [
            {
                "dataset": line.data,
                "method": line.method,
                "metric": line.metric,
                **(asdict(line.ours) if line.ours else {}),
            }
            | {"paper_mean": line.paper[0], "paper_se": line.paper[1], "verdict": line.verdict, "why": line.why}
            for line in lines
        ]
        rows = [[line.data, *line.cells, line.why] for line in lines]
        notes = list(_NOTES)
        if any(line.ours and line.ours.apart for line in lines):
            notes.append(APART_MEANING)
        yield Table("table2_published", "Table 2, scored as published", header, rows, notes, numbers)


def brief(results: Results) -> Iterator[Table]:
    """Give the rows of `comparison` that were run, one table a data set, narrow enough for a terminal."""
    lines = [line for line in _lines(results) if line.ours]
    for data in dict.fromkeys(line.data for line in lines):
        rows = [line.cells for line in lines if line.data == data]
        yield Table(data, f"{data}, scored as published", ["method", "metric", "ours", "paper", "verdict"], rows)


def _lines(results: Results) -> Iterator[_Line]:
    for data in (data for data in _PAPER if data in results.data_labels):
        summaries = {metric: summarise(results, data, metric) for metric in _METRICS}
        for model, figures in _PAPER[data].items():
            run = results.stock_run(data, model)
            label = run.label if run else model
            for metric, paper in zip(_METRICS, figures, strict=False):
                yield _Line(data, model, label, metric, paper, summaries[metric].get(label))
