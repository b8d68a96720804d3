"""Reading a Parquet file, or a folder of them."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from noflite.data.frames import from_arrow
from noflite.errors import InputError
from noflite.io.tables.table import Table, Wanted, check_values, column_names


def read_parquet(path: Path, wanted: Wanted) -> Table:
    """Read the wanted columns, each with the type that it has in the file.

    A folder's files are read in the order of their names, and a folder named ``site=3`` adds that column.
    """
    from pyarrow import dataset  # slow to import

    try:
        source = dataset.dataset(path, format="parquet", partitioning="hive")
        if not source.files:
            raise InputError(f"{path} is a folder without Parquet files.")
        if len(source.files) > 1:  # left alone, Arrow would take the columns and their types from the first file only
            schemas = [source.schema, *(fragment.physical_schema for fragment in source.get_fragments())]
            schema = pa.unify_schemas(schemas, promote_options="permissive")
            source = dataset.dataset(path, schema, format="parquet", partitioning="hive")
        metadata = source.schema.pandas_metadata or {}
        rows = source.count_rows()
        counters = _counting_indexes(metadata, rows)
        names = [*source.schema.names, *counters]
        header = column_names(["" if name.startswith("__index_level") else name for name in names])
        places = wanted.places(header)
        check_values(rows, len(places))
        chosen = [names[place] for place in places]
        frame = from_arrow(source.to_table(columns=[name for name in chosen if name not in counters]))
        frame = frame.assign(**{name: numbers for name, numbers in counters.items() if name in chosen})
    except pa.ArrowException as error:
        raise InputError(f"{path} can't be read as Parquet: {str(error)[:300]}") from error
    # Arrow restores pandas' categories of text, but not those of numbers.
    for column in metadata.get("columns", []):
        if column["pandas_type"] == "categorical" and column["field_name"] in frame:
            frame[column["field_name"]] = frame[column["field_name"]].astype("category")
    return Table(header, frame.set_axis([header[place] for place in places], axis=1), "Parquet")


def _counting_indexes(metadata: dict[str, Any], rows: int) -> dict[str, range]:
    """Give any named index of consecutive numbers, which pandas stores only as its ends."""
    stored = [index for index in metadata.get("index_columns", []) if isinstance(index, dict) and index["name"]]
    ranges = {str(index["name"]): range(index["start"], index["stop"], index["step"]) for index in stored}
    return {name: numbers for name, numbers in ranges.items() if len(numbers) == rows}
