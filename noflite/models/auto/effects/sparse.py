"""How the effect varies, as a sparse Bayesian sum of a few terms. It is flat unless the data show more."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.models.auto.effects.basis import CONSTANT, RANK, Dictionary, factor_values, term_values
from noflite.models.auto.effects.posterior import TermPrior, sparse_posterior
from noflite.models.auto.effects.residuals import Residuals

_PASSES = 2
_PRODUCT_SHARE = 0.25  # of the prior
_MOST_CURVES = 400
_MOST_PRODUCTS = 250
# A term is left out if the rows that overlap hardly show it, or if it rests on a few noisy ones.
_LEAST_VISIBILITY = 0.05
_MOST_INFLATION = 2.0
_LEAST_VARIANCE = 2.5e-4  # of a product, which rules out the pairs of levels that hardly ever meet
# No row may hold over this share of the squared scores, or if that is more, the share of this many average rows.
_MOST_SHARE = 0.02
_MOST_ROWS_WORTH = 12
_KEPT_VARIANCE = 0.999


@dataclass(frozen=True)
class SparseEffect:
    """The posterior of each row's mean effect less the average, which is (terms(x) - centres) @ coefficients.

    Attributes
    ----------
    terms : ndarray of shape (terms, 2, 3)
        As `basis.term_values` takes them.
    centres, coefficients : ndarray of shape (terms,)
    root : ndarray of shape (terms, rank)
        The coefficients' covariance is ``root @ root.T``.
    """

    terms: Array
    centres: Array
    coefficients: Array
    root: Array

    def predict(self, inputs: Array, ranks: Array) -> tuple[Array, Array]:
        """Give the posterior mean and variance at rows that are as `basis.factor_values` takes them."""
        values = term_values(self.terms, inputs, ranks).T - self.centres
        return values @ self.coefficients, np.square(values @ self.root).sum(axis=1)


@dataclass(frozen=True)
class SparseFit:
    """A `SparseEffect`, and what it says about the rows that it was fitted to.

    Attributes
    ----------
    effect : SparseEffect
    left_out : ndarray of shape (rows,)
        Each row's prediction had it been left out, to first order.
    """

    effect: SparseEffect
    left_out: Array


class Search:
    """The dictionary of terms, evaluated once on some training rows.

    Parameters
    ----------
    residuals : Residuals
    inputs, ranks : ndarray of shape (rows, columns)
        The same rows, as `basis.factor_values` takes them.
    unit : float
        The size of the outcome's noise, on which the coefficients' prior is scaled.
    """

    def __init__(self, residuals: Residuals, inputs: Array, ranks: Array, unit: float) -> None:
        self._residuals = residuals
        self._unit = unit
        self._dictionary = Dictionary.of(ranks)
        information = residuals.information.astype(np.float32)

        self._curves = factor_values(self._dictionary.curves, inputs, ranks)
        self._curves_information = _centred(
            np.square(self._curves) @ information, self._curves @ information, residuals
        )

        self._simple = factor_values(self._dictionary.simple, inputs, ranks)
        weighted = self._simple * information
        products = _centred((weighted * self._simple) @ np.square(self._simple).T, weighted @ self._simple.T, residuals)
        columns = self._dictionary.simple[:, 0]
        self._pairs = np.nonzero((columns[:, np.newaxis] < columns) & (products > _LEAST_VARIANCE * information.sum()))
        self._products_information = products[self._pairs]

    def fit(self, noise_of: Callable[[Array], Array], start: Array, rng: np.random.Generator) -> SparseFit:
        """Find the posterior. A second pass starts from the first, and so finds products that stronger terms hid.

        Parameters
        ----------
        noise_of : callable
            Gives each row's noise under some mean effects: `Residuals.plain_noise` or `Residuals.robust_noise`.
        start : ndarray of shape (rows,)
            A first estimate of the mean effects.
        rng : numpy.random.Generator

        Returns
        -------
        SparseFit
        """
        residuals, effect = self._residuals, start
        for _ in range(_PASSES):
            noise = noise_of(effect)
            dispersion = residuals.dispersion(noise)
            response = residuals.treatment * (effect - residuals.average(effect)) + _capped(noise, residuals)
            terms, values, priors = self._screen([response, noise])

            centres = residuals.average(values.T)
            variances = np.einsum("tr,tr->t", values, values) / len(residuals) - values.mean(axis=1) ** 2
            scales = np.sqrt(np.maximum(variances, 1e-18)) / self._unit
            values -= centres[:, np.newaxis]
            values /= scales[:, np.newaxis]
            usable = self._is_usable(values, noise)
            terms, values, centres, scales, priors = (part[usable] for part in (terms, values, centres, scales, priors))

            design = values * np.sqrt(residuals.information / dispersion)
            moments = values @ residuals.scores(response) / dispersion
            mean, covariance = sparse_posterior(design @ design.T, moments, _term_prior(terms, priors), rng)
            variation = mean @ values
            effect = residuals.average(effect) + variation

        used = np.diag(covariance) > 0
        root = _root(covariance[np.ix_(used, used)])
        # The posterior mean moves with a row's score in proportion to the posterior variance at that row.
        scores = residuals.scores(response - residuals.treatment * variation) / dispersion
        left_out = variation - _own_influence(root.T @ values[used], scores, residuals)
        fitted = SparseEffect(terms[used], centres[used], mean[used] / scales[used], root / scales[used, np.newaxis])
        return SparseFit(fitted, left_out)

    def _screen(self, responses: list[Array]) -> tuple[Array, Array, Array]:
        """Give the terms that alone best explain each of these responses, with their values and their priors."""
        residuals, dictionary = self._residuals, self._dictionary
        first, second = self._pairs
        product_priors = dictionary.simple_priors[first] * dictionary.simple_priors[second]
        product_priors /= product_priors.sum()

        curve_evidence, product_evidence = [], []
        for response in responses:
            scores = residuals.scores(response)
            scores -= residuals.information * scores.sum() / residuals.information.sum()
            scores = (scores / np.sqrt(residuals.dispersion(response))).astype(np.float32)
            curve_evidence.append((self._curves @ scores) ** 2 / (2 * self._curves_information))
            moments = (self._simple * scores) @ self._simple.T
            product_evidence.append(moments[self._pairs] ** 2 / (2 * self._products_information))
        curves = _best(curve_evidence, dictionary.curve_priors, _MOST_CURVES)
        products = _best(product_evidence, product_priors, _MOST_PRODUCTS)
        first, second = first[products], second[products]

        ones = np.broadcast_to([0, CONSTANT, 0], (len(curves), 3))
        terms = np.stack(
            [
                np.vstack([dictionary.curves[curves], dictionary.simple[first]]),
                np.vstack([ones, dictionary.simple[second]]),
            ],
            axis=1,
        )
        values = np.vstack([self._curves[curves], self._simple[first] * self._simple[second]], dtype=float)
        priors = np.r_[
            (1 - _PRODUCT_SHARE) * dictionary.curve_priors[curves], _PRODUCT_SHARE * product_priors[products]
        ]
        return terms, values, priors

    def _is_usable(self, values: Array, noise: Array) -> Array:
        """Tell which centred terms the rows can speak for, given values whose SD is `unit`."""
        residuals = self._residuals
        squares = np.square(values)
        information = squares @ residuals.information
        is_visible = information > _LEAST_VISIBILITY * self._unit**2 * residuals.information.sum()
        score_squares = np.square(residuals.scores(noise))
        usual = information * score_squares.sum() / residuals.information.sum()
        return is_visible & (squares @ score_squares <= _MOST_INFLATION * usual)


def _capped(noise: Array, residuals: Residuals) -> Array:
    """Clip the noise of any row that would hold much of all the evidence, since a few terms could single it out."""
    sizes = np.abs(residuals.scores(noise))
    most = np.sqrt(max(_MOST_SHARE, _MOST_ROWS_WORTH / len(sizes)) * (sizes @ sizes)) + 1e-300
    return noise / np.maximum(sizes / most, 1)


def _term_prior(terms: Array, probabilities: Array) -> TermPrior:
    columns, shapes = terms[:, :, 0].astype(int), terms[:, :, 1]
    is_linear = (shapes == [RANK, CONSTANT]).all(axis=1)
    return TermPrior(probabilities, np.where(shapes == CONSTANT, -1, columns), is_linear)


def _centred(squares: Array, sums: Array, residuals: Residuals) -> Array:
    """Give terms' information after centring, from the weighted sums of their squares and of their values."""
    total = residuals.information.sum()
    return np.maximum(squares - sums**2 / total, 1e-6 * total)


