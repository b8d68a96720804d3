"""Bayesian model averaging over sparse linear regressions, by sequential Monte Carlo (Del Moral et al., 2006).

A model is a few distinct terms, each with a normal coefficient of mean 0. Much of the prior is on the model without
any, so a term must earn its place. A column that a model already uses is likelier to be used again. One more model has
a small linear term for every column. Given the terms, the coefficients are integrated out exactly.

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
_NO_TERM = 0.45  # the prior probability of the empty model,
_SOME_TERMS = 0.43  # of the sparse ones,
_DENSE_SCALES = {0.15: 0.06, 0.3: 0.06}  # and of the dense one, by the prior SD of the sum of its terms
_ONE_MORE = 0.65  # the probability that a sparse model has one more term
_REUSE = 0.2  # a column in use gains this much prior weight for each column of the table, where each began with 1
_MOST_TERMS = 12
_LEAST_ROUNDS = 3
_PARTICLES = 64
_HOPELESS = 3.0  # no larger models are sought once the log evidence is this far below the best
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True)
class TermPrior:
    """What is believed of the terms before the data are seen.

    Attributes
    ----------
    probabilities : ndarray of shape (terms,)
        That a model's first term is this one. They sum to at most 1.
    columns : ndarray of int, of shape (terms, 2)
        The two columns that a term reads. The second is -1 for a curve of one column.
    is_linear : ndarray of bool, of shape (terms,)
        Whether it belongs to the dense model.
    """

    probabilities: Array
    columns: Array
    is_linear: Array

    def of_next(self, terms: Array) -> Array:
        """Give the probability of each term as the next of each model, from models of shape (particles, size)."""
        count = self.columns.max(initial=0) + 1
        gains = np.ones((len(terms), count + 1))
        np.put_along_axis(gains, self.columns[terms].reshape(len(terms), -1), 1 + _REUSE * count, axis=1)
        gains[:, -1] = 1
        weights = self.probabilities * gains[:, self.columns[:, 0]] * gains[:, self.columns[:, 1]]
        return weights / (weights.sum(axis=1, keepdims=True) + 1 - self.probabilities.sum())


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


def sparse_posterior(gram: Array, moments: Array, prior: TermPrior, rng: np.random.Generator) -> tuple[Array, Array]:
    """Give the posterior of the coefficients b in the regression y = X b + standard normal noise.

    Parameters
    ----------
    gram : ndarray of shape (terms, terms)
        X'X. The columns must be scaled so that a coefficient of 0.15 is a typical one and 2 a very large one.
    moments : ndarray of shape (terms,)
        X'y.
    prior : TermPrior
    rng : numpy.random.Generator

    Returns
    -------
    mean : ndarray of shape (terms,)
    covariance : ndarray of shape (terms, terms)
        It includes the doubt about which terms belong.
    """
    groups = [_Models(np.zeros((1, 0), int), 1.0, np.log(_NO_TERM))]
    for scale, probability in _SCALES.items():
        groups += _grow(gram, moments, prior, scale, np.log(probability * _SOME_TERMS), rng)
    if prior.is_linear.any():
        linear = np.flatnonzero(prior.is_linear)
        groups += [_dense(gram, moments, linear, scale, probability) for scale, probability in _DENSE_SCALES.items()]
    shares = softmax([group.log_mass for group in groups])
    shares[shares < _NEGLIGIBLE] = 0
    shares /= shares.sum()

    mean, second_moment = np.zeros(len(moments)), np.zeros(gram.shape)
    for group, share in zip(groups[1:], shares[1:], strict=True):
        if share:
            pairs = group.terms[:, :, np.newaxis], group.terms[:, np.newaxis]
            covariances = np.linalg.inv(gram[pairs] + np.eye(group.terms.shape[1]) / group.scale**2)
            means = covariances @ moments[group.terms][:, :, np.newaxis]
            np.add.at(mean, group.terms, share / len(means) * means[:, :, 0])
            np.add.at(second_moment, pairs, share / len(means) * (covariances + means * means.mT))
    return mean, second_moment - np.outer(mean, mean)


def _dense(gram: Array, moments: Array, terms: Array, total_scale: float, probability: float) -> _Models:
    """Give the one model that has all these terms, with its exact evidence."""
    scale = total_scale / np.sqrt(len(terms))
    precision = gram[np.ix_(terms, terms)] + np.eye(len(terms)) / scale**2
    fit = moments[terms] @ np.linalg.solve(precision, moments[terms])
    log_bayes_factor = (fit - np.linalg.slogdet(precision * scale**2).logabsdet) / 2
    return _Models(terms[np.newaxis], scale, np.log(probability) + log_bayes_factor)


def _grow(
    gram: Array, moments: Array, prior: TermPrior, scale: float, log_mass: float, rng: np.random.Generator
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
        log_weights = scores**2 / (2 * precisions) + np.log(prior.of_next(terms) / (np.sqrt(precisions) * scale))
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
