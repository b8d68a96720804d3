"""The named metrics of one replication. Each is a mean over all of its test rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from noflite.arrays import Array
from noflite.benchmark import Protocol, Truth
from noflite.distributions import Continuous, Distribution, with_truncation
from noflite.errors import InputError, NofliteError
from noflite.metrics import population, rows
from noflite.metrics.rows import Interval

_LEVEL = 0.9
_CALIBRATION_BINS = 20
_EXAMPLE_ROWS = 6
_TRUNCATION_METRICS = ("ll_kde", "published_ll", "sqrt_pehe", "published_sqrt_pehe", "iou", "published_iou")


class Unscorable(NofliteError):
    """A row has no finite score. Dropping it would flatter the model, so the replication fails."""


@dataclass(frozen=True)
class Case:
    """A prediction and what it is judged against. Whatever several metrics need is worked out once."""

    distribution: Distribution
    truth: Truth
    protocol: Protocol
    count: int
    seed: int

    @cached_property
    def draws(self) -> Array:
        return np.sort(self.distribution.sample(self.count, self.seed))

    @cached_property
    def interval(self) -> Interval:
        return self.distribution.interval(_LEVEL)

    @cached_property
    def true_interval(self) -> Interval:
        return self.truth.law.interval(_LEVEL)

    @property
    def published_target(self) -> Array:
        return self.truth.effect if self.protocol.published_on_realised else self.truth.law.mean()


def _rms(errors: Array) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _ll_exact(case: Case) -> Array | None:
    if not isinstance(case.distribution, Continuous):
        return None
    whole = (
        with_truncation(case.distribution, 0)
        if isinstance(case.distribution.treated, Continuous)
        else case.distribution
    )
    return whole.log_prob(case.truth.effect)


def _decision_accuracy(case: Case) -> Array | None:
    threshold = case.protocol.threshold
    if threshold is None:
        return None
    return (case.distribution.third_moment(threshold) > 0) == (case.truth.law.third_moment(threshold) > 0)


def _published_iou(case: Case) -> Array | None:
    if case.protocol.published_on_realised:
        return None
    low, high = np.quantile(case.draws, [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2], axis=1)
    half, mean = case.protocol.published_half_width, case.truth.law.mean()
    return rows.iou((low, high), (mean - half, mean + half) if half else case.true_interval)


METRICS: dict[str, Callable[[Case], Array | float | None]] = {
    "ll_kde": lambda case: rows.kde_log_density(case.draws, case.truth.effect),
    "ll_exact": _ll_exact,
    "sqrt_pehe": lambda case: _rms(case.distribution.mean() - case.truth.law.mean()),
    "iou": lambda case: rows.iou(case.interval, case.true_interval),
    "coverage": lambda case: rows.inside(case.interval, case.truth.effect),
    "width": lambda case: case.interval[1] - case.interval[0],
    "crps": lambda case: rows.crps(case.draws, case.truth.effect),
    "ate_error": lambda case: abs(float(np.mean(case.distribution.mean() - case.truth.law.mean()))),
    "decision_accuracy": _decision_accuracy,
    "published_ll": lambda case: rows.kde_log_density(case.draws, case.published_target),
    "published_sqrt_pehe": lambda case: _rms(case.draws.mean(axis=1) - case.published_target),
    "published_iou": _published_iou,
}
"""Each gives a value a row, or one value, or None where it doesn't apply."""


def check_settings(names: Sequence[str], draws: int, truncations: Sequence[float]) -> None:
    known = [*METRICS, *population.METRICS]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no metric named {unknown[0]!r}. The metrics are {', '.join(known)}.")
    if not isinstance(draws, int) or draws < 2:
        raise InputError(f"metrics.draws must be a whole number, at least 2, not {draws!r}.")
    if not all(isinstance(tail, int | float) and 0 <= tail < 0.5 for tail in truncations):
        raise InputError(f"metrics.truncations must each be at least 0 and below 0.5, not {truncations}.")


def score(case: Case, names: Sequence[str]) -> dict[str, float]:
    own = (name for name in names if name in METRICS and (case.protocol.published or not name.startswith("published_")))
    return means({name: METRICS[name](case) for name in own})


def means(found: Mapping[str, Array | float | None]) -> dict[str, float]:
    """Of the metrics that apply."""
    for name, values in found.items():
        if values is not None and not np.isfinite(values).all():
            raise Unscorable(f"{name} isn't finite for {np.sum(~np.isfinite(values))} of {np.size(values)} values.")
    return {name: float(np.mean(values)) for name, values in found.items() if values is not None}


def truncation_curve(case: Case, names: Sequence[str], tails: Sequence[float]) -> dict[str, float]:
    """The scores, named `metric@tail`, that the same fit gets when each arm loses that much of each tail."""
    values: dict[str, float] = {}
    for tail in tails:
        cut = Case(with_truncation(case.distribution, tail), case.truth, case.protocol, case.count, case.seed)
        vars(cut)["true_interval"] = case.true_interval
        found = score(cut, [name for name in names if name in _TRUNCATION_METRICS])
        values |= {f"{name}@{tail:g}": value for name, value in found.items()}
    return values


def calibration(case: Case) -> list[int]:
    """How many realised effects fall in each twentieth of their predicted distribution."""
    ranks = (case.draws < case.truth.effect[:, None]).mean(axis=1)
    return np.histogram(ranks, _CALIBRATION_BINS, (0, 1))[0].tolist()


def examples(case: Case) -> list[dict[str, object]]:
    """The densities of the first few test rows, for figures."""
    if not isinstance(case.distribution, Continuous):
        return []
    distribution = case.distribution[:_EXAMPLE_ROWS]
    low, high = distribution.interval(0.999)
    points = np.linspace(low, high, 81, axis=1)
    quantiles, density = distribution.quantile([0.05, 0.25, 0.5, 0.75, 0.95]), np.exp(distribution.log_prob(points))
    return [
        {
            "range": [low[row], high[row]],
            "density": [float(f"{value:.4g}") for value in density[row]],
            "quantiles": quantiles[row].tolist(),
            "mean": distribution.mean()[row],
            "p_positive": distribution.prob_positive()[row],
            "realised": case.truth.effect[row],
        }
        for row in range(len(distribution))
    ]
