"""From the arguments of `fit` to observed rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from noflite.arrays import Array
from noflite.data.arms import Arms, read_arms
from noflite.data.checks import check_identifiable
from noflite.data.columns.cells import Cells
from noflite.data.columns.quantities import read_outcome
from noflite.data.encoding import Encoder, fit_encoder
from noflite.data.frames import as_column, as_frame, require_aligned
from noflite.errors import InputError
from noflite.observed import Observed


@dataclass(frozen=True)
class Columns:
    """What a fitted model remembers of its table's columns, so as to read another table in the same way.

    Attributes
    ----------
    encoder : Encoder
        Of the covariates.
    arms : Arms
        The treatment's labels.
    id : str or None
        The name of the column that identifies a row.
    """

    encoder: Encoder
    arms: Arms
    id: str | None = None

    @classmethod
    def numeric(cls, width: int) -> "Columns":
        """Describe covariates that are already numbers, and a treatment of 0 or 1."""
        return cls(Encoder(width, (), named=False), Arms("0", "1"))

    def observe(self, x: Any, y: Any, treatment: Any) -> Observed:
        """Turn further rows into numbers, as the training rows were. The arguments are those of `prepare`."""
        outcome, labels = _aligned_columns(x, y, treatment)
        if not self.arms.are_those_of(labels):
            raise InputError(f"The treatment must hold the model's arms, {self.arms.control} and {self.arms.treated}.")
        treated = read_arms(labels, self.arms.control)[0]
        return Observed.checked(self.encoder.encode(x)[0], read_outcome(outcome, "."), treated)


def prepare(x: Any, y: Any, treatment: Any, control: object = None) -> tuple[Observed, Columns]:
    """Turn a user's data into numbers.

    Parameters
    ----------
    x : table
        The covariates.
    y, treatment : column
        One value a row.
    control : object, optional
        The control's label, where the labels don't say which it is.

    Returns
    -------
    table : Observed
    columns : Columns

    Raises
    ------
    InputError
        If the data can't be read, or no effect can be learned from it.
    """
    outcome, labels = _aligned_columns(x, y, treatment)
    treated, arms = read_arms(labels, control)
    encoder, numbers = fit_encoder(x, outcome)
    return encode_and_check(encoder, x, numbers, treated), Columns(encoder, arms)


def numbers_for_rows(values: ArrayLike, name: str, x: Any, rows: int) -> Array:
    """Give one number for each of a table's rows, from a single number or from one a row.

    Raises
    ------
    InputError
        Naming the argument, if its length or its pandas index isn't that of `x`, or it has a gap.
    """
    if isinstance(x, pd.DataFrame) and isinstance(values, pd.Series):
        require_aligned({"X": x, name: values}, [x, values])
    numbers = np.ravel(np.asarray(values, float))
    if len(numbers) not in (1, rows) or np.isnan(numbers).any():
        raise InputError(f"{name} must be one number, or one for each of the {rows} rows, with no gap.")
    return np.broadcast_to(numbers, rows)


def _aligned_columns(x: Any, y: Any, treatment: Any) -> tuple[Cells, Cells]:
    """Give the outcome and the treatment as columns, or raise an `InputError` if their rows aren't those of `x`."""
    outcome = Cells("y", as_column(y, "y"))
    labels = Cells("treatment", as_column(treatment, "The treatment"))
    parts = {"X": x if sparse.issparse(x) else as_frame(x), "y": outcome.values, "treatment": labels.values}
    require_aligned(parts, [x, y, treatment])
    return outcome, labels


def encode_and_check(encoder: Encoder, x: Any, y: Any, treated: Any) -> Observed:
    """Encode covariates and join them to numeric outcomes and arms.

    Raises
    ------
    InputError
        If no effect could be learned from such a table, as when the arms don't overlap.
    """
    table = Observed.checked(encoder.encode(x)[0], y, treated)
    check_identifiable(table, encoder.features)
    return table
