"""Calibration: whether the predicted intervals hold as many outcomes as they should."""

import numpy as np

from noflite.analysis.held_out import HeldOut
from noflite.analysis.means import mean_and_error
from noflite.errors import InputError
from noflite.rules import PROBABILITY, require


def coverage(rows: HeldOut, level: float, arm: int | None = None) -> tuple[float, float]:
    """Give the weighted share of outcomes inside their predicted central interval, and its standard error.

    Parameters
    ----------
    rows : HeldOut
    level : float
        The probability that the interval is meant to hold.
    arm : {0, 1}, optional
        By default both arms count.

    Returns
    -------
    share, standard_error : float
    """
    require(PROBABILITY, "level", level)
    if arm not in (None, 0, 1):
        raise InputError(f"arm must be 0 or 1, not {arm!r}.")
    if arm is not None:
        rows = rows[rows.treated == arm]
    return mean_and_error(np.abs(rows.pit - 0.5) <= level / 2, rows)
