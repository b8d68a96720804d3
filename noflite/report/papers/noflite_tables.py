"""The NOFLITE paper's Table 1, and IHDP without the replications that AutoNoflite was developed on."""

from collections.abc import Iterator
from dataclasses import replace

from noflite.report import tables
from noflite.report.formats import Table
from noflite.report.results import Results

_UNSEEN_IHDP = range(20, 100)


def methods() -> Table:
    """Give Table 1, which rests on no scores."""
    rows = [
        ("BART", "no", "yes", "no"),
        ("CMGP", "no", "yes", "yes"),
        ("CEVAE", "yes", "no", "no"),
        ("GANITE", "yes", "no", "yes"),
        ("CCN", "yes", "no", "yes"),
        ("NOFLITE", "yes", "yes", "yes"),
    ]
    header = ("method", "neural", "fits the likelihood", "adjusts for confounding")
    return Table("table1", "Table 1: the methods, as the NOFLITE paper classes them", header, rows)


def unseen_ihdp(results: Results) -> Iterator[Table]:
    """Tabulate every metric on IHDP's replications 20 to 99, if AutoNoflite was run there."""
    if "noflite_auto" in results.methods("ihdp"):
        for table in tables.details(results.only("ihdp", _UNSEEN_IHDP)):
            title = f"{table.title}, replications 20 to 99, which AutoNoflite was not developed on"
            yield replace(table, name=f"{table.name}_20_to_99", title=title)
