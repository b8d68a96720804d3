"""The law of what the means leave unexplained: small NOFLITEs, of which held-out likelihood picks one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array
from noflite.distributions import Gridded, Normal
from noflite.errors import Diverged
from noflite.models.flows import Flow, Sigmoidal
from noflite.models.network import NofliteNetwork
from noflite.models.priors import NormalPrior
from noflite.training.batches import Draw, column, covariates, row_mean
from noflite.training.inference import evaluate
from noflite.training.layers import Tensors, column_penalty
from noflite.training.learner import Member, Update
from noflite.training.optimizers import Optimizer
from noflite.training.stack import Weights
from noflite.training.trainer import train

_FOLDS = 3
_SPARSITIES = (1000.0, 6.0, 2.0)  # the first leaves no column, so that law is the same for every row
_STEP_UP = 4.0  # the held-out log-likelihood that a flow, or a dependence on the row, must add


@dataclass(frozen=True)
class NoiseNetwork(NofliteNetwork):
    """With `censored`, a row's value is known only to lie between its `low` and its `high`."""

    censored: bool

    @classmethod
    def of(cls, columns: int, flow_layers: int, censored: bool) -> NoiseNetwork:
        return cls(
            batch_size=512,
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
        optimizer = Optimizer(l1="l1", clip=3.0, anneal=True)
        return [[Update(self.loss, {"net": optimizer}, {"rows": Draw("rows", (2, self.arm_batch))})]]

    def loss(self, weights: Tensors, batch: Tensors) -> Tensor:
        outputs = self._outputs(weights, self._balancer(weights, covariates(batch)))
        fit = self.log_likelihood(column(batch, "low"), column(batch, "high"), *outputs)
        return column_penalty(weights[self._balancer.weight_name(0)], batch) - row_mean(batch, fit)

    def log_likelihood(self, low: Tensor, high: Tensor, mean: Tensor, log_scale: Tensor, raw: Tensor) -> Tensor:
        if not self.censored:
            return self._log_density(low, mean, log_scale, raw)
        start, end = ((self.flow(bound, raw)[0] - mean) * (-log_scale).exp() for bound in (low, high))
        upper = start + end > 0  # work in the lower tail, where the CDF keeps its precision
        bounds = torch.where(upper, -end, start), torch.where(upper, -start, end)
        less, more = (torch.special.log_ndtr(bound.clamp(-30, 30)) for bound in bounds)
        return more + (-(less - more).clamp(max=-1e-6).expm1()).log()


@dataclass(frozen=True)
class Noise:
    """Without a network, the standard normal."""

    network: NoiseNetwork | None
    weights: Weights
    box: Array
    """The training range of each column, outside which the law stays as it is at the edge."""

    @classmethod
    def fit(
        cls,
        x: Array,
        t: Array,
        bounds: Array,
        without: Sequence[str],
        steps: int,
        seed: int,
        device: str,
        n_jobs: int | None,
    ) -> Noise:
        """`bounds` is (rows, 2): the interval that holds each row's value, or that value twice. Rows are shuffled."""
        order = np.argsort(t, kind="stable")
        x, t, bounds = x[order].astype(np.float32), t[order], bounds[order]
        censored, box = bool(np.ptp(bounds, axis=1).any()), np.array([x.min(axis=0), x.max(axis=0)])
        fold = np.arange(len(t)) % _FOLDS
        depths = (0,) if "flows" in without else (0, 2)
        sparsities = _SPARSITIES[:1] if "uneven_noise" in without else _SPARSITIES
        designs = [(NoiseNetwork.of(x.shape[1], depth, censored), s) for depth in depths for s in sparsities]
        parts = []
        for held in range(_FOLDS + 1):  # the last holds nothing out
            rows = fold != held
            parts.append((np.bincount(t[rows]), {"x": x[rows], "low": bounds[rows, 0], "high": bounds[rows, 1]}))
        members: list[Member] = []
        for network, sparsity in designs:
            for sizes, tables in parts:
                penalties = {"l1": 1 / sizes.sum(), "sparsity": sparsity / sizes.sum(), "knee": 0.05}
                settings = {"lr": 0.04, "shares": sizes / sizes.sum(), **penalties}
                members.append(
                    Member(network, steps, seed + len(members), tuple(sizes.tolist()), tables, settings, device)
                )
        trained = train(members, n_jobs=n_jobs)

        best, best_score = cls(None, {}, box), -np.inf
        if not censored:
            best_score = float(Normal(np.zeros(1), np.ones(1)).log_prob(bounds[:, 0]).sum())
        for index, (network, sparsity) in enumerate(designs):
            fits = [fit for fit in trained[index * len(parts) :][: len(parts)] if not isinstance(fit, Diverged)]
            if len(fits) == len(parts):
                held_out = (fold == held for held in range(_FOLDS))
                score = sum(_score(network, fit, x[r], t[r], bounds[r]) for fit, r in zip(fits, held_out, strict=False))
                score -= _STEP_UP * (bool(network.flow.depth) + (sparsity != _SPARSITIES[0]))
                if score > best_score:
                    best, best_score = cls(network, fits[-1], box), score
        if not np.isfinite(best_score):
            raise Diverged("Every model of the noise diverged.")
        return best

    def laws(self, x: Array) -> list[Normal | Gridded]:
        """One for each arm."""
        if self.network is None:
            return [Normal(np.zeros(len(x)), np.ones(len(x)))] * 2
        parameters = evaluate(self.network.parameters, self.weights, x.clip(*self.box))
        return [self.network.law(parameters[:, arm]) for arm in (0, 1)]


def _score(network: NoiseNetwork, weights: Weights, x: Array, t: Array, bounds: Array) -> float:
    own = torch.from_numpy(evaluate(network.parameters, weights, x)[np.arange(len(t)), t.astype(int)].T)
    low, high = torch.from_numpy(bounds.T[:, None])
    return float(network.log_likelihood(low, high, own[:1], own[1:2], own[2:]).sum())