def _best(log_bayes_factors: list[Array], priors: Array, most: int) -> Array:
    """Give the places of at most `most` terms, which each list of log Bayes factors has an equal part in choosing."""
    if len(priors) <= most:
        return np.arange(len(priors))
    count = most // len(log_bayes_factors)
    return np.unique([np.argsort(-own - np.log(priors), kind="stable")[:count] for own in log_bayes_factors])


def _root(covariance: Array) -> Array:
    """Give a thin matrix R for which R R' is the covariance, but for its least directions."""
    variances, axes = np.linalg.eigh(covariance)
    kept = np.cumsum(variances.clip(0)) > (1 - _KEPT_VARIANCE) * variances.clip(0).sum()
    return axes[:, kept] * np.sqrt(variances[kept])


def _own_influence(loadings: Array, scores: Array, residuals: Residuals) -> Array:
    """Give how far each row's own cluster, or the row alone, moved its prediction.

    The posterior covariance of two rows' effects is the inner product of their `loadings`, of shape (rank, rows).
    """
    if residuals.cluster is None:
        return np.square(loadings).sum(axis=0) * scores
    influence = np.zeros(len(scores))
    for loading in loadings:
        influence += loading * np.bincount(residuals.cluster, loading * scores)[residuals.cluster]
    return influence
