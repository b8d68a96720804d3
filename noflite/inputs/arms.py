"""Which rows are treated, from the labels that people use."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from noflite.arrays import Array
from noflite.errors import InputError
from noflite.inputs.cells import Cells
from noflite.inputs.names import listed

# As `Cells.labels` spells them, which makes 0 and 1 of false and true, and of no and yes.
_CONTROLS = {("0", "1"): "0", ("control", "treated"): "control", ("control", "treatment"): "control"}


@dataclass(frozen=True)
class Arms:
    """The labels, as the table first spells them."""

    control: str
    treated: str


def read_arms(treatment: Any, control: object = None) -> tuple[Array, Arms]:
    """True for the treated. Only labels that say which is the control are read without being told."""
    values = np.asarray(treatment)
    if values.shape[1:] not in ((), (1,)) or not values.ndim:
        raise InputError(f"The treatment must be one label a row, not an array of shape {values.shape}.")
    values = values.ravel()
    labels = Cells("treatment", pd.Series(values)).labels()
    if (missing := np.flatnonzero(labels == "")).size:
        raise InputError(f"The treatment is missing in {missing.size} rows, the first at position {missing[0]}.")
    found, firsts = np.unique(labels, return_index=True)
    spelled = {label: str(values[first]).strip() for label, first in zip(found, firsts, strict=True)}
    if len(found) != 2:
        raise InputError(f"The treatment must have two arms, but it has {len(found)}: {listed([*spelled.values()])}.")
    chosen = _CONTROLS.get(tuple(found)) if control is None else Cells("control", pd.Series([control])).labels()[0]
    if chosen not in spelled:
        problem = "Name the control" if control is None else f"The control must be one of them, not {control!r}"
        raise InputError(f"The arms are {listed([*spelled.values()])}. {problem} (--control, or control= in Python).")
    return labels != chosen, Arms(spelled.pop(chosen), *spelled.values())
