"""NOFLITE without a flow as an ordinary PyTorch model: the reference for speed and for a stacked step."""

from itertools import pairwise

import torch
from torch import Tensor, nn

_BATCH_SIZE = 128
_OUTCOME_NOISE = 0.5  # the SD of the fresh noise that each batch's outcomes get
_LARGEST_GRADIENT_NORM = 10.0


def layers(*sizes: int, activate_last: bool) -> nn.Sequential:
    """Make linear layers of these sizes with an ELU after each, or after all but the last."""
    modules: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        modules += [nn.Linear(inputs, outputs), nn.ELU()]
    return nn.Sequential(*(modules if activate_last else modules[:-1]))


class PlainNoflite(nn.Module):
    """The paper's network for IHDP, a T-learner: the arms share the balancer, and each has its own normal prior.

    Parameters
    ----------
    columns : int
        The number of covariates.
    lr : float, default=5e-4
        Adam's learning rate.
    l1, l2 : float, default=1e-3 and 5e-4
        The penalty on the weights' absolute values, and Adam's weight decay.
    mmd : float, default=1.0
        The penalty on the squared distance between the arms' mean representations.
    """

    def __init__(self, columns: int, lr: float = 5e-4, l1: float = 1e-3, l2: float = 5e-4, mmd: float = 1.0) -> None:
        super().__init__()
        self.balancer = layers(columns, 16, 16, activate_last=True)
        self.encoder = nn.ModuleList(layers(16, 16, 16, 16, activate_last=True) for _ in range(2))
        self.mean = nn.ModuleList(layers(16, 16, 1, activate_last=False) for _ in range(2))
        self.log_scale = nn.ModuleList(layers(16, 16, 1, activate_last=False) for _ in range(2))
        self.l1 = l1
        self.mmd = mmd
        self.optimizer = torch.optim.Adam(self.parameters(), lr, weight_decay=l2)

    def step(self, x: Tensor, y: Tensor, t: Tensor, shares: Tensor) -> None:
        """Take one step of Adam on a batch.

        Parameters
        ----------
        x : Tensor of shape (rows, columns)
        y : Tensor of shape (rows,)
        t : Tensor of bool
            True for the treated rows.
        shares : Tensor of shape (2,)
            The weight of each arm's mean log-likelihood.
        """
        phi = self.balancer(x)
        loss = self.mmd * (phi[t].mean(0) - phi[~t].mean(0)).square().sum()
        for arm, rows in enumerate((~t, t)):
            code = self.encoder[arm](phi[rows])
            distribution = torch.distributions.Normal(self.mean[arm](code), self.log_scale[arm](code).exp())
            loss = loss - shares[arm] * distribution.log_prob(y[rows, None]).mean()
        loss = loss + self.l1 * sum(weight.abs().sum() for weight in self.parameters())
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters(), _LARGEST_GRADIENT_NORM)
        self.optimizer.step()

    def fit(self, x: Tensor, y: Tensor, t: Tensor, steps: int = 5000) -> None:
        """Train for this many steps, on random batches of the covariates, outcomes and arms."""
        shares = torch.stack([(~t).float().mean(), t.float().mean()])
        for _ in range(steps):
            rows = torch.randint(len(y), (_BATCH_SIZE,))
            self.step(x[rows], y[rows] + _OUTCOME_NOISE * torch.randn(_BATCH_SIZE), t[rows], shares)
