"""Terms that are products of steps, hinges and powers, and the sums that score all candidate factors at once."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from noflite.arrays import Array

ABOVE, BELOW, RISE, FALL, POWER = range(5)
Factor = tuple[int, int, float]
"""A column, a shape and a knot, or for a power of the column, the exponent."""
Term = tuple[Factor, ...]


def term_values(x: Array, terms: list[Term]) -> Array:
    """(rows, terms)."""
    values = np.ones((len(terms), len(x)))
    for row, term in zip(values, terms, strict=True):
        for column, shape, knot in term:
            if shape == POWER:
                row *= x[:, column] ** int(knot)
            else:
                gap = x[:, column] - knot if shape in (ABOVE, RISE) else knot - x[:, column]
                row *= gap > 0 if shape in (ABOVE, BELOW) else np.maximum(gap, 0)
    return values.T


@dataclass(frozen=True)
class _Bins:
    of_row: Array
    centres: Array
    knots: Array
    """Halfway to the next bin."""

    @classmethod
    def of(cls, column: Array, most: int) -> "_Bins":
        values = np.unique(column)
        tops = values
        if len(values) > most:  # closer together in the tails, where values are far apart
            tops = np.unique(np.quantile(column, (1 - np.cos(np.linspace(0, np.pi, most))) / 2, method="higher"))
        of_row = np.searchsorted(tops, column)
        following = values[np.minimum(np.searchsorted(values, tops) + 1, len(values) - 1)]
        return cls(of_row, np.bincount(of_row, column) / np.bincount(of_row), (tops + following) / 2)


class Knots:
    """Some columns' knots, laid end to end. A row counts as the mean of its bin.

    No knot follows a column's last bin, so in that place the four shapes stand for its first four powers.
    """

    def __init__(self, x: Array, columns: list[int], most: int) -> None:
        bins = [_Bins.of(x[:, column], most) for column in columns]
        sizes = np.array([len(part.knots) for part in bins])
        self.starts = np.cumsum(sizes) - sizes
        self.column, self.size = np.repeat(columns, sizes), np.repeat(sizes, sizes)
        self.first = np.repeat(self.starts, sizes)
        self.knot = np.concatenate([part.knots for part in bins])
        self.centre = np.concatenate([part.centres for part in bins])[:, None]
        self.ends = self.starts + sizes - 1
        # Each column's fullest bin is left out, and found as the remainder: most of a one-hot table is never read.
        self.fullest = self.starts + [np.bincount(part.of_row).argmax() for part in bins]
        places = self.starts[:, None] + np.array([part.of_row for part in bins])
        read = places != self.fullest[:, None]
        self.members = sparse.csr_array(
            (np.ones(read.sum()), (places[read], read.nonzero()[1])), (len(self.knot), len(x))
        )

    def factor(self, shape: int, place: int) -> Factor:
        if place in self.ends:
            return int(self.column[place]), POWER, shape + 1.0
        return int(self.column[place]), int(shape), float(self.knot[place])

    def sums(self, vectors: Array, power: int = 1) -> Array:
        """(shapes, knots, vectors): the sum over rows of vector * factor ** power, for a power of 0, 1 or 2."""
        histogram, knot = self.members @ vectors, self.knot[:, None]
        histogram[self.fullest] = vectors.sum(axis=0) - np.add.reduceat(histogram, self.starts)
        running = np.zeros((power + 1, len(knot) + 1, vectors.shape[1]))
        for order in range(power + 1):
            np.cumsum(histogram * self.centre**order, axis=0, out=running[order, 1:])
        above, below = running[:, self.first + self.size] - running[:, 1:], running[:, 1:] - running[:, self.first]
        if power == 0:
            rise, fall = above[0], below[0]
        elif power == 1:
            rise, fall = above[1] - knot * above[0], knot * below[0] - below[1]
        else:
            rise, fall = (side[2] - 2 * knot * side[1] + knot**2 * side[0] for side in (above, below))
        sums = np.stack([above[0], below[0], rise, fall])
        for shape in range(4):
            sums[shape, self.ends] = np.add.reduceat(histogram * self.centre ** (power * (shape + 1)), self.starts)
        return sums
