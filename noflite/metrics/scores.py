"""The metrics of individual effects, each of which scores all the test rows of one replication.

In the formulas, for one test row:

- X has the predicted distribution of the effect;
- d = y1 - y0 is the realised effect, or individual treatment effect (ITE);
- τ is the mean of the effect's true distribution, or conditional average treatment effect (CATE).

A mean is over the test rows. A metric is left out where it would mean nothing:

- one that needs τ or the true distribution, where only the realised outcomes are known;
- the log-likelihoods, where the true distribution or the predicted one has point masses;
- `iou`, `coverage` and `width`, where the true distribution is a point, which no interval holds 90% of the time.

The docstring of `noflite.metrics` says how to add a metric.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from noflite.arrays import Array
from noflite.benchmark import Outcomes, Protocol, Truth
from noflite.distributions import Continuous, Discrete, Distribution, with_truncation
from noflite.errors import InputError, NofliteError
from noflite.metrics import population, rows
from noflite.metrics.rows import Interval

_INTERVAL_LEVEL = 0.9
_RELATIVE_ROUNDING = 1e-12
_TRUNCATION_METRICS = ("ll_kde", "published_ll", "sqrt_pehe", "published_sqrt_pehe", "iou", "published_iou")

_CALIBRATION_BINS = 20
_TIES_STREAM = 1  # of random numbers, apart from that of the draws
_EXAMPLE_ROWS = 6
_EXAMPLE_POINTS = 81
_EXAMPLE_RANGE = 0.999  # the probability that an example's curve spans
_EXAMPLE_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


class Unscorable(NofliteError):
    """A row has no finite score. Dropping it would flatter the model, so the replication fails."""


@dataclass(frozen=True)
class Case:
    """A prediction and what it is judged against. Whatever several metrics need is worked out once.

    Attributes
    ----------
    distribution : Distribution
        The predicted distribution of each test row's effect.
    truth : Truth or Outcomes
        The same rows' potential outcomes and, if they are known, the true distributions of their effects.
    protocol : Protocol
        The data set's choices in scoring.
    draw_count : int
        The number of draws for each row, for the metrics that use draws.
    seed : int
        The seed of those draws.
    cate_interval : tuple of ndarray, optional
        The ends of the 95% interval for each row's mean effect, if the model gives one.
    """

    distribution: Distribution
    truth: Outcomes
    protocol: Protocol
    draw_count: int
    seed: int
    cate_interval: Interval | None = None

    @cached_property
    def draws(self) -> Array:
        """Draws from the prediction, of shape (rows, draw_count), sorted within each row."""
        return np.sort(self.distribution.sample(self.draw_count, self.seed))

    @cached_property
    def interval(self) -> Interval:
        """The central 90% interval of the prediction."""
        return self.distribution.interval(_INTERVAL_LEVEL)

    @property
    def law(self) -> Distribution | None:
        """The true distribution of each row's effect, unless only the realised outcomes are known."""
        return self.truth.law if isinstance(self.truth, Truth) else None

    @cached_property
    def true_interval(self) -> Interval | None:
        """The central 90% interval of the true distribution, unless that is unknown or a point."""
        return None if self.law is None or self.truth_is_a_point else self.law.interval(_INTERVAL_LEVEL)

    @property
    def truth_is_a_point(self) -> bool:
        """Whether every row's true distribution is a single value, as when both outcomes share their noise."""
        return bool(self._points.all())

    @property
    def truth_has_point_masses(self) -> bool:
        """Whether the true distribution is known to have no density: it is discrete, or some row's is a point."""
        return isinstance(self.law, Discrete) or bool(self._points.any())

    @cached_property
    def _points(self) -> Array:
        """Whether each row's true distribution is known to have no spread beyond the rounding of its outcomes."""
        if self.law is None or isinstance(self.law, Continuous):
            return np.zeros(len(self.distribution), bool)
        return self.law.std() <= _RELATIVE_ROUNDING * np.abs([self.truth.y0, self.truth.y1]).max()

    @property
    def target(self) -> Array:
        """What the predicted mean effects are compared with: τ where it is known, and otherwise d."""
        return self.truth.effect if self.law is None else self.law.mean()

    @property
    def errors(self) -> Array:
        """The predicted mean effect, E[X], less the `target`, of shape (rows,)."""
        return self.distribution.mean() - self.target

    @property
    def published_target(self) -> Array:
        """What the NOFLITE paper compared each row's prediction with: d or τ, as the protocol says."""
        return self.truth.effect if self.protocol.published_on_realised else self.target


