"""The command line's overrides, where Hydra's grammar and its messages would get in the way."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString, ValueType
from hydra.errors import HydraException

from noflite.errors import InputError

_GRAMMAR = re.compile(r"""[\[\]{}(),'"]""")


def quoted(arguments: Sequence[str]) -> list[str]:
    """Quote the values that are plainly meant as text, but that Hydra would refuse or misread.

    Parameters
    ----------
    arguments : sequence of str
        Hydra's flags and overrides.

    Returns
    -------
    list of str
        The same, with quotes around a folder such as ``out=run(1)``, and around any word that isn't ASCII.
    """
    sweeping = "-m" in arguments or "--multirun" in arguments
    result = []
    for argument in arguments:
        key, _, value = argument.partition("=")
        if key.lstrip("+") == "out" and value and not _is_read_as_text(argument, sweeping):
            folder = str(Path(value).expanduser()) if value.startswith("~/") else value
            argument = f"{key}={in_quotes(folder)}"
        elif not (key.startswith("-") or value.isascii() or _GRAMMAR.search(value)):
            argument = f"{key}={in_quotes(value)}"
        result.append(argument)
    return result


def check_order(arguments: Sequence[str]) -> None:
    """Raise an `InputError` for a flag that stands between two overrides, which Hydra would call unrecognized."""
    overrides = [index for index, argument in enumerate(arguments) if _is_override(argument)]
    if not overrides:
        return
    for argument in arguments[overrides[0] : overrides[-1]]:
        if argument.startswith("-"):
            raise InputError(f"{argument} must come first, before overrides such as {arguments[overrides[0]]}.")


def in_quotes(text: str) -> str:
    """Write text as a value that Hydra reads back unchanged, apart from any ``${...}`` in it."""
    return QuotedString(text, Quote.single).with_quotes()


def unknown_setting(name: str, known: Sequence[str]) -> str:
    """Word the refusal of a setting that doesn't exist, with the nearest of those that do."""
    group = name.partition(".")[0]
    if group in ("model", "dataset") and group != name:
        advice = f"Add --cfg job to a command without it to list the {group}'s settings."
    elif close := get_close_matches(name, known, n=1, cutoff=0.75):
        advice = f"Did you mean {close[0]}?"
    else:
        advice = f"The settings are {', '.join(known)}."
    return f"There is no setting named {name!r}. {advice}"


def _is_override(argument: str) -> bool:
    return not argument.startswith("-") and "=" in argument


def _is_read_as_text(argument: str, sweeping: bool) -> bool:
    """Tell whether Hydra takes a value as text, or in a sweep as several folders."""
    try:
        override = OverridesParser.create().parse_override(argument)
    except HydraException:
        return False
    if override.value_type == ValueType.SIMPLE_CHOICE_SWEEP:
        return sweeping
    return override.value_type == ValueType.ELEMENT and isinstance(override.value(), str)
