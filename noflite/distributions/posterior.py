"""Outcomes as a normal posterior over the two means, plus independent noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.distributions.analytic import Normal
from noflite.distributions.uncertain import UncertainEffect

_CONTRAST = (-1, 1)  # treated minus control


@dataclass(frozen=True)
class NormalPosterior:
    """What a Bayesian regression knows of each row's two potential outcomes. Control comes first on every axis of 2.

    Parameters
    ----------
    means : ndarray of shape (rows, 2)
        The posterior means of the two expected outcomes.
    covariances : ndarray of shape (rows, 2, 2)
        Their posterior covariances.
    noise : ndarray of shape (2,)
        The variance of each arm's outcome about its expectation.
    """

    means: Array
    covariances: Array
    noise: Array

    def rescaled(self, shift: float, scale: float) -> NormalPosterior:
        """Give the posterior of shift + scale * Y, for both outcomes Y."""
        return NormalPosterior(shift + scale * self.means, scale**2 * self.covariances, scale**2 * self.noise)

    def outcomes(self) -> tuple[Normal, Normal]:
        """Give the posterior predictive distributions of the control and the treated outcome."""
        scales = np.sqrt(np.maximum(self.covariances.diagonal(axis1=1, axis2=2), 0) + self.noise)
        return Normal(self.means[:, 0], scales[:, 0]), Normal(self.means[:, 1], scales[:, 1])

    def effect(self, rho: float) -> UncertainEffect:
        """Give the posterior predictive distribution of the effect.

        With C a row's covariance and v the noise, its variance is C00 + C11 - 2 C01 + v0 + v1 - 2 rho sqrt(v0 v1). So
        uncertainty that the two means share cancels, and `rho` cancels none.

        Parameters
        ----------
        rho : float
            The correlation of the two arms' noise.

        Returns
        -------
        UncertainEffect
            It is normal.
        """
        control, treated = self.outcomes()
        exact = [Normal(self.means[:, arm], np.full(len(control), np.sqrt(self.noise[arm]))) for arm in (0, 1)]
        epistemic = np.maximum(np.einsum("a,nab,b->n", _CONTRAST, self.covariances, _CONTRAST), 0)
        mean = treated.loc - control.loc
        return UncertainEffect(exact[1], exact[0], rho, mean, epistemic, treated=treated, control=control)
