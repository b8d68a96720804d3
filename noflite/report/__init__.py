"""Scores, tables and figures, made from a store alone."""

from pathlib import Path

from rich.console import Console

from noflite.report import formats, published, tables
from noflite.report.results import Results
from noflite.spreadsheets import write_csv


def write_report(folder: Path) -> None:
    from noflite.report import figures  # matplotlib takes a moment, and an empty folder shouldn't wait for it

    results = Results.read(folder)
    write_csv(results.scores_csv(), results.folder / "scores.csv")
    headline, compared = tables.headline(results), published.comparison(results)
    for table in (
        tables.methods(),
        *tables.table2(results),
        *tables.details(results),
        *tables.unseen_ihdp(results),
        *tables.variants(results),
        *compared,
    ):
        formats.write_table(table, results.folder / "tables")
    figures.write_figures(results, results.folder / "figures")

    console = Console()
    for table in (*headline, *published.brief(results)):
        console.print(formats.for_terminal(table))
    for line in (*results.notes, f"The report is in {results.folder}: scores.csv, tables/ and figures/."):
        console.print(line, markup=False, highlight=False, soft_wrap=True)
