"""NOFLITE without a flow as an ordinary PyTorch model: the reference for speed and for a stacked step."""

from itertools import pairwise

import torch
from torch import Tensor, nn


def layers(*sizes: int, activate_last: bool) -> nn.Sequential:
    modules = [module for pair in pairwise(sizes) for module in (nn.Linear(*pair), nn.ELU())]
    return nn.Sequential(*(modules if activate_last else modules[:-1]))


class PlainNoflite(nn.Module):
    """The paper's T-network for IHDP."""

    def __init__(self, columns: int, lr: float = 5e-4, l1: float = 1e-3, l2: float = 5e-4, mmd: float = 1.0) -> None:
        super().__init__()
        self.balancer = layers(columns, 16, 16, activate_last=True)
        self.encoder = nn.ModuleList(layers(16, 16, 16, 16, activate_last=True) for _ in range(2))
        self.mean = nn.ModuleList(layers(16, 16, 1, activate_last=False) for _ in range(2))
        self.log_scale = nn.ModuleList(layers(16, 16, 1, activate_last=False) for _ in range(2))
        self.l1, self.mmd = l1, mmd
        self.optimizer = torch.optim.Adam(self.parameters(), lr, weight_decay=l2)

    def step(self, x: Tensor, y: Tensor, t: Tensor, shares: Tensor) -> None:
        """`shares` weights each arm's mean log-likelihood."""
        phi = self.balancer(x)
        loss = self.mmd * (phi[t].mean(0) - phi[~t].mean(0)).square().sum()
        for arm, rows in enumerate((~t, t)):
            code = self.encoder[arm](phi[rows])
            distribution = torch.distributions.Normal(self.mean[arm](code), self.log_scale[arm](code).exp())
            loss = loss - shares[arm] * distribution.log_prob(y[rows, None]).mean()
        loss = loss + self.l1 * sum(weight.abs().sum() for weight in self.parameters())
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters(), 10.0)
        self.optimizer.step()

    def fit(self, x: Tensor, y: Tensor, t: Tensor, steps: int = 5000) -> None:
        shares = torch.stack([(~t).float().mean(), t.float().mean()])
        for _ in range(steps):
            rows = torch.randint(len(y), (128,))
            self.step(x[rows], y[rows] + 0.5 * torch.randn(128), t[rows], shares)
