"""Reading a table from a file of any supported kind."""

from pathlib import Path

from noflite.errors import InputError
from noflite.io.tables import packages, workbooks
from noflite.io.tables.delimited import read_delimited
from noflite.io.tables.parquet import read_parquet
from noflite.io.tables.table import MOST_BYTES, Table, Wanted

_OTHER_FORMATS = (".ods", ".numbers", ".xlsb", ".rds", ".rda", ".rdata", ".json", ".feather", ".zip", ".bz2", ".xz")


def read_table(path: Path, wanted: Wanted) -> Table:
    """Read a table as people save it. The file's name tells its kind, and any other name is delimited text.

    Parameters
    ----------
    path : Path
        A CSV or TSV file, perhaps gzipped; an Excel, Stata, SPSS or SAS file; or a Parquet file or folder.
    wanted : Wanted

    Returns
    -------
    Table

    Raises
    ------
    InputError
        If the file can't be read whole. The message names the cause, and the line or cell where there is one.
    """
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is larger than the {MOST_BYTES // 10**6:,} MB that are read. Split it.")
        if path.is_dir() or suffix in (".parquet", ".pq"):
            table = read_parquet(path, wanted)
        elif suffix in workbooks.SUFFIXES:
            table = workbooks.read_workbook(path, wanted)
        elif suffix in packages.FORMATS:
            table = packages.read_package_file(path, wanted)
        elif suffix in _OTHER_FORMATS:
            raise InputError(f"{path} must first be saved as CSV, xlsx or Parquet.")
        else:
            table = read_delimited(path, wanted)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror or error}.") from error
    if table.frame.empty:
        raise InputError(f"{path} has no rows of data.")
    return table
