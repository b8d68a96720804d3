"""CMGP: Alaa and van der Schaar, Bayesian Inference of Individualized Treatment Effects, NeurIPS 2017."""

from dataclasses import replace
from importlib.util import find_spec
from typing import ClassVar

import numpy as np
from scipy import optimize, special
from scipy.spatial import KDTree

from noflite.arrays import Array
from noflite.data.observed import Observed
from noflite.distributions.posterior import NormalPosterior
from noflite.errors import InputError
from noflite.rules import SIZE, Rule, one_of
from noflite.training.trainer import resolve_device

from .cmgp_gpy import GPyProcess
from .cmgp_kernel import Kernel, Process
from .cmgp_torch import TorchProcess
from .posterior import PosteriorEstimator

MOST_ROWS = 10_000
# Without floors the search can reach a kernel that is singular in floating point.
_LEAST_NOISE, _LEAST_LENGTH = 1e-5, 0.05  # in the outcome's variance and in each column's SD


class CMGP(PosteriorEstimator):
    """An exact Gaussian process over both arms, with its hyperparameters at the marginal likelihood's maximum.

    With more than `subset` rows, the hyperparameters are fitted to that many, chosen at random, and the posterior
    still uses all. `standardize` concerns x alone.
    """

    rules: ClassVar[dict[str, Rule]] = PosteriorEstimator.rules | {
        "backend": one_of("torch", "gpy"),
        "evaluations": SIZE,
        "subset": SIZE,
    }

    def __init__(
        self,
        *,
        backend: str = "torch",
        evaluations: int = 100,
        subset: int = 1000,
        components: int | None = None,
        standardize: bool = True,
        device: str = "auto",
        random_state: int | None = None,
    ) -> None:
        self.backend = backend
        self.evaluations = evaluations
        self.subset = subset
        self.components = components
        self.standardize = standardize
        self.device = device
        self.random_state = random_state

    def check_settings(self) -> None:
        super().check_settings()
        if self.backend == "gpy" and find_spec("GPy") is None:
            raise InputError('This backend needs GPy: run `make setup`, or install noflite with the extra "[gpy]".')

    def _fit(self, table: Observed) -> None:
        if len(table) > MOST_ROWS:
            raise InputError(
                f"CMGP takes at most {MOST_ROWS:,} rows, as its memory grows with their square; got {len(table):,}."
            )
        super()._fit(table)

    def _infer(self, table: Observed) -> None:
        table = table.controls_first()
        self.process_ = self._process(table, "cpu")  # so that it predicts on any machine
        some = self._subset(table)
        process = self._process(some, resolve_device(self.device))
        start = _start(some)
        positive, zeros = start.positive(), start.with_values(np.zeros_like(start.values()))
        lengths = np.tile(_LEAST_LENGTH * table.x.std(axis=0) + 1e-6, (2, 1))
        floors = replace(zeros, lengths=lengths, noise=np.full(2, _LEAST_NOISE)).values()

        def kernel(raw: Array) -> Kernel:
            return start.with_values(np.where(positive, np.logaddexp(0, raw) + floors, raw))

        def objective(raw: Array) -> tuple[float, Array]:
            value, gradient = process.log_likelihood(kernel(raw))
            return -value, -gradient.values() * np.where(positive, special.expit(raw), 1)

        values = start.values()
        values[positive] += np.log(-np.expm1(-values[positive]))
        limits = {"maxiter": self.evaluations, "maxfun": self.evaluations}
        self.kernel_ = kernel(optimize.minimize(objective, values, jac=True, method="L-BFGS-B", options=limits).x)

    def _posterior(self, x: Array) -> NormalPosterior:
        return self.process_.posterior(self.kernel_, x)

    def _process(self, table: Observed, device: str) -> Process:
        return GPyProcess(table) if self.backend == "gpy" else TorchProcess(table, device)

    def _subset(self, table: Observed) -> Observed:
        """In proportion to the arms, but a small arm keeps a fifth of the places."""
        if len(table) <= self.subset:
            return table
        rng, arms = np.random.default_rng(self.seed_), (np.flatnonzero(~table.t), np.flatnonzero(table.t))
        counts = (max(2, int(self.subset * max(len(arm) / len(table), 0.2))) for arm in arms)
        return table[np.concatenate([rng.permutation(arm)[:count] for arm, count in zip(arms, counts, strict=True)])]


def _start(table: Observed) -> Kernel:
    """The authors' start, from a ten-nearest-neighbour regression in each arm."""
    arms = table[~table.t], table[table.t]
    fits = np.array([arm.y[KDTree(arm.x).query(table.x, min(10, len(arm)))[1]].mean(axis=1) for arm in arms])
    variances = np.array([max(arm.y.var(), 1e-4) for arm in arms])
    errors = [np.mean((fit - table.y)[table.t == arm] ** 2) for arm, fit in enumerate(fits)]
    return Kernel(
        lengths=np.full((2, table.x.shape[1]), 10.0),
        variances=np.ones(2),
        mixing=np.full((2, 2), np.cov(fits)[0, 1] / np.sqrt(variances.prod())),
        own=np.where(np.eye(2), variances, 1e-4),
        noise=np.maximum(errors, 1e-4),
    )
