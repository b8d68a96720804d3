"""Outcomes as a normal posterior over the two means, plus independent noise."""

from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.distributions.analytic import Normal
from noflite.distributions.difference import check_rho


@dataclass(frozen=True)
class NormalPosterior:
    """`means` is (rows, 2), `covariances` (rows, 2, 2) and `noise`, the two variances, (2,). Control comes first."""

    means: Array
    covariances: Array
    noise: Array

    def rescaled(self, shift: float, scale: float) -> "NormalPosterior":
        return NormalPosterior(shift + scale * self.means, scale**2 * self.covariances, scale**2 * self.noise)

    def outcomes(self) -> tuple[Normal, Normal]:
        scales = np.sqrt(np.maximum(self.covariances.diagonal(axis1=1, axis2=2), 0) + self.noise)
        return Normal(self.means[:, 0], scales[:, 0]), Normal(self.means[:, 1], scales[:, 1])

    def effect(self, rho: float) -> Normal:
        """What is unknown about both means alike cancels. `rho` is the correlation of the two noises."""
        check_rho(rho)
        control, treated = self.outcomes()
        unknown = np.einsum("a,nab,b->n", [-1, 1], self.covariances, [-1, 1])
        variance = unknown + self.noise.sum() - 2 * rho * np.prod(np.sqrt(self.noise))
        scale = np.sqrt(np.maximum(variance, 1e-12 * self.noise.sum()))
        return Normal(treated.loc - control.loc, scale, treated=treated, control=control)
