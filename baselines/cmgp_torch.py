"""CMGP's process in PyTorch, with an analytic gradient.

In the comments, r is a term of the kernel, a and b are arms, i and j are training rows, n is a new row, and d is a
column. K is the covariance of the training outcomes, noise included, and R_r is term r's matrix of correlations.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from noflite.arrays import Array
from noflite.distributions.posterior import NormalPosterior
from noflite.observed import Observed

from .cmgp_kernel import Kernel

_ROWS_AT_ONCE = 512
_SINGLE_PRECISION_CONDITION = 1e6
_LEAST_LOG_CORRELATION = -40  # far smaller correlations would be denormal numbers, on which arithmetic is slow


@dataclass(frozen=True)
class _Factorisation:
    """The lower Cholesky factor L of K = LL', and K⁻¹y, under one kernel."""

    kernel: Kernel
    root: Tensor
    solved: Tensor


class TorchProcess:
    """A `Process` that PyTorch computes.

    Parameters
    ----------
    table : Observed
        With dense covariates, a standardised outcome, and the control rows first.
    device : {"cpu", "cuda"}
    """

    def __init__(self, table: Observed, device: str) -> None:
        self.device = device
        self.centre = table.x.mean(axis=0)
        self.x = table.x - self.centre
        self.y = table.y
        controls = table.arm_sizes[0]
        self.arms = (slice(0, controls), slice(controls, None))
        self.arm_of_row = table.t.astype(int)
        self._cached: _Factorisation | None = None  # it is most of a prediction's work

    def log_likelihood(self, kernel: Kernel) -> tuple[float, Kernel]:
        """Compute the log marginal likelihood, -(y'K⁻¹y + log det K + rows log 2π) / 2, and its gradient."""
        scaled = self._tensor(self.x / kernel.lengths[:, None], self._precision(kernel))  # (r, i, d)
        correlations = _correlations(scaled, scaled)
        factors = self._factorise(self._combine(correlations, kernel.amplitudes()), kernel)
        value = -(_to_numpy(factors.solved) @ self.y + len(self.y) * np.log(2 * np.pi)) / 2
        value -= factors.root.diagonal().double().log().sum().item()
        return float(value), self._gradient(factors, scaled, correlations)

    def posterior(self, kernel: Kernel, x: Array) -> NormalPosterior:
        """Compute the posterior of both mean outcomes at each row of `x`.

        Let C, of shape (2, training rows), be a new row's prior covariance with the training outcomes. Its posterior
        mean is C K⁻¹ y, and its covariance is the prior's less C K⁻¹ C' = (L⁻¹C')'(L⁻¹C').
        """
        amplitudes = kernel.amplitudes()
        scaled = self._tensor(self.x / kernel.lengths[:, None])
        by_row = self._tensor(amplitudes[:, :, self.arm_of_row])  # (r, a, j)
        if self._cached is None or self._cached.kernel is not kernel:
            self._cached = self._factorise(self._covariance_by_blocks(scaled, by_row), kernel)
        means = []
        explained = []
        for start in range(0, len(x), _ROWS_AT_ONCE):
            new = self._tensor((x[start : start + _ROWS_AT_ONCE] - self.centre) / kernel.lengths[:, None])
            cross = torch.einsum("rnj,raj->naj", _correlations(new, scaled), by_row)
            whitened = torch.linalg.solve_triangular(self._cached.root, cross.flatten(0, 1).T, upper=False)
            whitened = whitened.T.unflatten(0, (-1, 2))
            means.append(_to_numpy(cross @ self._cached.solved))
            explained.append(_to_numpy(whitened @ whitened.mT))
        return NormalPosterior(np.concatenate(means), amplitudes.sum(axis=0) - np.concatenate(explained), kernel.noise)

    def _precision(self, kernel: Kernel) -> torch.dtype:
        """Choose single precision, which takes half the time, while a bound on K's condition number allows it."""
        reach = 1 + np.max(self.x**2 @ kernel.lengths.T**-2.0)  # the kernel's own rounding error grows with it
        condition = (len(self.y) + reach) * kernel.amplitudes().sum(axis=0).max() / kernel.noise.min()
        return torch.float32 if condition < _SINGLE_PRECISION_CONDITION else torch.float64

    def _gradient(self, factors: _Factorisation, scaled: Tensor, correlations: Tensor) -> Kernel:
        """Differentiate the log marginal likelihood. This overwrites the correlations.

        With v = K⁻¹y, its gradient with respect to K is G = (vv' - K⁻¹) / 2. With the amplitudes A, the scaled
        covariates z, and a and b for the arms of rows i and j, the chain rule gives::

            by A_r[a, b]       the sum of G_ij R_rij over the rows i of arm a and j of arm b
            by lengths[r, d]   2 Σ_ij G_ij R_rij A_r[a, b] z_rid (z_rid - z_rjd) / lengths[r, d]
            by noise[a]        the sum of G_ii over the rows i of arm a
        """
        kernel = factors.kernel
        inverse = torch.cholesky_inverse(factors.root.T, upper=True).T
        by_covariance = inverse.addr_(factors.solved, factors.solved, beta=-0.5, alpha=0.5)
        weighted = correlations.mul_(by_covariance)

        # One product gives both sums that are needed: sums[b, r, i] = Σ over j in arm b of G_ij R_rij (z_rj, 1).
        with_ones = torch.cat([scaled, torch.ones_like(scaled[..., :1])], dim=2)
        sums = _to_numpy(torch.stack([with_ones[:, arm].mT @ weighted[:, arm] for arm in self.arms]).mT)
        by_amplitude = np.stack([sums[:, :, arm, -1].sum(axis=2).T for arm in self.arms], axis=1)
        by_coupling = kernel.variances[:, None, None] * by_amplitude
        totals = np.einsum("rib,brid->rid", kernel.amplitudes()[:, self.arm_of_row], sums)
        z = _to_numpy(scaled)
        return Kernel(
            lengths=2 * (z * (z * totals[..., -1:] - totals[..., :-1])).sum(axis=1) / kernel.lengths,
            variances=(by_amplitude * kernel.coupling()).sum(axis=(1, 2)),
            mixing=2 * np.einsum("rab,rb->ra", by_coupling, kernel.mixing),
            own=by_coupling.diagonal(axis1=1, axis2=2),
            noise=np.array([by_covariance.diagonal()[arm].sum().item() for arm in self.arms]),
        )

    def _combine(self, correlations: Tensor, amplitudes: Array) -> Tensor:
        """Compute K without its noise, Σ_r A_r[a, b] R_r, from correlations that are already at hand."""
        covariance = torch.empty_like(correlations[0])
        for a, rows in enumerate(self.arms):
            for b, columns in enumerate(self.arms):
                block = torch.mul(correlations[0, rows, columns], amplitudes[0, a, b], out=covariance[rows, columns])
                block.add_(correlations[1, rows, columns], alpha=amplitudes[1, a, b])
        return covariance

    def _covariance_by_blocks(self, scaled: Tensor, by_row: Tensor) -> Tensor:
        """Compute the same a few rows at a time, so that a large table's correlations never all take up memory."""
        covariance = scaled.new_empty(len(self.y), len(self.y))
        for start in range(0, len(self.y), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            covariance[rows] = _correlations(scaled[:, rows], scaled).mul_(by_row[:, self.arm_of_row[rows]]).sum(0)
        return covariance

    def _factorise(self, covariance: Tensor, kernel: Kernel) -> _Factorisation:
        """Add the noise to the covariance in place, which makes it K, and factorise it."""
        covariance.diagonal().add_(self._tensor(kernel.noise[self.arm_of_row], covariance.dtype))
        root = torch.linalg.cholesky(covariance.T)  # it is symmetric, and LAPACK wants columns
        half_solved = torch.linalg.solve_triangular(root, self._tensor(self.y[:, None], root.dtype), upper=False)
        solved = torch.linalg.solve_triangular(root.T, half_solved, upper=True)[:, 0]
        return _Factorisation(kernel, root, solved)

    def _tensor(self, array: Array, dtype: torch.dtype = torch.float64) -> Tensor:
        return torch.tensor(array, dtype=dtype, device=self.device)


def _to_numpy(tensor: Tensor) -> Array:
    return tensor.double().cpu().numpy()


def _correlations(first: Tensor, second: Tensor) -> Tensor:
    """Compute exp(-‖u - v‖² / 2) for each term's rows u of `first` and v of `second`, with shape (r, u, v).

    The exponent is the inner product of (u, -‖u‖² / 2, 1) and (v, 1, -‖v‖² / 2), so one matrix product gives it.
    """
    first_norms = -first.square().sum(2, keepdim=True) / 2
    second_norms = -second.square().sum(2, keepdim=True) / 2
    left = torch.cat([first, first_norms, torch.ones_like(first_norms)], dim=2)
    right = torch.cat([second, torch.ones_like(second_norms), second_norms], dim=2)
    correlations = first.new_empty(len(first), first.shape[1], second.shape[1])
    for term, matrix in enumerate(correlations):  # one at a time, to stay in the cache
        torch.mm(left[term], right[term].T, out=matrix).clamp_(_LEAST_LOG_CORRELATION, 0).exp_()
    return correlations
