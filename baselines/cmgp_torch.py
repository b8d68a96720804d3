"""CMGP's process in PyTorch, with an analytic gradient."""

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array
from noflite.data.observed import Observed
from noflite.distributions.posterior import NormalPosterior

from .cmgp_kernel import Kernel

_ROWS_AT_ONCE = 512
_SINGLE_PRECISION_CONDITION = 1e6


class TorchProcess:
    def __init__(self, table: Observed, device: str) -> None:
        self.device, self.centre = device, table.x.mean(axis=0)
        self.x, self.y = table.x - self.centre, table.y
        controls = table.arm_sizes[0]
        self.arms = (slice(0, controls), slice(controls, None))
        self.arm_of_row = table.t.astype(int)
        self._kept: tuple[Kernel, Tensor, Tensor] | None = None  # the factor is most of a prediction's work

    def log_likelihood(self, kernel: Kernel) -> tuple[float, Kernel]:
        """With a = K^-1 y, the gradient is tr((aa' - K^-1) dK) / 2.

        Single precision takes half the time, and is used while a bound on K's condition number allows it.
        """
        coupling = kernel.coupling()
        weights = kernel.variances[:, None, None] * coupling
        reach = 1 + np.max(self.x**2 @ kernel.lengths.T**-2.0)  # the kernel's own rounding error grows with it
        condition = (len(self.y) + reach) * weights.sum(axis=0).max() / kernel.noise.min()
        dtype = torch.float32 if condition < _SINGLE_PRECISION_CONDITION else torch.float64
        scaled = self._tensor(self.x / kernel.lengths[:, None], dtype)
        shapes = _correlations(scaled, scaled)
        root, solved = self._factor(self._combine(shapes, weights), kernel)
        value = -(solved.double().cpu().numpy() @ self.y + len(self.y) * np.log(2 * np.pi)) / 2
        value -= root.diagonal().double().log().sum().item()

        pull = torch.cholesky_inverse(root.T, upper=True).T.addr_(solved, solved, beta=-0.5, alpha=0.5)
        shapes *= pull
        with_ones = torch.cat([scaled, torch.ones_like(scaled[..., :1])], dim=2)
        # sums[b][r, i] = sum over the rows j of arm b of shapes[r, i, j] (scaled[r, j], 1)
        sums = torch.stack([with_ones[:, arm].mT @ shapes[:, arm] for arm in self.arms]).mT.double().cpu().numpy()
        by_weight = np.stack([sums[:, :, arm, -1].sum(axis=2).T for arm in self.arms], axis=1)
        totals = np.einsum("rib,brid->rid", weights[:, self.arm_of_row], sums)
        points = scaled.double().cpu().numpy()
        by_coupling = kernel.variances[:, None, None] * by_weight
        return float(value), Kernel(
            lengths=2 * (points * (points * totals[..., -1:] - totals[..., :-1])).sum(axis=1) / kernel.lengths,
            variances=(by_weight * coupling).sum(axis=(1, 2)),
            mixing=2 * np.einsum("rab,rb->ra", by_coupling, kernel.mixing),
            own=by_coupling.diagonal(axis1=1, axis2=2),
            noise=np.array([pull.diagonal()[arm].sum().item() for arm in self.arms]),
        )

    def posterior(self, kernel: Kernel, x: Array) -> NormalPosterior:
        weights = kernel.variances[:, None, None] * kernel.coupling()
        scaled = self._tensor(self.x / kernel.lengths[:, None])
        by_row = self._tensor(weights[:, :, self.arm_of_row])
        if self._kept is None or self._kept[0] is not kernel:
            covariance = scaled.new_empty(len(self.y), len(self.y))
            for start in range(0, len(self.y), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                covariance[rows] = _correlations(scaled[:, rows], scaled).mul_(by_row[:, self.arm_of_row[rows]]).sum(0)
            self._kept = kernel, *self._factor(covariance, kernel)
        _, root, solved = self._kept
        means, explained = [], []
        for start in range(0, len(x), _ROWS_AT_ONCE):
            new = self._tensor((x[start : start + _ROWS_AT_ONCE] - self.centre) / kernel.lengths[:, None])
            cross = torch.einsum("rnj,raj->naj", _correlations(new, scaled), by_row)
            whitened = torch.linalg.solve_triangular(root, cross.flatten(0, 1).T, upper=False).T.unflatten(0, (-1, 2))
            means.append((cross @ solved).cpu().numpy())
            explained.append((whitened @ whitened.mT).cpu().numpy())
        return NormalPosterior(np.concatenate(means), weights.sum(axis=0) - np.concatenate(explained), kernel.noise)

    def _combine(self, shapes: Tensor, weights: Array) -> Tensor:
        covariance = torch.empty_like(shapes[0])
        for a, rows in enumerate(self.arms):
            for b, columns in enumerate(self.arms):
                block = torch.mul(shapes[0, rows, columns], weights[0, a, b], out=covariance[rows, columns])
                block.add_(shapes[1, rows, columns], alpha=weights[1, a, b])
        return covariance

    def _factor(self, covariance: Tensor, kernel: Kernel) -> tuple[Tensor, Tensor]:
        """The Cholesky factor once the noise is added, and K^-1 y."""
        covariance.diagonal().add_(self._tensor(kernel.noise[self.arm_of_row], covariance.dtype))
        root = torch.linalg.cholesky(covariance.T)  # symmetric, and LAPACK wants columns
        half = torch.linalg.solve_triangular(root, self._tensor(self.y[:, None], root.dtype), upper=False)
        return root, torch.linalg.solve_triangular(root.T, half, upper=True)[:, 0]

    def _tensor(self, array: Array, dtype: torch.dtype = torch.float64) -> Tensor:
        return torch.tensor(array, dtype=dtype, device=self.device)


def _correlations(first: Tensor, second: Tensor) -> Tensor:
    """exp(-|u - v|^2 / 2) for rows u and v, with the squares folded into the one matrix product."""
    halves = [-points.square().sum(2, keepdim=True) / 2 for points in (first, second)]
    left = torch.cat([first, halves[0], torch.ones_like(halves[0])], dim=2)
    right = torch.cat([second, torch.ones_like(halves[1]), halves[1]], dim=2)
    shapes = first.new_empty(len(first), first.shape[1], second.shape[1])
    for term, shape in enumerate(shapes):  # one at a time, to stay in the cache
        torch.mm(left[term], right[term].T, out=shape).clamp_(-40, 0).exp_()
    return shapes
