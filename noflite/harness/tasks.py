"""The tasks that a job can set a model: which distributions it must predict, and how they are scored."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from noflite.benchmark import Outcomes, Protocol, Replication, Truth
from noflite.distributions import Distribution, average
from noflite.errors import Unsupported
from noflite.harness import predicting
from noflite.metrics import population, scores, validation
from noflite.observed import Observed

if TYPE_CHECKING:  # so that the code of models is no part of the key of the metrics
    from noflite.estimator import Estimator

Distributions = tuple[Distribution, ...]

_NO_ORACLE = "This data set has no true distribution, so it has no oracle."


class Evaluation(NamedTuple):
    """The value of each metric by its name, and the details that figures are drawn from."""

    values: dict[str, float]
    details: dict[str, Any]


@dataclass(frozen=True)
class MetricSettings:
    """How one fit is scored.

    Attributes
    ----------
    names : list of str
        The metrics that were asked for. Each task gives those that apply to it.
    draws : int
        The number of draws from each predicted distribution.
    truncations : list of float
        Tail probabilities. The fit is also scored as if its arms had been cut at each.
    protocol : Protocol
        How the data set's paper scored it.
    seed : int
        For the draws.
    illustrate : bool
        Whether to keep some predicted densities for the figures.
    """

    names: list[str]
    draws: int
    truncations: list[float]
    protocol: Protocol
    seed: int
    illustrate: bool


@dataclass(frozen=True)
class Task(ABC):
    """One thing to predict on one replication.

    Attributes
    ----------
    name : str
        The name under which the store keeps its predictions.
    metrics : collection of str
        All that its predictions can be scored by.
    data : Replication
    """

    name: ClassVar[str]
    metrics: ClassVar[Collection[str]]
    data: Replication

    @abstractmethod
    def predict(self, model: Estimator) -> Distributions:
        """Ask a fitted model for its distributions."""

    @abstractmethod
    def true_distributions(self) -> Distributions:
        """Give the oracle's distributions, or raise `Unsupported` if there are none."""

    @abstractmethod
    def evaluate(self, distributions: Distributions, settings: MetricSettings) -> Evaluation:
        """Score what `predict` or `true_distributions` gave."""


@dataclass(frozen=True)
class EffectTask(Task):
    """Predicting the distribution of each test row's individual treatment effect, Y(1) - Y(0)."""

    name = "effect"
    metrics = scores.METRICS
    truth: Outcomes

    def predict(self, model: Estimator) -> Distributions:
        """Ask for the distribution of each test row's effect, and for the interval of its mean."""
        return predicting.effects(model, self.data)

    def true_distributions(self) -> Distributions:
        """Give the true distribution of each test row's effect."""
        if not isinstance(self.truth, Truth):
            raise Unsupported(_NO_ORACLE)
        return (self.truth.law,)

    def evaluate(self, distributions: Distributions, settings: MetricSettings) -> Evaluation:
        """Score the effects, and each truncation of them if the outcomes have a density."""
        interval = predicting.cate_interval(distributions)
        case = scores.Case(distributions[0], self.truth, settings.protocol, settings.draws, settings.seed, interval)
        values = scores.score(case, settings.names)
        with suppress(Unsupported):
            values |= scores.truncation_curve(case, settings.names, settings.truncations)
        details: dict[str, Any] = {}
        if not case.truth_is_a_point:
            details["calibration"] = scores.calibration(case)
        if settings.illustrate:
            details["examples"] = scores.examples(case)
        return Evaluation(values, details)


class InterventionalTask(Task):
    """Predicting the distribution of each potential outcome, Y(0) and Y(1), over the whole population."""

    name = "population"
    metrics = population.METRICS

    def predict(self, model: Estimator) -> Distributions:
        """Ask for the distribution under control and that under treatment."""
        return predicting.interventional_outcomes(model)

    def true_distributions(self) -> Distributions:
        """Give the exact distributions if they are known, or else the averages of the training rows' true ones."""
        truth = self.data.train_truth
        if self.data.populations:
            return self.data.populations
        if isinstance(truth, Truth) and truth.law.control and truth.law.treated:
            return average(truth.law.control), average(truth.law.treated)
        raise Unsupported(_NO_ORACLE)

    def evaluate(self, distributions: Distributions, settings: MetricSettings) -> Evaluation:
        """Score each arm's distribution against its true outcomes."""
        found = {
            name: population.measure(name, distributions, self.data.train_truth, self.data.truth)
            for name in settings.names
            if name in population.METRICS
        }
        details = {"densities": population.densities(distributions)} if settings.illustrate else {}
        return Evaluation(scores.means(found), details)


@dataclass(frozen=True)
class ValidationTask(Task):
    """Predicting the distribution of each held-out row's factual outcome, which is how settings are tuned."""

    name = "validation"
    metrics = (validation.METRIC,)
    held_out: Observed

    def predict(self, model: Estimator) -> Distributions:
        """Ask for the distributions of the control rows and those of the treated rows."""
        return predicting.factual_outcomes(model, self.held_out)

    def true_distributions(self) -> Distributions:
        """Refuse, since the oracle has no settings."""
        raise Unsupported("The oracle has nothing to tune.")

    def evaluate(self, distributions: Distributions, settings: MetricSettings) -> Evaluation:
        """Score the held-out outcomes by their propensity-weighted log-likelihood."""
        found = validation.weighted_log_likelihood(
            distributions, self.data.train, self.held_out, settings.draws, settings.seed
        )
        return Evaluation(scores.means({validation.METRIC: found}), {})


def tasks_for(data: Replication, model: object, names: list[str], protocol: Protocol) -> list[Task]:
    """Choose what a model is scored on.

    Parameters
    ----------
    data : Replication
    model : Estimator or Oracle
    names : list of str
        The metrics that were asked for.
    protocol : Protocol
        The data set's choices in scoring.

    Returns
    -------
    list of Task
        In tuning, the validation task alone. Otherwise the individual effects wherever they can be scored, and the
        interventional distributions where they can't or if the model was made for those.

    Raises
    ------
    Unsupported
        If none of the metrics applies.
    """
    if data.held_out:
        return [ValidationTask(data, data.held_out)]
    tasks: list[Task] = []
    wanted = getattr(model, "for_individuals", True) and set(names) & set(scores.METRICS)
    if wanted and data.truth and (isinstance(data.truth, Truth) or protocol.realised_effects):
        tasks.append(EffectTask(data, data.truth))
    if (not tasks or getattr(model, "for_populations", False)) and set(names) & set(population.METRICS):
        tasks.append(InterventionalTask(data))
    if not tasks:
        raise Unsupported("None of these metrics applies to this model on this data set. Try metrics=population.")
    return tasks
