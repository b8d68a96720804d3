"""Other implementations, fitted with the network sizes and steps that noflite's settings for IHDP have."""

import math

import torch
from plain_noflite import PlainNoflite
from torch import Tensor

from noflite.harness.app import compose
from noflite.observed import Observed


def plain_pytorch_loop(table: Observed) -> None:
    x, t, y = _tensors(table)
    PlainNoflite(x.shape[1]).fit(x, y, t > 0)


def cmgp_package(table: Observed) -> None:
    from cmgp import CMGP

    CMGP(
        table.x, table.t.astype(int), table.y, max_gp_iterations=compose(["model=cmgp"]).config["model"]["evaluations"]
    )


def pyro_cevae(table: Observed) -> None:
    """Pyro's networks all have one depth; noflite's have two to four layers."""
    import pyro
    from pyro.contrib.cevae import CEVAE

    ours, (x, t, y) = compose(["model=cevae"]).config["model"], _tensors(table)
    pyro.clear_param_store()
    model = CEVAE(x.shape[1], "normal", latent_dim=ours["latent"], hidden_dim=ours["hidden"], num_layers=3)
    epochs = ours["steps"] // math.ceil(len(table) / ours["batch_size"])
    with pyro.validation_enabled(False):
        model.fit(x, t, (y - y.mean()) / y.std(), epochs, ours["batch_size"], log_every=0)


def ganite_package(table: Observed) -> None:
    """The package's second stage has no critic, so it does less work than noflite's."""
    from ganite import Ganite

    ours = compose(["model=ganite"]).config["model"]
    sizes = {"dim_hidden": ours["hidden"], "depth": 1, "minibatch_size": ours["batch_size"]}
    Ganite(*_tensors(table), **sizes, num_iterations=ours["steps"], num_discr_iterations=2)


def _tensors(table: Observed) -> tuple[Tensor, ...]:
    return tuple(torch.tensor(part, dtype=torch.float32) for part in (table.x, table.t, table.y))
