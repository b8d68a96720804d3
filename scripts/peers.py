"""Other implementations (peers), which bench.py times beside noflite.

Each function fits one to a table, and gives a function that predicts the CATE from covariates. A peer of one of
noflite's own methods has the network sizes and steps of noflite's settings for IHDP.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from plain_noflite import PlainNoflite
from torch import Tensor

from noflite.arrays import Array
from noflite.harness.composing import compose
from noflite.harness.seeding import SplitId
from noflite.observed import Observed

Effects = Callable[[Array], Any]
Peer = Callable[[Observed], Effects]


def plain_pytorch_loop(table: Observed) -> Effects:
    """Fit NOFLITE without a flow, by an ordinary PyTorch training loop."""
    x, t, y = _tensors(table.x, table.t, table.y)
    model = PlainNoflite(x.shape[1])
    model.fit(x, y, t > 0)

    def mean(arm: int, new: Array) -> Tensor:
        return model.mean[arm](model.encoder[arm](model.balancer(*_tensors(new))))

    return lambda new: mean(1, new) - mean(0, new)


def cmgp_package(table: Observed) -> Effects:
    """Fit the CMGP of the `cmgp` package."""
    from cmgp import CMGP

    return CMGP(table.x, table.t.astype(int), table.y, max_gp_iterations=_ours("cmgp")["evaluations"]).predict


def pyro_cevae(table: Observed) -> Effects:
    """Fit Pyro's CEVAE. Its networks all have three layers here, where noflite's have two to four."""
    import pyro
    from pyro.contrib.cevae import CEVAE

    ours = _ours("cevae")
    x, t, y = _tensors(table.x, table.t, table.y)
    pyro.clear_param_store()
    model = CEVAE(x.shape[1], "normal", latent_dim=ours["latent"], hidden_dim=ours["hidden"], num_layers=3)
    epochs = ours["steps"] // math.ceil(len(table) / ours["batch_size"])
    with pyro.validation_enabled(False):
        model.fit(x, t, (y - y.mean()) / y.std(), epochs, ours["batch_size"], log_every=0)
    return lambda new: model.ite(*_tensors(new)) * y.std()


def ganite_package(table: Observed) -> Effects:
    """Fit the GANITE of the `ganite` package. Its second stage has no critic, so it does less work than noflite's."""
    from ganite import Ganite

    ours = _ours("ganite")
    sizes = {"dim_hidden": ours["hidden"], "depth": 1, "minibatch_size": ours["batch_size"]}
    model = Ganite(*_tensors(table.x, table.t, table.y), **sizes, num_iterations=ours["steps"], num_discr_iterations=2)
    return lambda new: model(*_tensors(new))


def econml_causal_forest(table: Observed) -> Effects:
    """Fit EconML's causal forest, at its defaults."""
    from econml.dml import CausalForestDML

    return CausalForestDML(discrete_treatment=True, n_jobs=1, random_state=0).fit(table.y, table.t, X=table.x).effect


def stochtree_bart(table: Observed) -> Effects:
    """Fit stochtree's BART, as `model=bart` calls it."""
    model = compose(["dataset=acic2016_10", "model=bart"]).estimator(SplitId(0))
    model.fit_observed(table)
    return model.effect


def _ours(model: str) -> dict[str, Any]:
    """Give noflite's settings of a model for IHDP."""
    return compose([f"model={model}"]).config["model"]


def _tensors(*arrays: Array) -> tuple[Tensor, ...]:
    return tuple(torch.tensor(part, dtype=torch.float32) for part in arrays)
