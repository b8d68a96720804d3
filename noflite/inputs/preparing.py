"""From the arguments of `fit` to observed rows."""

from typing import Any

from scipy import sparse

from noflite.inputs.arms import Arms, read_arms
from noflite.inputs.cells import Cells
from noflite.inputs.checks import check_identifiable
from noflite.inputs.encoding import Encoder, fit_encoder
from noflite.inputs.frames import as_column, as_frame, require_aligned
from noflite.observed import Observed


def prepare(x: Any, y: Any, treatment: Any, control: object) -> tuple[Observed, Encoder, Arms]:
    """Turn a user's data into numbers.

    Parameters
    ----------
    x : table
        The covariates.
    y, treatment : column
        One value a row.
    control : object or None
        The control's label, where the labels don't say which it is.

    Returns
    -------
    table : Observed
    encoder : Encoder
        It encodes new rows in the same way.
    arms : Arms

    Raises
    ------
    InputError
        If the data can't be read, or no effect can be learned from it.
    """
    outcome, labels = Cells("y", as_column(y, "y")), Cells("treatment", as_column(treatment, "The treatment"))
    parts = {"X": x if sparse.issparse(x) else as_frame(x), "y": outcome.values, "treatment": labels.values}
    require_aligned(parts, [x, y, treatment])
    treated, arms = read_arms(labels, control)
    encoder, numbers = fit_encoder(x, outcome)
    table = Observed.checked(encoder.encode(x)[0], numbers, treated)
    check_identifiable(table, encoder.features)
    return table, encoder, arms
