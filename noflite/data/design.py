"""How a study was carried out: its sampling weights, its clusters, and the propensity where that is known."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from noflite.arrays import Array
from noflite.errors import InputError
from noflite.observed import Observed

_MOST_WEIGHT = 0.9
_MOST_ERRORS = 6.0  # standard errors, which chance all but never gives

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


def require_plausible(table: Observed) -> None:
    """Raise an `InputError` if one row outweighs all the others, or the arms plainly contradict a given propensity."""
    weight = np.ones(len(table)) if table.weight is None else table.weight
    if (share := weight.max() / weight.sum()) > _MOST_WEIGHT:
        raise InputError(
            f"One row has {share:.0%} of the total weight, so the others would count for nothing. Check the weights."
        )
    if table.propensity is None:
        return
    # If the propensity is right, t - e has mean 0, also when it is multiplied by any function of e.
    clusters = np.arange(len(table)) if table.cluster is None else table.cluster
    for factor in (1.0, table.propensity - table.propensity.mean()):
        total = (weight * factor * (table.t - table.propensity)).sum()
        # The variance is the most that it could be, which it is if each cluster was assigned whole.
        sds = np.bincount(clusters, np.abs(weight * factor) * np.sqrt(table.propensity * (1 - table.propensity)))
        if abs(total) > _MOST_ERRORS * np.sqrt(sds @ sds) + 1:
            treated, expected = (np.average(values, weights=weight) for values in (table.t, table.propensity))
            raise InputError(
                f"The propensity doesn't fit the arms. It averages {expected:.1%}, and {treated:.1%} of the rows are "
                "treated. It must be each row's chance of the treated arm, not of the control, among the rows in this "
                "table. Leave it out to have it estimated."
            )
