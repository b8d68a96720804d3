"""Bayesian model averaging over sparse linear regressions, by sequential Monte Carlo (Del Moral et al., 2006).

A model is a few distinct terms, each with a normal coefficient of mean 0. Half of the prior is on the model without
any, so a term must earn its place. Given the terms, the coefficients are integrated out exactly.

Each *particle* is a model. It starts empty, and gains one term in each round, drawn in proportion to that term's prior
times its Bayes factor. The sum of those products estimates the evidence for models of the next size. Strong terms are
nearly always drawn first, so the other orders of a large model go uncounted, which errs towards smaller models.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from noflite.arrays import Array

_SCALES = {0.15: 0.7, 0.5: 0.2, 2.0: 0.1}  # a coefficient's prior SD, with its probability
_NO_TERM = 0.5  # the prior probability of the empty model
_ONE_MORE = 0.65  # and that a model with some terms has one more
_MOST_TERMS = 12
_LEAST_ROUNDS = 3
_PARTICLES = 64
_HOPELESS = 3.0  # no larger models are sought once the log evidence is this far below the best
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True)
class _Models:
    """Equally likely draws among the models of one size and one prior scale.

    Attributes
    ----------
    terms : ndarray of int, of shape (particles, size)
    scale : float
    log_mass : float
        The log of the posterior probability of all such models, up to a constant.
    """

    terms: Array
    scale: float
    log_mass: float


def sparse_posterior(gram: Array, moments: Array, priors: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Give the posterior of the coefficients b in the regression y = X b + standard normal noise.

    Parameters
    ----------
    gram : ndarray of shape (terms, terms)
        X'X. The columns must be scaled so that a coefficient of 0.15 is a typical one and 2 a very large one.
    moments : ndarray of shape (terms,)
        X'y.
    priors : ndarray of shape (terms,)
        The probability that a model's next term is this one. They sum to at most 1.
    rng : numpy.random.Generator

    Returns
    -------
    mean : ndarray of shape (terms,)
    covariance : ndarray of shape (terms, terms)
        It includes the doubt about which terms belong.
    """
    groups = [_Models(np.zeros((1, 0), int), 1.0, np.log(_NO_TERM))]
    for scale, probability in _SCALES.items():
        groups += _grow(gram, moments, priors, scale, np.log(probability * (1 - _NO_TERM)), rng)
    shares = softmax([group.log_mass for group in groups])
    shares[shares < _NEGLIGIBLE] = 0
    shares /= shares.sum()

    mean, second_moment = np.zeros(len(moments)), np.zeros(gram.shape)
    for group, share in zip(groups[1:], shares[1:], strict=True):
        if share:
            pairs = group.terms[:, :, np.newaxis], group.terms[:, np.newaxis]
            covariances = np.linalg.inv(gram[pairs] + np.eye(group.terms.shape[1]) / group.scale**2)
            means = covariances @ moments[group.terms][:, :, np.newaxis]
            np.add.at(mean, group.terms, share / _PARTICLES * means[:, :, 0])
            np.add.at(second_moment, pairs, share / _PARTICLES * (covariances + means * means.mT))
    return mean, second_moment - np.outer(mean, mean)


def _grow(
    gram: Array, moments: Array, priors: Array, scale: float, log_mass: float, rng: np.random.Generator
) -> list[_Models]:
    """Draw models of each size in turn, under one prior scale whose log prior probability is `log_mass`.

    For each particle and each term that it lacks, p is that term's posterior precision if it were added, and s its
    moment with the particle's residual. Its log Bayes factor is s² / (2 p) - log(p scale²) / 2. Adding a term updates
    both by one row of the Cholesky factor.
    """
    precisions = np.diag(gram)[np.newaxis] + scale**-2
    scores = moments[np.newaxis]
    cholesky = np.zeros((1, 0, len(moments)))
    terms = np.zeros((1, 0), int)
    groups: list[_Models] = []
    for _ in range(min(_MOST_TERMS, len(moments))):
        log_weights = np.log(priors) + scores**2 / (2 * precisions) - np.log(precisions * scale**2) / 2
        np.put_along_axis(log_weights, terms, -np.inf, axis=1)
        peak = log_weights.max()
        totals = np.exp(log_weights - peak).cumsum()
        log_mass += peak + np.log(totals[-1] / len(terms))
        # Systematic resampling, over all pairs of a particle and its next term.
        draws = totals.searchsorted((np.arange(_PARTICLES) + rng.random()) / _PARTICLES * totals[-1])
        parents, added = np.divmod(draws, len(moments))
        terms = np.column_stack([terms[parents], added])

        groups.append(_Models(terms, scale, log_mass + np.log(1 - _ONE_MORE)))
        if len(groups) >= _LEAST_ROUNDS and groups[-1].log_mass < max(group.log_mass for group in groups) - _HOPELESS:
            break
        log_mass += np.log(_ONE_MORE)

        pivots = np.sqrt(precisions[parents, added])[:, np.newaxis]
        earlier = cholesky[parents]
        rows = (gram[added] - (cholesky[parents, :, added][:, np.newaxis] @ earlier)[:, 0]) / pivots
        scores = scores[parents] - rows * scores[parents, added][:, np.newaxis] / pivots
        precisions = np.maximum(precisions[parents] - rows**2, scale**-2)
        cholesky = np.concatenate([earlier, rows[:, np.newaxis]], axis=1)
    return groups
