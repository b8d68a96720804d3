"""From the tables and columns that Python users have to pandas."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from noflite.errors import InputError


def has_names(x: Any) -> bool:
    """Tell whether a table's columns are found by name rather than by position."""
    if isinstance(x, np.ndarray):
        return bool(x.dtype.names)
    return isinstance(x, Mapping) or hasattr(x, "columns")


def as_frame(x: Any) -> pd.DataFrame:
    """Give a data frame for a pandas, Arrow or Polars table, a mapping of columns, an array or a sparse matrix.

    A masked cell becomes a missing one.

    Raises
    ------
    InputError
        If `x` isn't a table with at least one row and one column.
    """
    if isinstance(x, pd.DataFrame):
        frame = x
    elif has_names(x) and hasattr(x, "__arrow_c_stream__"):
        try:
            frame = from_arrow(pa.table(x))
        except pa.ArrowException as error:
            raise InputError(f"X has a column of a type that can't be read: {error}") from error
    elif hasattr(x, "collect"):
        raise InputError("X is a lazy table. Give the result of its collect().")
    elif has_names(x):
        names = x.dtype.names if isinstance(x, np.ndarray) else getattr(x, "columns", x)
        columns = {name: as_column(x[name], f"Column {name!r}") for name in names}
        require_aligned(columns, [x[name] for name in names])
        frame = pd.DataFrame({name: column.reset_index(drop=True) for name, column in columns.items()})
    else:
        array = x.toarray() if sparse.issparse(x) else _array(x, "X")
        if array.ndim != 2:
            raise InputError(f"X must be a table of rows and columns, not an array of shape {array.shape}.")
        frame = pd.DataFrame(array, copy=False)
    if frame.empty:
        raise InputError(f"X must have at least one row and one column, but its shape is {frame.shape}.")
    return frame


def as_column(values: Any, what: str) -> pd.Series:
    """Give a series for one value a row, however it is held. `what` names it in an error."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.table({"values": values})
    if has_names(values):
        values = as_frame(values)
    elif isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    else:
        values = _array(values, what)
    if values.shape[1:] not in ((), (1,)) or not values.ndim:
        raise InputError(f"{what} must be one value a row, not an array of shape {values.shape}.")
    return pd.DataFrame(values).iloc[:, 0]


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """Convert an Arrow table with no value changed. A dictionary column becomes a `Categorical`."""

    def pandas_type(kind: pa.DataType) -> pd.ArrowDtype | None:
        return None if pa.types.is_dictionary(kind) or isinstance(kind, pa.BaseExtensionType) else pd.ArrowDtype(kind)

    return table.to_pandas(types_mapper=pandas_type, ignore_metadata=True)


def require_aligned(parts: Mapping[str, Any], originals: list[Any]) -> None:
    """Refuse parts of a table that differ in length, or whose pandas indexes name different rows.

    Parameters
    ----------
    parts : mapping
        Each converted part, by its name in an error.
    originals : list
        The same parts as they were given. Only pandas objects among them have an index to compare.
    """
    lengths = {name: part.shape[0] for name, part in parts.items()}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"The columns must have the same number of rows, but {counts}.")
    indexed = [
        (n, part.index) for n, part in zip(parts, originals, strict=True) if isinstance(part, pd.DataFrame | pd.Series)
    ]
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise InputError(
                f"{indexed[0][0]} and {name} have different indexes, so they may list different rows or the same rows "
                "in different orders. Align their indexes, or use .to_numpy() if the rows match by position."
            )


def _array(values: Any, what: str) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "biuf":
            return np.ma.filled(values.astype(float), np.nan)
        return np.array(values.tolist(), object)  # with None where masked
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{what} must have the same number of values in every row.") from error
    if array.dtype.kind == "c":
        raise InputError(f"{what} holds complex numbers.")
    return array