def ll_kde(case: Case) -> Array | None:
    """Give the log-likelihood log p(d), where p is a Gaussian KDE of the draws. Higher is better."""
    if case.truth_has_point_masses or isinstance(case.distribution, Discrete):
        return None
    return rows.kde_log_density(case.draws, case.truth.effect)


def ll_exact(case: Case) -> Array | None:
    """Give the log-likelihood log p(d), where p is the prediction's own density, if it has one. Higher is better.

    Any truncation is undone first, since it would give some realised effects no density at all.
    """
    distribution = case.distribution
    if case.truth_has_point_masses or not isinstance(distribution, Continuous):
        return None
    if isinstance(distribution.treated, Continuous):
        distribution = with_truncation(distribution, 0)
    return distribution.log_prob(case.truth.effect)


def sqrt_pehe(case: Case) -> float | None:
    """Give sqrt(mean((E[X] - τ)²)). Lower is better.

    It is the root of the precision in estimation of heterogeneous effects (PEHE) of Hill (2011).
    """
    return None if case.law is None else _root_mean_square(case.errors)


def sqrt_pehe_realised(case: Case) -> float | None:
    """Give sqrt(mean((E[X] - d)²)), which stands in for `sqrt_pehe` where τ is unknown. Lower is better.

    Even the true mean effects score the standard deviation of the effect's noise.
    """
    return _root_mean_square(case.errors) if case.law is None else None


def cate_coverage(case: Case) -> Array | None:
    """Tell whether low <= τ <= high, for the model's 95% interval for the mean effect. The mean should be 0.95."""
    if case.cate_interval is None or case.law is None:
        return None
    return rows.inside(case.cate_interval, case.law.mean())


def cate_width(case: Case) -> Array | None:
    """Give high - low, for the model's 95% interval for the mean effect. Lower is better only at the same coverage."""
    if case.cate_interval is None:
        return None
    low, high = case.cate_interval
    return high - low


def iou(case: Case) -> Array | None:
    """Give |A ∩ B| / (|A| + |B| - |A ∩ B|) for the predicted and the true 90% interval, A and B. Higher is better."""
    return None if case.true_interval is None else rows.iou(case.interval, case.true_interval)


def coverage(case: Case) -> Array | None:
    """Tell whether low <= d <= high, for the predicted 90% interval. The mean should be 0.9."""
    return None if case.truth_is_a_point else rows.inside(case.interval, case.truth.effect)


def width(case: Case) -> Array | None:
    """Give high - low, for the predicted 90% interval. Lower is better only at the same coverage."""
    if case.truth_is_a_point:
        return None
    low, high = case.interval
    return high - low


def crps(case: Case) -> Array:
    """Give the continuous ranked probability score, E|X - d| - E|X - X'| / 2, from the draws. Lower is better."""
    return rows.crps(case.draws, case.truth.effect)


def ate_error(case: Case) -> float:
    """Give the absolute error of the average treatment effect (ATE), |mean(E[X] - τ)|. Lower is better.

    Where τ is unknown, d takes its place.
    """
    return abs(float(np.mean(case.errors)))


