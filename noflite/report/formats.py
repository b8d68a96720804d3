"""A table as Markdown, LaTeX and CSV, and for the terminal. Whatever is in a label stays text in each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import rich.box
import rich.table
from rich.text import Text

from noflite.io.files import atomically
from noflite.io.spreadsheets import write_csv

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "²": "$^2$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "\n": " ",
}


class Bold(str):
    """A cell to stress."""


@dataclass(frozen=True)
class Table:
    """A table of text, in no format yet.

    Attributes
    ----------
    name : str
        The stem of its files' names.
    title : str
    header : sequence of str
    rows : sequence of sequence of str
        A cell may be `Bold`.
    notes : sequence of str
        The paragraphs that follow it.
    numbers : sequence of dict
        The same content with one number a field, for the CSV. Without it, the CSV holds the rows' text.
    """

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    numbers: Sequence[dict[str, object]] = ()


def write_table(table: Table, folder: Path) -> None:
    """Write a table into a folder, as Markdown, LaTeX and CSV."""
    for suffix, text in ((".md", markdown(table)), (".tex", latex(table))):
        with atomically(folder / f"{table.name}{suffix}") as draft:
            draft.write_text(text, encoding="utf-8")
    frame = pd.DataFrame(table.numbers) if table.numbers else pd.DataFrame(table.rows, columns=table.header)
    write_csv(frame, folder / f"{table.name}.csv", digits="%.6g")


def remove_table(name: str, folder: Path) -> None:
    """Delete what an earlier report wrote for a table, if anything."""
    for suffix in (".md", ".tex", ".csv"):
        (folder / f"{name}{suffix}").unlink(missing_ok=True)


def markdown(table: Table) -> str:
    """Write a table as a page of Markdown."""

    def escape(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", text.replace("\n", " "))

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(f"**{escape(c)}**" if isinstance(c, Bold) else escape(c) for c in cells) + " |"

    body = "\n".join([line(table.header), "|" + "---|" * len(table.header), *map(line, table.rows)])
    return "\n\n".join([f"# {escape(table.title)}", body, *map(escape, table.notes)]) + "\n"


def latex(table: Table) -> str:
    """Write a table as a LaTeX float, with its notes in the caption."""

    def escape(text: str) -> str:
        return re.sub(r"(^| )-(?=\d)", r"\1$-$", text.translate(str.maketrans(_LATEX)))

    def line(cells: Sequence[str]) -> str:
        return " & ".join(rf"\textbf{{{escape(c)}}}" if isinstance(c, Bold) else escape(c) for c in cells) + r" \\"

    lines = [
        r"% Needs \usepackage{booktabs,adjustbox}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(' '.join([table.title + '.', *table.notes]))}}}",
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.8\textheight}",
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        r"\toprule",
        line(table.header),
        r"\midrule",
        *map(line, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def for_terminal(table: Table) -> rich.table.Table:
    """Lay out a table, without its notes, for Rich to print."""
    shown = rich.table.Table(title=Text(table.title), box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in table.header:
        shown.add_column(Text(name), overflow="fold")
    for row in table.rows:
        shown.add_row(*(Text(cell, style="bold" if isinstance(cell, Bold) else "") for cell in row))
    return shown
