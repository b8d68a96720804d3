"""How a study was carried out: its sampling weights, its clusters, and the propensity where that is known."""

from collections.abc import Collection
from dataclasses import dataclass

from noflite.arrays import Array
from noflite.errors import InputError
from noflite.observed import Observed

KEYWORDS = {"sample_weight": "weight", "groups": "cluster", "propensity": "propensity"}
"""For each of these keywords of `fit`, the field of `Observed` that it fills, which is also the command's option."""


@dataclass(frozen=True)
class Design:
    """What is known of each row besides its covariates, arm and outcome.

    Attributes
    ----------
    weight, cluster, propensity : ndarray or None
        As in `Observed`, but the weights may have any scale.
    """

    weight: Array | None = None
    cluster: Array | None = None
    propensity: Array | None = None


def design_of(table: Observed) -> dict[str, Array]:
    """Give whichever of weights, clusters and a propensity a table has, by their keywords in `fit`."""
    parts = {keyword: getattr(table, field) for keyword, field in KEYWORDS.items()}
    return {keyword: values for keyword, values in parts.items() if values is not None}


def require_honoured(table: Observed, honours: Collection[str], model: str) -> None:
    """Raise an `InputError` that names the `model` if a table's design has a part that isn't among `honours`."""
    for keyword in design_of(table):
        if keyword not in honours:
            raise InputError(
                f"{model} can't honour {keyword} (--{KEYWORDS[keyword]}). AutoNoflite (--model noflite_auto) can."
            )
