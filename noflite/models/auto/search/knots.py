"""Grids of knots, and the sums that score all of a grid's factors at once.

Both searches ask the same question of very many vectors v, each of them some *parent* times one factor: by how much
would the residual sum of squares (RSS) fall if v joined a least-squares fit? If the rows of Q are an orthonormal basis
of what has been fitted, and the residual r is orthogonal to them, the answer is

    <v, r>² / (|v|² - |Q v|²).

The denominator is v's *orthogonal squared norm*: that of the part of v which the fit doesn't already span.

So a search needs only each v's squared norm, and its inner products with a few vectors u. It never forms v. Instead a
column's values are grouped in bins, with a knot between each bin and the next. One pass over the rows gives each
bin b's total h[b] of parent * u. If c[b] is the mean of the column in that bin, then for the knot k

    <parent * step above k, u>      = the sum of h[b] over the bins above k,
    <parent * hinge rising at k, u> = the sum of h[b] * (c[b] - k) over the bins above k,

and likewise below k. Cumulative sums give these for every knot, so the work is that of rows + knots, and not that of
rows * knots. It is exact for steps, and wherever each bin holds one value. Otherwise it takes each row to lie at the
mean of its bin. That error only affects which factors are chosen: their weights are fitted to their exact values.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from noflite.arrays import Array
from noflite.models.auto.search.factors import ABOVE, BELOW, FALL, KNOTTED_SHAPES, POWER, RISE, Factor

N_SHAPES = len(KNOTTED_SHAPES)
"""The number of factors at each position of a grid."""


def collinearity_floor(squared_norms: Array) -> Array:
    """Give the orthogonal squared norm below which a vector counts as already spanned, from its whole squared norm.

    An orthogonal squared norm is a difference of two sums, so a tiny one is mostly error and mustn't be divided by.
    """
    return 1e-4 * squared_norms + 1e-9


@dataclass(frozen=True)
class Bins:
    """One column's rows, grouped by value in increasing order.

    The rows of the fullest bin aren't listed, because its total is the column's less those of the other bins. So most
    of a one-hot table is never read.

    Attributes
    ----------
    column : int
    centres : ndarray of shape (bins,)
        The mean of the column in each bin.
    knots : ndarray of shape (bins,)
        Halfway between each bin's greatest value and the next bin's least. The last is only a placeholder.
    fullest : int
        The bin with the most rows.
    rows : ndarray of int
        The rows of the other bins, bin by bin.
    counts : ndarray of shape (bins,)
        How many of `rows` belong to each bin.
    """

    column: int
    centres: Array
    knots: Array
    fullest: int
    rows: Array
    counts: Array

    @classmethod
    def of(cls, x: Array, column: int, max_bins: int) -> Bins:
        """Give each value of a column of `x` its own bin, or cut at quantiles if there are more than `max_bins`."""
        ordered = np.sort(x[:, column])
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        tops = distinct
        if len(distinct) > max_bins:
            # These levels lie closer together in the tails, where values are far apart.
            levels = (1 - np.cos(np.linspace(0, np.pi, max_bins))) / 2
            tops = np.unique(ordered[np.ceil((len(ordered) - 1) * levels).astype(int)])
        next_values = distinct[np.minimum(np.searchsorted(distinct, tops) + 1, len(distinct) - 1)]
        knots = (tops + next_values) / 2

        bin_of_row = np.searchsorted(tops, x[:, column])
        counts = np.bincount(bin_of_row)
        centres = np.bincount(bin_of_row, x[:, column]) / counts

        fullest = int(counts.argmax())
        counts[fullest] = 0
        # Short integers are sorted in linear time.
        rows = np.argsort(bin_of_row.astype(np.min_scalar_type(max_bins)), kind="stable").astype(np.int32)
        return cls(column, centres, knots, fullest, rows[bin_of_row[rows] != fullest], counts)


class _Sides(NamedTuple):
    """For each knot, a sum over its column's bins above it, and one over those below it."""

    above: Array
    below: Array


