"""Calibration: whether the predicted intervals hold as many outcomes as they should."""

import numpy as np

from noflite.analysis.held_out import HeldOut
from noflite.errors import InputError
from noflite.rules import PROBABILITY, require


def coverage(rows: HeldOut, level: float, arm: int | None = None) -> float:
    """Give the share of outcomes inside their predicted central interval.

    Parameters
    ----------
    rows : HeldOut
    level : float
        The probability that the interval is meant to hold.
    arm : {0, 1}, optional
        By default both arms count.

    Returns
    -------
    float
    """
    require(PROBABILITY, "level", level)
    if arm not in (None, 0, 1):
        raise InputError(f"arm must be 0 or 1, not {arm!r}.")
    pit = rows.pit if arm is None else rows.pit[rows.treated == arm]
    return float(np.mean(np.abs(pit - 0.5) <= level / 2))