def decision_accuracy(case: Case) -> Array | None:
    """Tell whether the prediction and the truth agree on "treat if E[(effect - c)³] > 0". Higher is better.

    c is the protocol's threshold. Without one, the metric doesn't apply.
    """
    threshold = case.protocol.threshold
    if threshold is None or case.law is None:
        return None
    treats = case.distribution.third_moment(threshold) > 0
    should_treat = case.law.third_moment(threshold) > 0
    return treats == should_treat


def published_ll(case: Case) -> Array | None:
    """Give log p(target), where p is a Gaussian KDE of the draws, as the NOFLITE paper did. Higher is better.

    Where the target is τ and not d, this rewards a distribution that is too narrow.
    """
    if not case.protocol.published:
        return None
    return rows.kde_log_density(case.draws, case.published_target)


def published_sqrt_pehe(case: Case) -> float | None:
    """Give sqrt(mean((the draws' average - target)²)), as the NOFLITE paper did. Lower is better.

    Where the target is d and not τ, even the true distribution scores the standard deviation of the effect's noise.
    """
    if not case.protocol.published:
        return None
    return _root_mean_square(case.draws.mean(axis=1) - case.published_target)


def published_iou(case: Case) -> Array | None:
    """Give `iou` for the 90% interval of the draws, as the NOFLITE paper did. Higher is better.

    Where the protocol has a half-width w, the "true" interval is τ ± w. Where the target is d, there is none.
    """
    if not case.protocol.published or case.protocol.published_on_realised or case.true_interval is None:
        return None
    low, high = np.quantile(case.draws, [(1 - _INTERVAL_LEVEL) / 2, (1 + _INTERVAL_LEVEL) / 2], axis=1)
    half_width = case.protocol.published_half_width
    if not half_width:
        return rows.iou((low, high), case.true_interval)
    return rows.iou((low, high), (case.target - half_width, case.target + half_width))


def _root_mean_square(errors: Array) -> float:
    return float(np.sqrt(np.mean(errors**2)))


METRICS: dict[str, Callable[[Case], Array | float | None]] = {
    "ll_kde": ll_kde,
    "ll_exact": ll_exact,
    "sqrt_pehe": sqrt_pehe,
    "sqrt_pehe_realised": sqrt_pehe_realised,
    "cate_coverage": cate_coverage,
    "cate_width": cate_width,
    "iou": iou,
    "coverage": coverage,
    "width": width,
    "crps": crps,
    "ate_error": ate_error,
    "decision_accuracy": decision_accuracy,
    "published_ll": published_ll,
    "published_sqrt_pehe": published_sqrt_pehe,
    "published_iou": published_iou,
}
"""The metrics, by name. Each gives one value for each row, or a single value, or None where it doesn't apply."""


def check_settings(names: Sequence[str], draws: int, truncations: Sequence[float]) -> None:
    """Check the ``metrics`` section of a run's configuration.

    Parameters
    ----------
    names : sequence of str
        Metrics of individual effects or of populations.
    draws : int
        The number of draws for each row.
    truncations : sequence of float
        The tail probabilities for `truncation_curve`.

    Raises
    ------
    InputError
        If one of them can't be used.
    """
    known = [*METRICS, *population.METRICS]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no metric named {unknown[0]!r}. The metrics are {', '.join(known)}.")
    if not isinstance(draws, int) or draws < 2:
        raise InputError(f"metrics.draws must be a whole number, at least 2, not {draws!r}.")
    if not all(isinstance(tail, int | float) and 0 <= tail < 0.5 for tail in truncations):
        raise InputError(f"metrics.truncations must each be at least 0 and below 0.5, not {truncations}.")


