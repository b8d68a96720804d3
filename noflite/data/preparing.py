"""From the arguments of `fit` to observed rows."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from noflite.arrays import Array, Matrix
from noflite.data.arguments import Arguments, read_arguments
from noflite.data.arms import Arms, read_arms
from noflite.data.checks import check_identifiable
from noflite.data.columns.quantities import read_outcome
from noflite.data.design import Design
from noflite.data.encoding import Encoder, fit_encoder
from noflite.data.frames import require_aligned
from noflite.data.wild_values import ADVICE, find_wild_values
from noflite.errors import InputError, WildValueWarning
from noflite.observed import Observed, relative_weights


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

    def observe(self, given: Arguments) -> Observed:
        """Turn further rows into numbers, as the training rows were."""
        if not self.arms.are_those_of(given.treatment):
            raise InputError(f"The treatment must hold the model's arms, {self.arms.control} and {self.arms.treated}.")
        treated = read_arms(given.treatment, self.arms.control)[0]
        return _observed(self.encoder.encode(given.x)[0], read_outcome(given.y, "."), treated, given.design)


def prepare(x: Any, y: Any, treatment: Any, control: object = None, **design: Any) -> tuple[Observed, Columns]:
    """Turn a user's data into numbers, and warn of any wild values.

    Parameters
    ----------
    x : table
        The covariates.
    y, treatment : column
        One value a row.
    control : object, optional
        The control's label, where the labels don't say which it is.
    **design
        ``sample_weight``, ``groups`` and ``propensity``, as for `fit`.

    Returns
    -------
    table : Observed
        Without the rows of weight 0.
    columns : Columns

    Raises
    ------
    InputError
        If the data can't be read, or no effect can be learned from it.
    """
    given = read_arguments(x, y, treatment, **design)
    treated, arms = read_arms(given.treatment, control)
    encoder, numbers = fit_encoder(given.x, given.y)
    table = encode_and_check(encoder, given.x, numbers, treated, given.design)
    if wild := find_wild_values(table, encoder):
        sentences = [one.sentence("y", lambda row: f"at position {given.positions[row]}") for one in wild]
        warnings.warn(" ".join([*sentences, ADVICE]), WildValueWarning, stacklevel=3)
    return table, Columns(encoder, arms)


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


def encode_and_check(encoder: Encoder, x: Any, y: Any, treated: Any, design: Design) -> Observed:
    """Encode covariates and join them to numeric outcomes and arms, and to the study's design.

    Raises
    ------
    InputError
        If no effect could be learned from such a table, as when the arms don't overlap.
    """
    table = _observed(encoder.encode(x)[0], y, treated, design)
    check_identifiable(table, encoder.features)
    return table


def _observed(x: Matrix, y: Any, treated: Any, design: Design) -> Observed:
    table = Observed.checked(x, y, treated)
    return replace(table, weight=relative_weights(design.weight), cluster=design.cluster, propensity=design.propensity)
