"""Writing tables that a spreadsheet may open."""

from pathlib import Path

import pandas as pd

from noflite.io.files import atomically

_FORMULA = r"^(?![+-]?\d+(?:\.\d*)?$)([=+\-@\t\r])"


def write_csv(frame: pd.DataFrame, path: Path, digits: str | None = None) -> None:
    """Write a CSV file atomically. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Parameters
    ----------
    frame : pandas.DataFrame
        Its index isn't written.
    path : Path
    digits : str, optional
        A format for floating-point numbers, such as ``"%.6g"``.
    """
    texts = {name: column.astype(object) for name, column in frame.items() if column.dtype.kind in "OU"}
    safe = frame.assign(**{name: column.replace(_FORMULA, r"'\1", regex=True) for name, column in texts.items()})
    header = list(frame.columns.str.replace(_FORMULA, r"'\1", regex=True))
    with atomically(path) as draft:
        safe.to_csv(draft, index=False, header=header, float_format=digits, compression=None)
