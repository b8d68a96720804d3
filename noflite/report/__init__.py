"""Scores, tables, figures and a page, made from a store alone."""

from dataclasses import replace
from pathlib import Path

from rich.console import Console

from noflite.io.spreadsheets import write_csv
from noflite.report import formats, page, population_tables, published, tables, tuning
from noflite.report.results import Results

_RANKS_SHOWN = 10


def write_report(folder: Path) -> None:
    """Write scores.csv, tables/, figures/ and index.html into a folder of results, and print its leaderboards.

    Parameters
    ----------
    folder : Path
        What `noflite run` was given as ``out``.
    """
    from noflite.report import figures  # matplotlib takes a moment, and an empty folder shouldn't wait for it

    results = Results.read(folder)
    individuals, populations = results.individuals, results.populations
    write_csv(results.scores_csv(), results.folder / "scores.csv", digits="%.8g")
    wins, rankings = list(population_tables.win_shares(populations)), list(tuning.rankings(results.tuning))
    compared = [*published.comparison(individuals), *wins]
    for table in (
        tables.methods(),
        *tables.table2(individuals),
        *tables.details(individuals),
        *tables.unseen_ihdp(individuals),
        *tables.variants(individuals),
        *population_tables.scores(populations),
        *compared,
        *rankings,
    ):
        formats.write_table(table, results.folder / "tables")
    if not wins:  # its methods may have been set apart since it was written
        formats.remove_table(population_tables.WINS, results.folder / "tables")
    page.write_index(results, compared, rankings, figures.write_figures(results, results.folder / "figures"))

    console = Console()
    shown = (
        *tables.leaderboards(individuals, ("ll_kde", "ll_exact", "sqrt_pehe", "coverage")),
        *published.brief(individuals),
        *tables.leaderboards(populations, ("log_prob_out_0", "log_prob_out_1")),
        *wins,
        *(replace(table, rows=table.rows[:_RANKS_SHOWN]) for table in rankings),
    )
    for table in shown:
        console.print(formats.for_terminal(table))
    cells = "".join(cell for table in shown for row in table.rows for cell in row)
    legend = [meaning for mark, meaning in (("†", tables.MARKS), (tables.APART, tables.APART_MEANING)) if mark in cells]
    winners = [note for table in rankings for note in table.notes[1:]]
    ending = f"The report is in {results.folder}: index.html, scores.csv, tables/ and figures/."
    for line in (*legend, *results.notes, *winners, ending):
        console.print(line, markup=False, highlight=False, soft_wrap=True)
