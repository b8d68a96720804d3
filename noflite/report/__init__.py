"""Scores, tables, figures and a page, made from a store alone."""

from dataclasses import replace
from pathlib import Path

from rich.console import Console

from noflite.io.spreadsheets import write_csv
from noflite.report import cells, formats, page, tables, tuning
from noflite.report.formats import Table
from noflite.report.papers import infs_tables, noflite_tables, published
from noflite.report.results import Results

_HEADLINE = ("ll_kde", "ll_exact", "sqrt_pehe", "sqrt_pehe_realised", "cate_coverage", "coverage")
_RANKS_SHOWN = 10


def write_report(folder: Path) -> None:
    """Write scores.csv, tables/, figures/ and index.html into a folder of results, and print its leaderboards.

    Parameters
    ----------
    folder : Path
        What `noflite run` was given as ``out``.

    Raises
    ------
    InputError
        If it holds no results, or a damaged file.
    """
    from noflite.report import figures  # matplotlib takes a moment, and an empty folder shouldn't wait for it

    results = Results.read(folder)
    write_csv(results.scores_csv(), results.folder / "scores.csv", digits="%.8g")
    wins = list(infs_tables.win_shares(results.populations))
    against_papers = [*published.comparison(results.individuals), *wins]
    rankings = list(tuning.rankings(results.tuning))
    written = (
        *tables.overviews(results.individuals),
        *tables.details(results.individuals),
        *tables.variants(results.individuals),
        *tables.population_overviews(results.populations),
        *rankings,
        noflite_tables.methods(),
        *noflite_tables.unseen_ihdp(results.individuals),
        *against_papers,
    )
    for table in written:
        formats.write_table(table, results.folder / "tables")
    # The runs behind these may have been set apart or superseded since an earlier report wrote them.
    earlier = {infs_tables.WINS, *tables.checksummed_names(results, results.folder / "tables")}
    for name in earlier - {table.name for table in written}:
        formats.remove_table(name, results.folder / "tables")
    images = figures.write_figures(results, results.folder / "figures")
    page.write_index(results, against_papers, rankings, images)
    _print_summary(results, wins, rankings)


def _print_summary(results: Results, wins: list[Table], rankings: list[Table]) -> None:
    console = Console()
    shown = (
        *tables.leaderboards(results.individuals, _HEADLINE),
        *published.brief(results.individuals),
        *tables.leaderboards(results.populations, ("log_prob_out_0", "log_prob_out_1")),
        *wins,
        *(replace(table, rows=table.rows[:_RANKS_SHOWN]) for table in rankings),
    )
    for table in shown:
        console.print(formats.for_terminal(table))
    text = "".join(cell for table in shown for row in table.rows for cell in row)
    meanings = {cells.TIED: cells.MARKS, cells.APART: cells.APART_MEANING}
    legend = [meaning for mark, meaning in meanings.items() if mark in text]
    winners = [note for table in rankings for note in table.notes if note != tuning.MEANING]
    ending = f"The report is in {results.folder}: index.html, scores.csv, tables/ and figures/."
    for line in (*legend, *results.notes, *winners, ending):
        console.print(line, markup=False, highlight=False, soft_wrap=True)
