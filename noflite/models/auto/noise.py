"""The noise: the distribution of what the means leave unexplained, learned by small NOFLITE networks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from noflite.arrays import Array
from noflite.data.splitting import split
from noflite.distributions import Normal, SplineDistribution
from noflite.errors import Diverged
from noflite.models.auto.learners.base import Options
from noflite.models.auto.weighting import effective_rows, own_arm, weights_of
from noflite.models.noflite.flows import Flow, Sigmoidal
from noflite.models.noflite.network import NofliteNetwork
from noflite.models.noflite.priors import NormalPrior
from noflite.observed import Observed
from noflite.training.batches import Draw, column, covariates, row_mean
from noflite.training.inference import evaluate
from noflite.training.layers import Tensors, column_penalty
from noflite.training.network import Member, Update
from noflite.training.optimizers import Optimizer
from noflite.training.stack import Weights
from noflite.training.trainer import complete_groups, train

_FOLDS = 3
_STEPS = 200
_BATCH_SIZE = 512
_LEARNING_RATE = 0.06
_SPARSITIES = (1000.0, 6.0, 2.0)  # the first leaves no column, so that distribution is the same for every row
_CHARGE = 4.0  # the held-out log-likelihood that a flow, or a dependence on the row, must add


@dataclass(frozen=True)
class NoiseNetwork(NofliteNetwork):
    """A small NOFLITE network for the residuals.

    Attributes
    ----------
    censored : bool
        Whether a residual is known only to lie in an interval, as it is under the ordered probit.
    """

    censored: bool

    @classmethod
    def of(cls, columns: int, flow_layers: int, censored: bool) -> NoiseNetwork:
        """Make one with this many inputs and sigmoidal flow layers."""
        return cls(
            batch_size=_BATCH_SIZE,
            columns=columns,
            per_arm=True,
            hidden=6,
            balancer_layers=1,
            encoder_layers=0,
            prior_layers=1,
            prior=NormalPrior(),
            flow=Flow(Sigmoidal(4), flow_layers),
            conditioning="x",
            conditioner=(),
            noisy_x=False,
            anneal=True,
            censored=censored,
        )

    def stages(self) -> list[list[Update]]:
        """Train in one stage, on batches that are split evenly by arm."""
        optimizer = Optimizer(l1="l1", clip=3.0, anneal=True)
        return [[Update(self.loss, {"net": optimizer}, {"rows": Draw("rows", (2, self.arm_batch))})]]

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        """Give each member's weighted mean negative log-likelihood, plus the penalty that removes useless inputs."""
        outputs = self._outputs(weights, self._balancer(weights, covariates(batch)))
        fit = self.log_likelihood(column(batch, "low"), column(batch, "high"), *outputs)
        return column_penalty(weights[self._balancer.weight_name(0)], batch) - row_mean(
            batch, column(batch, "weight") * fit
        )

    def log_likelihood(self, low: Tensor, high: Tensor, mean: Tensor, log_scale: Tensor, raw: Tensor) -> Tensor:
        """Give each residual's log-density at `low`, or if it is censored, log(F(high) - F(low)).

        `mean` and `log_scale` are the prior's, and `raw` holds the flow's parameters.
        """
        if not self.censored:
            return self._log_density(low, mean, log_scale, raw)
        start, end = ((self.flow(bound, raw)[0] - mean) * (-log_scale).exp() for bound in (low, high))
        upper = start + end > 0  # work in the lower tail, where the CDF keeps its precision
        bounds = torch.where(upper, -end, start), torch.where(upper, -start, end)
        less, more = (torch.special.log_ndtr(bound.clamp(-30, 30)) for bound in bounds)
        return more + (-(less - more).clamp(max=-1e-6).expm1()).log()


@dataclass(frozen=True)
class Noise:
    """The distribution of the standardised residual, given a row's features and predicted means.

    Attributes
    ----------
    network : NoiseNetwork or None
        With None, the noise is standard normal.
    weights : dict of str to ndarray
    box : ndarray of shape (2, inputs)
        The training range of each input, outside which the distribution stays as it is at the edge.
    """

    network: NoiseNetwork | None
    weights: Weights
    box: Array

    def parameters(self, inputs: Array) -> Array:
        """Give the parameters of each row's noise in each arm, (rows, 2, parameters)."""
        if self.network is None:
            return np.empty((len(inputs), 2, 0))
        return evaluate(self.network.parameters, self.weights, inputs.clip(*self.box))

    def distributions(self, parameters: Array) -> list[Normal | SplineDistribution]:
        """Give each arm's distribution of the noise, from what `parameters` gave."""
        if self.network is None:
            return [Normal(np.zeros(len(parameters)), np.ones(len(parameters)))] * 2
        # Tracing a flow is slow, and often all rows have the same one.
        distinct, inverse = np.unique(parameters, axis=0, return_inverse=True)
        return [self.network.distribution(distinct[:, arm])[inverse.ravel()] for arm in (0, 1)]