def score(case: Case, names: Sequence[str]) -> dict[str, float]:
    """Score a prediction of individual effects.

    Parameters
    ----------
    case : Case
    names : sequence of str
        The metrics. Any that isn't in `METRICS`, such as one of populations, is skipped.

    Returns
    -------
    dict of str to float
        The score of each metric that applies.

    Raises
    ------
    Unscorable
        If any row's value isn't finite.

    Examples
    --------
    >>> zeros = np.zeros(3)
    >>> truth = Truth.with_unit_noise(y0=zeros, y1=zeros, mu0=zeros, mu1=zeros)
    >>> score(Case(truth.law, truth, Protocol(), draw_count=500, seed=0), ["sqrt_pehe", "iou"])
    {'sqrt_pehe': 0.0, 'iou': 1.0}
    """
    return means({name: METRICS[name](case) for name in names if name in METRICS})


def means(found: Mapping[str, Array | float | None]) -> dict[str, float]:
    """Average each metric's values into its score.

    Parameters
    ----------
    found : mapping
        By the metric's name: one value for each row, or a single value, or None if it doesn't apply.

    Returns
    -------
    dict of str to float
        The score of each metric that applies.

    Raises
    ------
    Unscorable
        If any value isn't finite.
    """
    scores = {}
    for name, values in found.items():
        if values is None:
            continue
        if not np.isfinite(values).all():
            raise Unscorable(f"{name} isn't finite for {np.sum(~np.isfinite(values))} of {np.size(values)} values.")
        scores[name] = float(np.mean(values))
    return scores


def truncation_curve(case: Case, names: Sequence[str], tails: Sequence[float]) -> dict[str, float]:
    """Score the same prediction again with its outcomes truncated, as `with_truncation` does it.

    Parameters
    ----------
    case : Case
    names : sequence of str
        The metrics. Only the KDE log-likelihoods, the root PEHEs and the IoUs among them are scored.
    tails : sequence of float
        The probabilities to cut from each tail of each outcome.

    Returns
    -------
    dict of str to float
        The scores, under names such as ``ll_kde@0.01``.
    """
    chosen = [name for name in names if name in _TRUNCATION_METRICS]
    scores = {}
    for tail in tails:
        truncated = replace(case, distribution=with_truncation(case.distribution, tail))
        vars(truncated)["true_interval"] = case.true_interval  # fills the cache, as the truth hasn't changed
        for name, value in score(truncated, chosen).items():
            scores[f"{name}@{tail:g}"] = value
    return scores


def calibration(case: Case) -> list[int]:
    """Count the PIT values, P(X < d), in each of 20 equal bins. A calibrated prediction fills the bins evenly.

    A uniformly random share of P(X = d) is added, so that this holds for a prediction with point masses too.
    """
    realised = case.truth.effect[:, None]
    shares = np.random.default_rng([case.seed, _TIES_STREAM]).random(len(realised))
    pit_values = (case.draws < realised).mean(axis=1) + shares * (case.draws == realised).mean(axis=1)
    counts, _ = np.histogram(pit_values, _CALIBRATION_BINS, (0, 1))
    return counts.tolist()


def examples(case: Case) -> list[dict[str, object]]:
    """Describe the predictions for the first few test rows, for figures.

    Returns
    -------
    list of dict
        For each row: its ``density`` at even steps over a ``range``, five ``quantiles``, its ``mean``, P(X > 0) as
        ``p_positive``, and d as ``realised``. The list is empty if the prediction has no density.
    """
    if not isinstance(case.distribution, Continuous):
        return []
    distribution = case.distribution[:_EXAMPLE_ROWS]
    low, high = distribution.interval(_EXAMPLE_RANGE)
    density = np.exp(distribution.log_prob(np.linspace(low, high, _EXAMPLE_POINTS, axis=1)))
    quantiles = distribution.quantile(_EXAMPLE_LEVELS)
    mean = distribution.mean()
    prob_positive = distribution.prob_positive()
    return [
        {
            "range": [low[row], high[row]],
            "density": [float(f"{value:.4g}") for value in density[row]],
            "quantiles": quantiles[row].tolist(),
            "mean": mean[row],
            "p_positive": prob_positive[row],
            "realised": case.truth.effect[row],
        }
        for row in range(len(distribution))
    ]
