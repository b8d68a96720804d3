"""The arguments of `fit`, lined up row by row, without the rows of weight 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from noflite.arrays import Array
from noflite.data.columns.cells import Cells
from noflite.data.columns.design import read_clusters, read_propensity, read_weights
from noflite.data.design import Design
from noflite.data.frames import as_column, as_frame, has_names, require_aligned
from noflite.errors import InputError


@dataclass(frozen=True)
class Arguments:
    """The rows of a user's data that have any weight.

    Attributes
    ----------
    x : table
        The covariates, not yet encoded.
    y, treatment : Cells
    design : Design
    positions : ndarray of int
        Where these rows are among all that were given.
    """

    x: Any
    y: Cells
    treatment: Cells
    design: Design
    positions: Array


def read_arguments(
    x: Any, y: Any, treatment: Any, sample_weight: Any = None, groups: Any = None, propensity: Any = None
) -> Arguments:
    """Line up the arguments of `fit`, and read those that describe the study's design.

    Raises
    ------
    InputError
        If they don't list the same rows, or a weight, a cluster or a propensity can't be used.
    """
    given = {"y": y, "treatment": treatment}
    design = {"sample_weight": sample_weight, "groups": groups, "propensity": propensity}
    given |= {name: values for name, values in design.items() if values is not None and not np.isscalar(values)}
    if np.isscalar(groups):
        raise InputError(f"groups must hold each row's cluster, not the single value {groups!r}.")
    table = x if sparse.issparse(x) else as_frame(x)
    rows = table.shape[0]
    if np.isscalar(sample_weight):
        given["sample_weight"] = np.full(rows, sample_weight)
    columns = {
        name: as_column(values, "The treatment" if name == "treatment" else name) for name, values in given.items()
    }
    require_aligned({"X": table, **columns}, [x, *given.values()])

    weight, kept = None, np.arange(rows)
    if sample_weight is not None:
        weight = read_weights(Cells("sample_weight", columns["sample_weight"]))
        kept = np.flatnonzero(weight)
        weight = weight[kept]
    if len(kept) < rows:
        columns = {name: column.iloc[kept] for name, column in columns.items()}
        if sparse.issparse(x):
            x = sparse.csr_array(x)[kept]
        else:
            x = table.iloc[kept] if has_names(x) else table.to_numpy()[kept]
    cells = {name: Cells(name, column) for name, column in columns.items()}
    cluster = None if groups is None else read_clusters(cells["groups"])
    if propensity is not None:
        propensity = read_propensity(cells.get("propensity", propensity), len(kept))
    return Arguments(x, cells["y"], cells["treatment"], Design(weight, cluster, propensity), kept)
