"""CMGP: Alaa and van der Schaar, Bayesian Inference of Individualized Treatment Effects, NeurIPS 2017."""

from dataclasses import replace
from importlib.util import find_spec
from typing import ClassVar

import numpy as np
from scipy import optimize, special
from scipy.spatial import KDTree

from noflite.arrays import Array
from noflite.distributions.posterior import NormalPosterior
from noflite.errors import InputError
from noflite.observed import SMALLEST_ARM, Observed
from noflite.rules import SIZE, Rule, one_of
from noflite.training.trainer import resolve_device

from .cmgp_gpy import GPyProcess
from .cmgp_kernel import Kernel, Process
from .cmgp_torch import TorchProcess
from .posterior import PosteriorEstimator

MOST_ROWS = 10_000
# Without floors the search can reach a kernel that is singular in floating point.
_LEAST_NOISE = 1e-5  # as a share of the outcome's variance
_LEAST_LENGTH = 0.05  # in each column's SD
_LEAST_CONSTANT_LENGTH = 1e-6  # for a column that doesn't vary
_LEAST_ARM_SHARE = 0.2
_START_NEIGHBOURS = 10
_START_LENGTH = 10.0
_LEAST_START_VARIANCE = 1e-4


class CMGP(PosteriorEstimator):
    """The causal multi-task Gaussian process: one exact process over both arms' mean outcomes, plus normal noise.

    `Kernel` gives the prior covariance. Its hyperparameters maximise the marginal likelihood, by L-BFGS. The memory
    grows with the square of the rows, so more than 10,000 are refused.

    Parameters
    ----------
    backend : {"torch", "gpy"}, default="torch"
        What computes the process. "gpy" is slower and needs the package GPy, and serves as an independent check.
    evaluations : int, default=100
        The number of evaluations of the marginal likelihood after which L-BFGS stops.
    subset : int, default=1000
        With more rows than this, the hyperparameters are fitted to about this many, chosen at random. The posterior
        still uses them all.
    components : int, optional
        If there are more covariates than this, they are replaced by this many principal components.
    standardize : bool, default=True
        Whether to standardise the covariates. The outcome always is.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where the "torch" backend fits the hyperparameters. "auto" is the CPU, which always makes the predictions.
    random_state : int, optional
        The seed of the subset.

    Attributes
    ----------
    kernel_ : Kernel
        The fitted hyperparameters.
    process_ : Process
        The process on all the training rows.

    References
    ----------
    Alaa and van der Schaar (2017). Bayesian Inference of Individualized Treatment Effects using Multi-task Gaussian
    Processes. NeurIPS.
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
        """Raise an `InputError` if a setting breaks its rule, or if the backend isn't installed."""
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
        subset = self._subset(table)
        process = self._process(subset, resolve_device(self.device))
        start = _start(subset)
        self.kernel_ = _maximise_likelihood(process, start, _floors(start, table.x), self.evaluations)

    def _posterior(self, x: Array) -> NormalPosterior:
        return self.process_.posterior(self.kernel_, x)

    def _process(self, table: Observed, device: str) -> Process:
        return GPyProcess(table) if self.backend == "gpy" else TorchProcess(table, device)

    def _subset(self, table: Observed) -> Observed:
        """Sample each arm in proportion to its size, but give a small arm up to a fifth of `subset`."""
        if len(table) <= self.subset:
            return table
        rng = np.random.default_rng(self.seed_)
        chosen = []
        for rows in (np.flatnonzero(~table.t), np.flatnonzero(table.t)):
            share = max(len(rows) / len(table), _LEAST_ARM_SHARE)
            count = max(SMALLEST_ARM, int(self.subset * share))
            chosen.append(rng.permutation(rows)[:count])
        return table[np.concatenate(chosen)]


def _start(table: Observed) -> Kernel:
    """Give the authors' initial hyperparameters, which come from a nearest-neighbour regression in each arm."""
    arms = table[~table.t], table[table.t]
    fits = np.array([_neighbour_means(arm, table.x) for arm in arms])
    variances = np.array([max(arm.y.var(), _LEAST_START_VARIANCE) for arm in arms])
    errors = [np.mean((fit - table.y)[table.t == arm] ** 2) for arm, fit in enumerate(fits)]
    return Kernel(
        lengths=np.full((2, table.x.shape[1]), _START_LENGTH),
        variances=np.ones(2),
        mixing=np.full((2, 2), np.cov(fits)[0, 1] / np.sqrt(variances.prod())),
        own=np.where(np.eye(2), variances, _LEAST_START_VARIANCE),
        noise=np.maximum(errors, _LEAST_START_VARIANCE),
    )


def _neighbour_means(arm: Observed, x: Array) -> Array:
    """Average the outcomes of the arm's rows that are nearest to each row of `x`."""
    _, neighbours = KDTree(arm.x).query(x, min(_START_NEIGHBOURS, len(arm)))
    return arm.y[neighbours].mean(axis=1)


def _floors(like: Kernel, x: Array) -> Kernel:
    """Give the lower bound of each hyperparameter that must be positive."""
    zeros = like.with_values(np.zeros_like(like.values()))
    lengths = np.tile(_LEAST_LENGTH * x.std(axis=0) + _LEAST_CONSTANT_LENGTH, (2, 1))
    return replace(zeros, lengths=lengths, noise=np.full(2, _LEAST_NOISE))


def _maximise_likelihood(process: Process, start: Kernel, floors: Kernel, evaluations: int) -> Kernel:
    """Search by L-BFGS over unconstrained values. A positive hyperparameter is its floor plus the softplus of one."""
    is_positive = start.positive()
    floor_values = floors.values()

    def kernel(raw: Array) -> Kernel:
        return start.with_values(np.where(is_positive, np.logaddexp(0, raw) + floor_values, raw))

    def objective(raw: Array) -> tuple[float, Array]:
        value, gradient = process.log_likelihood(kernel(raw))
        return -value, -gradient.values() * np.where(is_positive, special.expit(raw), 1)

    raw_start = start.values()
    raw_start[is_positive] += np.log(-np.expm1(-raw_start[is_positive]))  # the inverse of the softplus
    limits = {"maxiter": evaluations, "maxfun": evaluations}
    return kernel(optimize.minimize(objective, raw_start, jac=True, method="L-BFGS-B", options=limits).x)