class KnotGrid:
    """The candidate factors of several columns, laid out as an array of shape (shapes, positions).

    The columns' bins lie end to end, and each bin is one *position*. A position holds the two steps and two hinges
    at the knot that follows its bin. No knot follows a column's last bin, so that position holds the column's first
    four powers instead.

    Parameters
    ----------
    bins : list of Bins
        Each is one *segment* of the positions. A column may have several, with different parents.
    rows : int
        The number of rows in the table.
    parents : ndarray of shape (segments, rows), optional
        What each segment's factors are multiplied by. By default that is 1.

    Attributes
    ----------
    first_positions, last_positions : ndarray of shape (segments,)
    columns, knots : ndarray of shape (positions,)
    """

    def __init__(self, bins: list[Bins], rows: int, parents: Array | None = None) -> None:
        sizes = np.array([len(segment.knots) for segment in bins])
        stops = np.cumsum(sizes)
        self.first_positions = stops - sizes
        self.last_positions = stops - 1
        self.columns = np.repeat([segment.column for segment in bins], sizes)
        self.knots = np.concatenate([segment.knots for segment in bins])

        self._fullest_positions = self.first_positions + [segment.fullest for segment in bins]
        self._centres = np.concatenate([segment.centres for segment in bins])[:, None]
        # For each position, where its segment starts and stops.
        self._starts = np.repeat(self.first_positions, sizes)
        self._stops = np.repeat(stops, sizes)
        self._is_binary = np.repeat(sizes <= 2, sizes)

        # `_membership[position, row]` is the parent's value if the row is listed in that bin, and otherwise 0.
        listed_rows = np.concatenate([segment.rows for segment in bins])
        if parents is None:
            self._parents = np.ones((1, rows))
            entries = np.ones(len(listed_rows))
        else:
            self._parents = parents
            entries = np.concatenate([parent[segment.rows] for parent, segment in zip(parents, bins, strict=True)])
        pointers = np.r_[0, np.concatenate([segment.counts for segment in bins])].cumsum(dtype=np.int32)
        self._membership = sparse.csr_array((entries, listed_rows, pointers), (len(self.knots), rows))

    def binary_columns(self) -> set[int]:
        """Give the columns that have at most two values."""
        return set(self.columns[self._is_binary].tolist())

    def factor(self, shape: int, position: int) -> Factor:
        """Give the factor at an index of the grid."""
        column = int(self.columns[position])
        if position == self._stops[position] - 1:
            return Factor(column, POWER, shape + 1.0)
        return Factor(column, int(shape), float(self.knots[position]))

    def costs(self, knot_cost: float, power_costs: Sequence[float]) -> Array:
        """Give each factor's cost.

        A binary column's two steps are free, as there is no knot to choose. Its hinges and powers would only repeat
        them, so their cost is infinite.

        Parameters
        ----------
        knot_cost : float
            The cost of a step or a hinge.
        power_costs : sequence of float
            The costs of the first four powers.

        Returns
        -------
        ndarray of shape (shapes, positions)
        """
        costs = np.where(self._is_binary, [[0.0], [0.0], [np.inf], [np.inf]], knot_cost)
        last = self.last_positions
        costs[:, last] = np.where(self._is_binary[last], np.inf, np.array(power_costs)[:, None])
        return costs

    def inner_products(self, vectors: Array) -> Array:
        """Sum parent * factor * vector over the rows, for every factor and vector.

        Parameters
        ----------
        vectors : ndarray of shape (rows, vectors)

        Returns
        -------
        ndarray of shape (shapes, positions, vectors)
        """
        totals = self._bin_totals(self._membership, self._parents, vectors)
        zeroth = self._sides(totals)
        first = self._sides(totals * self._centres)
        knots = self.knots[:, None]

        sums = np.empty((N_SHAPES, *totals.shape))
        sums[ABOVE] = zeroth.above
        sums[BELOW] = zeroth.below
        sums[RISE] = first.above - knots * zeroth.above
        sums[FALL] = knots * zeroth.below - first.below
        self._fill_in_powers(sums, totals, self._centres)
        return sums

    def squared_norms(self, row_weights: Array) -> Array:
        """Sum (parent * factor)² * weight over the rows, for every factor.

        A step is its own square, and a hinge's square is c² - 2 k c + k² on its side of the knot.

        Parameters
        ----------
        row_weights : ndarray of shape (rows,)

        Returns
        -------
        ndarray of shape (shapes, positions)
        """
        membership = self._membership_with(self._membership.data**2)
        totals = self._bin_totals(membership, self._parents**2, row_weights[:, None])
        squared_centres = self._centres**2
        zeroth = self._sides(totals)
        first = self._sides(totals * self._centres)
        second = self._sides(totals * squared_centres)
        knots = self.knots[:, None]

        sums = np.empty((N_SHAPES, *totals.shape))
        sums[ABOVE] = zeroth.above
        sums[BELOW] = zeroth.below
        sums[RISE] = second.above - 2 * knots * first.above + knots**2 * zeroth.above
        sums[FALL] = second.below - 2 * knots * first.below + knots**2 * zeroth.below
        self._fill_in_powers(sums, totals, squared_centres)
        return sums[..., 0]

    def support_sizes(self, row_weights: Array) -> Array:
        """Sum the weights of the rows on which parent * factor isn't 0. A power is taken never to be 0.

        Parameters
        ----------
        row_weights : ndarray of shape (rows,)

        Returns
        -------
        ndarray of shape (shapes, positions)
        """
        membership = self._membership_with((self._membership.data != 0).astype(float))
        totals = self._bin_totals(membership, (self._parents != 0).astype(float), row_weights[:, None])
        sides = self._sides(totals)

        sums = np.empty((N_SHAPES, *totals.shape))
        sums[ABOVE] = sums[RISE] = sides.above
        sums[BELOW] = sums[FALL] = sides.below
        sums[:, self.last_positions] = np.add.reduceat(totals, self.first_positions)
        return sums[..., 0]

    def _membership_with(self, entries: Array) -> sparse.csr_array:
        """Give the membership matrix with other values in place of the parents'."""
        pattern = self._membership
        return sparse.csr_array((entries, pattern.indices, pattern.indptr), pattern.shape)

    def _bin_totals(self, membership: sparse.csr_array, parents: Array, vectors: Array) -> Array:
        """Sum parent * vector over each bin's rows, giving shape (positions, vectors)."""
        totals = membership @ vectors
        totals[self._fullest_positions] = parents @ vectors - np.add.reduceat(totals, self.first_positions)
        return totals

    def _sides(self, totals: Array) -> _Sides:
        """Sum the bins' totals on each side of every knot. One cumulative sum serves all segments."""
        cumulative = np.zeros((len(totals) + 1, totals.shape[1]))
        np.cumsum(totals, axis=0, out=cumulative[1:])
        up_to_knot = cumulative[1:]
        return _Sides(above=cumulative[self._stops] - up_to_knot, below=up_to_knot - cumulative[self._starts])

    def _fill_in_powers(self, sums: Array, totals: Array, base: Array) -> None:
        """Write each segment's sums of totals * base, totals * base² and so on into its last position."""
        for shape in range(N_SHAPES):
            totals = totals * base
            sums[shape, self.last_positions] = np.add.reduceat(totals, self.first_positions)
