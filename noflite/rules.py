"""What a model's settings may be."""

from numbers import Integral, Real
from typing import Any

import numpy as np

Rule = tuple[str, Any]
"""What a setting must be, in words and as a test."""

COUNT: Rule = ("a whole number, at least 0", lambda value: isinstance(value, Integral) and int(value) >= 0)
SIZE: Rule = ("a whole number, at least 1", lambda value: isinstance(value, Integral) and int(value) >= 1)
WEIGHT: Rule = ("a number, at least 0", lambda value: isinstance(value, Real) and 0 <= float(value) < np.inf)
WEIGHT_OR_AUTO: Rule = ("auto or a number, at least 0", lambda value: value == "auto" or WEIGHT[1](value))
RATE: Rule = ("a number above 0", lambda value: isinstance(value, Real) and 0 < float(value) < np.inf)
SWITCH: Rule = ("true or false", lambda value: isinstance(value, bool | np.bool_))
TAIL: Rule = ("at least 0 and below 0.5", lambda value: isinstance(value, Real) and 0 <= float(value) < 0.5)


def one_of(*choices: str) -> Rule:
    return f"one of {', '.join(choices)}", lambda value: value in choices
