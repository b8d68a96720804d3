"""What a model's settings may be. A model lists a rule for each setting in its class attribute ``rules``."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from noflite.errors import InputError

Rule = tuple[str, Callable[[Any], object]]
"""What a setting must be: the words that complete "NAME must be ...", and a test that is true of an allowed value."""


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


def _is_size(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def _is_weight(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < np.inf


def _is_rate(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


def _is_probability(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= 1


def _is_tail(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < 0.5


def _is_n_jobs(value: Any) -> bool:
    if value is None:
        return True
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) != 0


COUNT: Rule = ("a whole number, at least 0", _is_count)
SIZE: Rule = ("a whole number, at least 1", _is_size)
WEIGHT: Rule = ("a number, at least 0", _is_weight)
WEIGHT_OR_AUTO: Rule = ("auto or a number, at least 0", lambda value: value == "auto" or _is_weight(value))
RATE: Rule = ("a number above 0", _is_rate)
SWITCH: Rule = ("true or false", lambda value: isinstance(value, bool | np.bool_))
TAIL: Rule = ("at least 0 and below 0.5", _is_tail)
PROBABILITY: Rule = ("a number from 0 to 1", _is_probability)
N_JOBS: Rule = ("a whole number other than 0", _is_n_jobs)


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
    """Make the rule that a setting is one of these words."""
    return f"one of {', '.join(choices)}", lambda value: value in choices
