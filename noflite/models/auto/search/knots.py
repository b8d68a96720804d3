"""Terms that are products of steps, hinges and powers, and the sums that score all candidate factors at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from scipy import sparse

from noflite.arrays import Array

ABOVE, BELOW, RISE, FALL, POWER, EXPONENTIAL = range(6)
Factor = tuple[int, int, float]
"""A column, a shape and a knot, or for a power of the column, the exponent. An exponential's own value is 1."""
Term = tuple[Factor, ...]


def term_values(x: Array, terms: list[Term]) -> Array:
    """(rows, terms)."""
    values = np.ones((len(terms), len(x)))
    for row, term in zip(values, terms, strict=True):
        for column, shape, knot in term:
            if shape == POWER:
                row *= x[:, column] ** int(knot)
            elif shape != EXPONENTIAL:
                gap = x[:, column] - knot if shape in (ABOVE, RISE) else knot - x[:, column]
                row *= gap > 0 if shape in (ABOVE, BELOW) else np.maximum(gap, 0)
    return values.T


@dataclass(frozen=True)
class Bins:
    """One column's values in groups. The fullest bin's rows aren't listed, so most of a one-hot table is never read."""

    column: int
    centres: Array
    knots: Array
    """Halfway to the next bin."""
    fullest: int
    rows: Array
    """Bin by bin."""
    counts: Array

    @classmethod
    def of(cls, x: Array, column: int, most: int) -> "Bins":
        values = tops = np.unique(x[:, column])
        if len(values) > most:  # closer together in the tails, where values are far apart
            levels = (1 - np.cos(np.linspace(0, np.pi, most))) / 2
            tops = np.unique(np.quantile(x[:, column], levels, method="higher"))
        of_row = np.searchsorted(tops, x[:, column])
        following = values[np.minimum(np.searchsorted(values, tops) + 1, len(values) - 1)]
        counts, order = np.bincount(of_row), np.argsort(of_row, kind="stable").astype(np.int32)
        centres, fullest = np.bincount(of_row, x[:, column]) / counts, int(counts.argmax())
        counts[fullest] = 0
        return cls(column, centres, (tops + following) / 2, fullest, order[of_row[order] != fullest], counts)


class Knots:
    """Some columns' knots, laid end to end. A row counts as the mean of its bin.

    No knot follows a column's last bin, so in that place the four shapes stand for its first four powers. With
    `parents`, (columns, rows), each column's factors are multiplied by its own parent.
    """

    def __init__(self, bins: list[Bins], rows: int, parents: Array | None = None) -> None:
        sizes = np.array([len(part.knots) for part in bins])
        self.starts = np.cumsum(sizes) - sizes
        self.column, self.size = np.repeat([part.column for part in bins], sizes), np.repeat(sizes, sizes)
        self.first, self.ends = np.repeat(self.starts, sizes), self.starts + sizes - 1
        self.knot = np.concatenate([part.knots for part in bins])
        self.centre = np.concatenate([part.centres for part in bins])[:, None]
        self.fullest = self.starts + [part.fullest for part in bins]
        self.parents = np.ones((1, rows)) if parents is None else parents
        values = np.concatenate([parent[part.rows] for parent, part in zip(cycle(self.parents), bins)])
        pointers = np.r_[0, np.concatenate([part.counts for part in bins])].cumsum(dtype=np.int32)
        layout = values, np.concatenate([part.rows for part in bins]), pointers
        self.members = sparse.csr_array(layout, (len(self.knot), rows))

    def factor(self, shape: int, place: int) -> Factor:
        if place == self.first[place] + self.size[place] - 1:
            return int(self.column[place]), POWER, shape + 1.0
        return int(self.column[place]), int(shape), float(self.knot[place])

    def costs(self, knot: float, powers: Sequence[float]) -> Array:
        """(shapes, knots). A column of two values has only its two steps, which need no knot chosen."""
        costs = np.where(self.size > 2, knot, [[0.0], [0.0], [np.inf], [np.inf]])
        costs[:, self.ends] = np.where(self.size[self.ends] > 2, np.array(powers)[:, None], np.inf)
        return costs

    def sums(self, vectors: Array, power: int = 1) -> Array:
        """(shapes, knots, vectors): the sum over rows of vector * factor ** power, for a power of 0, 1 or 2."""
        members, parents = self.members, self.parents
        if power != 1:
            raised = np.square if power else lambda values: 1.0 * (values != 0)
            members = sparse.csr_array((raised(members.data), members.indices, members.indptr), members.shape)
            parents = raised(parents)
        histogram, knot = members @ vectors, self.knot[:, None]
        histogram[self.fullest] = parents @ vectors - np.add.reduceat(histogram, self.starts)
        sums, sides = np.empty((4, *histogram.shape)), []
        for order in range(power + 1):
            running = np.zeros((len(knot) + 1, vectors.shape[1]))
            np.cumsum(histogram * self.centre**order if order else histogram, axis=0, out=running[1:])
            sides.append((running[self.first + self.size] - running[1:], running[1:] - running[self.first]))
        above, below = zip(*sides, strict=True)
        sums[ABOVE], sums[BELOW] = sides[0]
        if power == 0:
            sums[RISE], sums[FALL] = sides[0]
        elif power == 1:
            sums[RISE], sums[FALL] = above[1] - knot * above[0], knot * below[0] - below[1]
        else:
            sums[RISE], sums[FALL] = (side[2] - 2 * knot * side[1] + knot**2 * side[0] for side in (above, below))
        for shape in range(4):
            histogram = histogram * self.centre**power
            sums[shape, self.ends] = np.add.reduceat(histogram, self.starts)
        return sums
