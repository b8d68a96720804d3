"""Dense, standardised features, and fewer of them if the table is very wide."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from noflite.arrays import Array, Matrix
from noflite.data.scaling import Scaling, are_indicators, clipped, nonzero_shares, tame_limits
from noflite.observed import Observed, dense

MOST_COLUMNS = 200
_COMPONENTS = 64
_SCREENED = 48

_COMMON_SHARE = 0.02  # an indicator that is 1 in fewer rows is rare
_COMMON_SHARE_AMONG_WORDS = 0.1  # a word in more documents is hardly ever without a repeat
_LEAST_WORDS = 100
_LEAST_LENGTH = 20  # of the median document, in distinct words
_MOST_SHARE_OF_A_WORD = 0.9
_MOST_SIZE_OF_A_WORD = 10  # in multiples of the median word's mean nonzero count
_LEAST_SHARED_VARIANCE = 1.1  # no rare indicator alone has a variance over 1, nor does any mix of one category's

_POWER_ITERATIONS = 8
_SPARE_DIRECTIONS = 16


@dataclass(frozen=True)
class Features:
    """A map from covariates to standardised features. It is made from x alone, so all folds can share it.

    A table of over 200 columns keeps its ordinary ones, such as age and sex, and the rest become at most 64 principal
    components. Those are its word counts, or else its rare indicators, and any other kind of which it has too many to
    keep. Only the values decide, so a table gives the same features whether it is dense or sparse.

    Wild values don't count in the scales or the components, and are clipped.

    Attributes
    ----------
    counts : bool
        Whether the reduced columns are read as word counts. Each row then becomes its shares and the log of its total.
    projection : ndarray of shape (reduced columns, components) or None
    scaling : Scaling
        Of the kept columns, and then of the components.
    kept : ndarray of int or None
        The columns that the projection leaves out, if any.
    limits : ndarray of shape (2, columns) or None
        Where columns are winsorised, as `tame_limits` gives them.
    outer_limits : ndarray of shape (2, columns) or None
        The same, but further out by each column's range.
    """

    counts: bool
    projection: Array | None
    scaling: Scaling
    kept: Array | None = None
    limits: Array | None = None
    outer_limits: Array | None = None

    @classmethod
    def fit(cls, x: Matrix, seed: int = 0) -> Features:
        """Learn the map from training covariates. The `seed` is for the randomised PCA of a wide table."""
        limits = outer_limits = tame_limits(x)
        x = clipped(x, limits)
        if limits is not None:
            ranges = dense(x.max(axis=0) - x.min(axis=0)).ravel()
            outer_limits = limits + np.array([-ranges, ranges])

        counts, projection, kept = False, None, None
        if x.shape[1] > MOST_COLUMNS:
            is_kept, counts = ordinary_columns(x, MOST_COLUMNS)
            if not counts and (~is_kept).sum() <= _COMPONENTS:  # reducing so few would save nothing
                is_kept[:] = True
            if not is_kept.all():
                kept = np.flatnonzero(is_kept)
                projection = _fit_projection(x[:, ~is_kept], counts, seed, may_be_empty=kept.size > 0)
        unscaled = cls(counts, projection, Scaling(np.zeros(1), np.ones(1)), kept, limits, outer_limits)
        return replace(unscaled, scaling=Scaling.of_covariates(unscaled._reduced(x)))

    def __call__(self, x: Matrix) -> Array:
        """Give the features of rows to predict, (rows, features).

        A wild value lies one whole range beyond the `winsorised` training rows. So its row is seen to be outside them,
        but isn't extrapolated to any further. A column that had no wild value in training isn't clipped.
        """
        return self.scaling.covariates(self._reduced(clipped(x, self.outer_limits)))

    def winsorised(self, x: Matrix) -> Array:
        """Give the features of rows to learn from, (rows, features).

        A wild value becomes its column's most extreme other value, so it has no more leverage than that one.
        """
        return self.scaling.covariates(self._reduced(clipped(x, self.limits)))

    def _reduced(self, x: Matrix) -> Array:
        if self.projection is None:
            return dense(x)
        parts = []
        if self.kept is not None and self.kept.size:
            parts.append(dense(x[:, self.kept]))
            x = x[:, np.delete(np.arange(x.shape[1]), self.kept)]
        if self.counts:
            totals = _totals(x)
            return np.hstack([*parts, x @ self.projection / totals, np.log(totals)])
        return np.hstack([*parts, x @ self.projection])


@dataclass(frozen=True)
class Screen:
    """The single columns of a wide table that correlate most with the outcome, which principal components would miss.

    This is sure independence screening (Fan and Lv, 2008). It reads outcomes, so each fold has its own.

    Attributes
    ----------
    columns : ndarray of int
        Empty unless the table is wide.
    shift, scale : ndarray
        Their means and SDs.
    limits : ndarray of shape (2, len(columns)) or None
        Where they are winsorised, as `tame_limits` gives them.
    """

    columns: Array
    shift: Array
    scale: Array
    limits: Array | None = None

    @classmethod
    def fit(cls, table: Observed) -> Screen:
        """Choose the columns by their squared correlation with the outcome, summed over the arms' weighted rows."""
        if table.x.shape[1] <= MOST_COLUMNS:
            return cls(np.zeros(0, int), np.zeros(0), np.ones(0))
        limits = tame_limits(table.x)
        table = replace(table, x=clipped(table.x, limits))
        strength = _explained(table[~table.t]) + _explained(table[table.t])
        # Rounded, so that a dense and a sparse table break ties alike.
        columns = np.sort(np.argsort(-strength.astype(np.float32), kind="stable")[:_SCREENED])
        scaling = Scaling.of_covariates(dense(table.x[:, columns]))
        return cls(columns, scaling.x_shift, scaling.x_scale, None if limits is None else limits[:, columns])

    def joined(self, features: Array, x: Matrix) -> Array:
        """Give some rows' features followed by their screened columns, standardised, as float32."""
        screened = clipped(dense(x[:, self.columns]), self.limits)
        return np.hstack([features, (screened - self.shift) / self.scale], dtype=np.float32)


