"""What a model's settings may be."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from noflite.errors import InputError

Rule = tuple[str, Any]
"""What a setting must be, in words and as a test."""

COUNT: Rule = ("a whole number, at least 0", lambda value: isinstance(value, Integral) and int(value) >= 0)
SIZE: Rule = ("a whole number, at least 1", lambda value: isinstance(value, Integral) and int(value) >= 1)
WEIGHT: Rule = ("a number, at least 0", lambda value: isinstance(value, Real) and 0 <= float(value) < np.inf)
WEIGHT_OR_AUTO: Rule = ("auto or a number, at least 0", lambda value: value == "auto" or WEIGHT[1](value))
RATE: Rule = ("a number above 0", lambda value: isinstance(value, Real) and 0 < float(value) < np.inf)
SWITCH: Rule = ("true or false", lambda value: isinstance(value, bool | np.bool_))
TAIL: Rule = ("at least 0 and below 0.5", lambda value: isinstance(value, Real) and 0 <= float(value) < 0.5)
N_JOBS: Rule = (
    "a whole number other than 0",
    lambda value: value is None or (isinstance(value, Integral) and not isinstance(value, bool) and int(value) != 0),
)


def require(rule: Rule, name: str, value: object) -> None:
    """Refuse a setting that breaks its rule.

    Parameters
    ----------
    rule : Rule
        What the setting must be.
    name : str
        What the message calls the setting.
    value : object
        The value that was given.

    Raises
    ------
    InputError
        If the rule doesn't hold.
    """
    words, holds = rule
    if not holds(value):
        raise InputError(f"{name} must be {words}, not {value!r}.")


def one_of(*choices: str) -> Rule:
    return f"one of {', '.join(choices)}", lambda value: value in choices
