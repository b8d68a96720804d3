"""Reading the files of Stata, SPSS and SAS."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from noflite.data.columns.cells import spell
from noflite.errors import InputError
from noflite.io.tables.table import Table, Wanted, check_values

FORMATS = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS transport", "read_xport"),
}
"""By suffix, the format's name and pyreadstat's function for it."""

_TRANSPORT_RECORD = 80


def read_package_file(path: Path, wanted: Wanted) -> Table:
    """Read the wanted columns and their value labels. What the file declares to be missing is missing."""
    import pyreadstat

    name, function = FORMATS[path.suffix.lower()]
    read = getattr(pyreadstat, function)
    if function == "read_xport" and path.stat().st_size % _TRANSPORT_RECORD:  # this format doesn't count its rows
        raise InputError(f"{path} is cut short, or isn't a {name} file.")
    try:
        about = read(path, metadataonly=True)[1]
        names = [about.column_names[place] for place in wanted.places(about.column_names)]
        check_values(about.number_rows or 0, len(names))
        frame = read(path, usecols=names)[0]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError, TypeError) as error:
        raise InputError(f"{path} can't be read as a {name} file: {error}.") from error
    for column in names:
        if about.readstat_variable_types[column] == "float" and frame[column].dtype == float:
            # Stata's usual type has seven digits. Through text, 0.1 stays 0.1 and doesn't become 0.10000000149.
            frame[column] = np.asarray(pa.array(frame[column], pa.float32()).cast(pa.string()).cast(pa.float64()))
    labels = {column: _distinct(own) for column, own in about.variable_value_labels.items() if column in names}
    return Table(about.column_names, frame, name, value_labels=labels)


def _distinct(labels: dict[object, str]) -> dict[object, str]:
    """Two codes that share a label stay two levels."""
    counts = Counter(labels.values())
    return {code: label if counts[label] == 1 else f"{label} ({spell(code)})" for code, label in labels.items()}
