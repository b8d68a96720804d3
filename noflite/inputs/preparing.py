"""From the arguments of `fit` to observed rows."""

from typing import Any

import pandas as pd

from noflite.errors import InputError
from noflite.inputs.arms import Arms, read_arms
from noflite.inputs.checks import check_identifiable
from noflite.inputs.encoding import Encoder
from noflite.observed import Observed


def prepare(x: Any, y: Any, treatment: Any, control: object) -> tuple[Observed, Encoder, Arms]:
    """A user's data as numbers, or an error that says why no effect can be learned from it."""
    indexes = [part.index for part in (x, y, treatment) if isinstance(part, pd.DataFrame | pd.Series)]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and set(index) == set(indexes[0]):
            raise InputError("X, y and treatment list the same rows in different orders. Align their indexes.")
    (treated, arms), encoder = read_arms(treatment, control), Encoder.fit(x)
    table = Observed.checked(encoder.encode(x)[0], y, treated)
    check_identifiable(table, encoder.features)
    return table, encoder, arms