def _explained(arm: Observed) -> Array:
    """Give each column's squared correlation with the outcome, times the rows' total weight."""
    weight = np.ones(len(arm)) if arm.weight is None else arm.weight
    y = arm.y - np.average(arm.y, weights=weight)
    products = (weight * y) @ arm.x / Scaling.of_covariates(arm.x, arm.weight).x_scale
    return products**2 / (weight @ y**2 + 1e-300)


def ordinary_columns(x: Matrix, most: int) -> tuple[Array, bool]:
    """Find a wide table's ordinary columns, such as age and sex, among its word counts or rare indicators.

    Parameters
    ----------
    x : ndarray or sparse array of shape (rows, columns)
        With over `most` columns.
    most : int
        The most to find. A kind of column that would exceed this is left out whole.

    Returns
    -------
    is_ordinary : ndarray of bool
    counts : bool
        Whether the other columns are word counts.
    """
    shares = nonzero_shares(x)
    indicators = are_indicators(x)
    words = _word_columns(x, shares, indicators)
    if (~words).sum() <= most:
        return ~words, True

    kept = np.zeros(x.shape[1], bool)
    for kind in (~indicators, indicators & (shares >= _COMMON_SHARE)):
        if kept.sum() + kind.sum() <= most:
            kept |= kind
    return kept, False


def _word_columns(x: Matrix, shares: Array, indicators: Array) -> Array:
    """Tell which columns count words, or the like, from each one's share of nonzero values and whether it is 0/1.

    A table has words if many columns are mostly 0, never negative, and not indicators, since words repeat. Or else it
    marks which words occur. Then a row has many ones, and their number varies far more than it can among categories.
    """
    never_negative = (x < 0).sum(axis=0) == 0
    repeating = ~indicators & never_negative & (shares < 0.5)
    if repeating.sum() > _LEAST_WORDS:
        sizes = x.sum(axis=0) / np.maximum(shares * x.shape[0], 1)
        small = sizes <= _MOST_SIZE_OF_A_WORD * np.median(sizes[repeating])
        rare = shares <= np.where(indicators, _COMMON_SHARE_AMONG_WORDS, _MOST_SHARE_OF_A_WORD)
        return never_negative & small & rare
    lengths = x @ indicators.astype(float)
    marks = indicators & (shares <= _COMMON_SHARE_AMONG_WORDS)
    if marks.sum() > _LEAST_WORDS and np.median(lengths) >= _LEAST_LENGTH and lengths.var() > 2 * lengths.mean():
        return marks
    return np.zeros(x.shape[1], bool)


def _fit_projection(x: Matrix, counts: bool, seed: int, *, may_be_empty: bool) -> Array:
    """Find the matrix that takes columns, or their shares of each row's total, to their principal components.

    Of indicators, only components that combine correlated columns are kept. One category's levels have none: any 64
    mixtures of them would be arbitrary, and only noise to a learner.
    """
    only_indicators = not counts and are_indicators(x).all()
    if counts:
        x = sparse.csr_array(sparse.csr_array(x) / _totals(x))
    scaling = Scaling.of_covariates(x)
    if counts or only_indicators:  # or a word seen twice would count as much as any other
        typical = np.median(scaling.x_scale[nonzero_shares(x) > 0]) if x.sum() else 1.0
        scaling = replace(scaling, x_scale=np.hypot(scaling.x_scale, typical))
    variances, axes = _principal_axes(scaling.covariates(x), min(_COMPONENTS, x.shape[0] // 2), seed)
    least = _LEAST_SHARED_VARIANCE if only_indicators else 1e-9 * variances[0]
    components = max(int((variances > least).sum()), 0 if may_be_empty else 1)
    return axes[:, :components] / scaling.x_scale[:, np.newaxis]


def _principal_axes(x: Matrix, count: int, seed: int) -> tuple[Array, Array]:
    """Give the greatest eigenvalues of the covariance matrix C, and its eigenvectors as columns.

    This is subspace iteration from a random start (Halko, Martinsson and Tropp, 2011). It only multiplies by C, so the
    result is the same for a dense and a sparse table, in any order of the rows.
    """
    means = x.sum(axis=0) / x.shape[0]

    def covariance_times(vectors: Array) -> Array:
        return x.T @ (x @ vectors) / x.shape[0] - np.outer(means, means @ vectors)

    basis = np.random.default_rng(seed).standard_normal((x.shape[1], count + _SPARE_DIRECTIONS))
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(covariance_times(basis)).Q
    variances, rotation = np.linalg.eigh(basis.T @ covariance_times(basis))
    axes = basis @ rotation[:, ::-1][:, :count]
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return variances[::-1][:count], axes * signs


def _totals(x: Matrix) -> Array:
    totals = abs(x).sum(axis=1)[:, None]
    return np.where(totals > 0, totals, 1)
