"""What a job can ask of a model: which distributions answer it, and how they are scored."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from noflite.benchmark import Protocol, Replication, Truth
from noflite.data.observed import Observed
from noflite.distributions import Distribution, average
from noflite.errors import Unsupported
from noflite.harness import fitting
from noflite.metrics import population, scores, validation

if TYPE_CHECKING:  # so that the code of models is no part of the key of the metrics
    from noflite.estimator import Estimator

Distributions = tuple[Distribution, ...]
Scored = tuple[dict[str, float], dict[str, Any]]
"""The values of metrics, and details for figures."""


@dataclass(frozen=True)
class Scoring:
    names: list[str]
    draws: int
    truncations: list[float]
    protocol: Protocol
    seed: int
    illustrate: bool


@dataclass(frozen=True)
class Question(ABC):
    name: ClassVar[str]
    metrics: ClassVar[Collection[str]]
    """All that its answer can be scored by."""
    data: Replication

    @abstractmethod
    def answer(self, model: Estimator) -> Distributions: ...

    @abstractmethod
    def true_answer(self) -> Distributions: ...

    @abstractmethod
    def score(self, distributions: Distributions, how: Scoring) -> Scored: ...


@dataclass(frozen=True)
class Individuals(Question):
    """The distribution of each test row's effect."""

    name = "effect"
    metrics = scores.METRICS
    truth: Truth

    def answer(self, model: Estimator) -> Distributions:
        return fitting.effects(model, self.data)

    def true_answer(self) -> Distributions:
        return (self.truth.law,)

    def score(self, distributions: Distributions, how: Scoring) -> Scored:
        case = scores.Case(distributions[0], self.truth, how.protocol, how.draws, how.seed)
        values = scores.score(case, how.names) | scores.truncation_curve(case, how.names, how.truncations)
        examples = {"examples": scores.examples(case)} if how.illustrate else {}
        return values, {"calibration": scores.calibration(case), **examples}


class Population(Question):
    """The distribution of each potential outcome over everyone."""

    name = "population"
    metrics = population.METRICS

    def answer(self, model: Estimator) -> Distributions:
        return fitting.populations(model)

    def true_answer(self) -> Distributions:
        truth = self.data.train_truth
        if self.data.populations:
            return self.data.populations
        if isinstance(truth, Truth) and truth.law.control and truth.law.treated:
            return average(truth.law.control), average(truth.law.treated)
        raise Unsupported("This data set has no true distribution, so it has no oracle.")

    def score(self, distributions: Distributions, how: Scoring) -> Scored:
        names = (name for name in how.names if name in population.METRICS)
        found = {
            name: population.measure(name, distributions, self.data.train_truth, self.data.truth) for name in names
        }
        return scores.means(found), {"densities": population.densities(distributions)} if how.illustrate else {}


@dataclass(frozen=True)
class Validation(Question):
    """The distribution of each held-out row's outcome, in the arm that it was in."""

    name = "validation"
    metrics = (validation.METRIC,)
    held: Observed

    def answer(self, model: Estimator) -> Distributions:
        return fitting.factual_outcomes(model, self.held)

    def true_answer(self) -> Distributions:
        raise Unsupported("The oracle has nothing to tune.")

    def score(self, distributions: Distributions, how: Scoring) -> Scored:
        found = validation.weighted_log_likelihood(distributions, self.data.train, self.held, how.draws, how.seed)
        return scores.means({validation.METRIC: found}), {}


def questions(data: Replication, model: object, names: list[str]) -> list[Question]:
    """Individuals wherever they can be scored. The population where they aren't, or if the model was made for it."""
    if data.held_out:
        return [Validation(data, data.held_out)]
    asked: list[Question] = []
    if isinstance(data.truth, Truth) and getattr(model, "for_individuals", True) and set(names) & set(scores.METRICS):
        asked.append(Individuals(data, data.truth))
    if (not asked or getattr(model, "for_populations", False)) and set(names) & set(population.METRICS):
        asked.append(Population(data))
    if not asked:
        raise Unsupported("None of these metrics applies to this model on this data set. Try metrics=population.")
    return asked