def fit_noise(inputs: Array, table: Observed, bounds: Array, options: Options) -> tuple[Noise, Array]:
    """Cross-fit noise networks with and without a flow and a dependence on the row, and choose one.

    The winner has the highest held-out log-likelihood, less a charge for each of those two additions. Weights and
    clusters reduce the number of rows that this evidence counts as.

    Parameters
    ----------
    inputs : ndarray of shape (rows, inputs)
    table : Observed
        The same rows, in random order. If their outcome has two values, its mean says all, and nothing is fitted.
    bounds : ndarray of shape (rows, 2)
        The interval that holds each row's residual, or that residual twice.
    options : Options

    Returns
    -------
    noise : Noise
        The winner, fitted to all the rows.
    held_out : ndarray of shape (rows, 2, parameters)
        Each row's parameters, from the fit that never saw it.

    Raises
    ------
    Diverged
        If no candidate could be trained.
    """
    order = np.argsort(table.t, kind="stable")  # the trainer wants the controls first
    # Here the covariates are the inputs, and the "outcome" is the pair of bounds.
    rows = replace(table, x=inputs.astype(np.float32), y=bounds)[order]
    censored = bool(np.ptp(bounds, axis=1).any())
    box = np.array([rows.x.min(axis=0), rows.x.max(axis=0)])
    best = Noise(None, {}, box)
    best_parameters = best.parameters(rows.x)
    if len(np.unique(table.y)) == 2:
        return best, best_parameters

    depths = (0,) if "flows" in options.without else (0, 2)
    sparsities = _SPARSITIES[:1] if "uneven_noise" in options.without else _SPARSITIES
    candidates = list(product([NoiseNetwork.of(inputs.shape[1], depth, censored) for depth in depths], sparsities))
    folds = split(rows.t, _FOLDS, cluster=rows.cluster)
    training_sets = [*(rows[folds.training(fold)] for fold in range(_FOLDS)), rows]

    # The noise's place within an interval is unknown, so the point nearest to 0 stands for it.
    residuals = np.clip(0, *rows.y.T)
    information = effective_rows(rows, residuals - np.average(residuals, weights=rows.weight)) / len(rows)
    evidence = information * weights_of(rows)

    best_score = -np.inf if censored else float(evidence @ stats.norm.logpdf(rows.y[:, 0]))
    trained = _train(candidates, training_sets, information, options)
    for (network, sparsity), fits in zip(candidates, trained, strict=True):
        if fits is None:
            continue
        is_uneven = sparsity != _SPARSITIES[0]
        # A box of one point makes the rows' parameters exactly equal, where the penalty leaves them nearly so.
        own_box = box if is_uneven else np.tile(rows.x.mean(axis=0), (2, 1))
        noises = [Noise(network, weights, own_box) for weights in fits]
        parameters = folds.gather([noises[fold].parameters(rows.x[own]) for fold, own in enumerate(folds.held_out)])
        additions = int(network.flow.depth > 0) + int(is_uneven)
        score = float(evidence @ _log_likelihoods(network, parameters, rows)) - _CHARGE * additions
        if score > best_score:
            best, best_parameters, best_score = noises[-1], parameters, score
    if not np.isfinite(best_score):
        raise Diverged("Every model of the noise diverged.")
    return best, best_parameters.astype(np.float32)[np.argsort(order)]


def _train(
    candidates: list[tuple[NoiseNetwork, float]], training_sets: list[Observed], information: float, options: Options
) -> list[list[Weights] | None]:
    """Train each candidate on each set of rows. One that diverges on any gets None. A row is worth `information`."""
    steps = max(10, round(_STEPS * options.effort))
    tables = [
        {"x": rows.x, "low": rows.y[:, 0], "high": rows.y[:, 1], "weight": weights_of(rows)} for rows in training_sets
    ]
    members: list[Member] = []
    for network, sparsity in candidates:
        for rows, own in zip(training_sets, tables, strict=True):
            settings: dict[str, Array | float] = {"lr": _LEARNING_RATE, "shares": np.array(rows.arm_sizes) / len(rows)}
            count = information * len(rows)
            settings |= {"l1": 1 / count, "sparsity": sparsity / count, "knee": 0.05}
            seed = options.seed + len(members)
            members.append(Member(network, steps, seed, rows.arm_sizes, own, settings, options.device))
    return complete_groups(train(members, n_jobs=options.n_jobs), len(training_sets))


def _log_likelihoods(network: NoiseNetwork, parameters: Array, rows: Observed) -> Array:
    own = torch.from_numpy(own_arm(parameters, rows).T)
    low, high = torch.from_numpy(rows.y.T[:, None])
    return network.log_likelihood(low, high, own[:1], own[1:2], own[2:])[0].numpy()
