"""What was read from the analyst's file, in words, so that a misreading is seen before any training."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from noflite.arrays import Array
from noflite.data.columns.cells import Cells, spell
from noflite.data.columns.names import counted, quoted
from noflite.data.encoding import Category, Column
from noflite.data.wild_values import ADVICE, find_wild_values
from noflite.io.tables.study import StudyData
from noflite.observed import Observed

_MOST_LISTED = 12


def describe(data: StudyData) -> dict[str, list[str]]:
    """Give sentences on the rows and on each column in use, by the title of their section."""
    table, arms = data.table, data.arms
    in_use = {*data.x.columns, data.treatment, data.outcome, *data.design_columns.values()}
    unused = [name for name in table.header if name and name not in in_use]
    if nameless := table.header.count(""):
        unused.append(f"{nameless} without a name")
    return {
        "Data": [
            f"Read {counted(table.rows_in_file, 'row')} from {data.path.name} ({table.layout}).",
            f"Rows used: {len(data.y):,}. Left out: {counts_text(data.left_out) or 'none'}.",
            f"Control: {data.treatment} = {arms.control} ({counted((~data.treated).sum(), 'row')}). "
            f"Treated: {data.treatment} = {arms.treated} ({counted(data.treated.sum(), 'row')}).",
            f"Outcome: {data.outcome}, {_range(data.y)}.{_value_labels(data, data.outcome)}",
            f"The effect is {data.outcome} if treated, minus {data.outcome} if not.",
            *_design(data),
            f"Columns not used as covariates: {', '.join(unused) or 'none'}.",
        ],
        "Covariates": [_covariate(data, column) for column in data.encoder.columns],
    }


def cautions(data: StudyData, table: Observed) -> dict[str, list[str]]:
    """Give sentences on the clusters that were found and on wild values, by the title of their section.

    Parameters
    ----------
    data : StudyData
    table : Observed
        Its rows as numbers, in the same order, with the clusters that the fit uses.
    """
    sections = {}
    if table.cluster is not None and "cluster" not in data.design_columns:
        sizes = np.bincount(table.cluster)
        cause = "are exact copies of another" if data.design.cluster is None else f"share their {data.id} with another"
        if data.design.cluster is not None and len(sizes) <= data.design.cluster.max():
            cause += " or are exact copies"
        sections["Clusters"] = [
            f"{sizes[sizes > 1].sum():,} rows {cause}, so the {len(table):,} rows count as "
            f"{counted(len(sizes), 'cluster')}. Each is held out whole, and standard errors allow for them.",
            "To choose the clusters yourself, name a column in --cluster.",
        ]
    if wild := find_wild_values(table, data.encoder):
        rows = Cells("", data.x.iloc[:, 0])
        sentences = [one.sentence(data.outcome, lambda row: f"in {rows.where(row)}") for one in wild]
        sections["Wild values"] = [*sentences, ADVICE]
    return sections


def counts_text(counts: Mapping[str, int]) -> str:
    """Write counts by their reasons, as in "2 empty and 1 without an outcome"."""
    parts = [f"{count:,} {reason}" for reason, count in counts.items()]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def for_terminal(sections: Mapping[str, Sequence[str]]) -> str:
    """Lay sections out as wrapped text. A character that a terminal would act on is shown as a question mark."""
    lines = []
    for title, sentences in sections.items():
        lines.append(title)
        for sentence in sentences:
            printable = "".join(character if character.isprintable() else "?" for character in sentence)
            lines.append(textwrap.fill(printable, 100, initial_indent="  ", subsequent_indent="    "))
    return "\n".join(lines)


def _design(data: StudyData) -> list[str]:
    design, names = data.design, data.design_columns
    lines = []
    if design.weight is not None:
        effective = design.weight.sum() ** 2 / np.square(design.weight).sum()
        lines.append(
            f"Sampling weights: {names['weight']}, {_range(design.weight)}. They leave the precision of about "
            f"{effective:,.0f} equally weighted rows."
        )
    if design.cluster is not None and "cluster" in names:
        sizes = np.bincount(design.cluster)
        lines.append(f"Clusters: {names['cluster']}, {len(sizes):,} of them. Rows in each: {_range(sizes)}.")
    if design.propensity is not None:
        source = f"{names['propensity']}, " if "propensity" in names else ""
        lines.append(f"Known propensity, the chance of being treated: {source}{_range(design.propensity)}.")
    return lines


def _covariate(data: StudyData, column: Column) -> str:
    values = data.x[column.name]
    if isinstance(column, Category):
        return f"{column.name} (category): {_levels(column, values)}"
    known, gaps = values.dropna(), _gaps(int(values.isna().sum()))
    if column.is_date and len(known):
        return f"{column.name} (date): {known.min().date()} to {known.max().date()}; {gaps}."
    kind = "days" if data.table.column(column.name).values.dtype.kind == "m" else "number"
    return f"{column.name} ({kind}): {_range(known.to_numpy())}; {gaps}.{_value_labels(data, column.name)}"


def _levels(column: Category, values: pd.Series) -> str:
    codes = column.read(Cells(column.name, values))
    counts = dict(zip(column.levels, np.bincount(codes, minlength=len(column.levels)), strict=True))
    gaps = _gaps(counts.pop("", 0))
    commonest = sorted(counts, key=lambda level: -counts[level])[:_MOST_LISTED]
    parts = [f"{quoted(level)} ({count:,})" for level, count in counts.items() if level in commonest]
    if len(counts) > len(commonest):
        parts.append(f"and {len(counts) - len(commonest)} more")
    return f"{', '.join(parts)}; {gaps}."


def _range(numbers: Array) -> str:
    if not len(numbers):
        return "no values"
    low, high = (f"{number:.10g}" for number in (numbers.min(), numbers.max()))
    if low == high:
        return f"always {low}"
    return f"{low} or {high}" if np.isin(numbers, [numbers.min(), numbers.max()]).all() else f"{low} to {high}"


def _gaps(count: int) -> str:
    return counted(count, "gap") if count else "no gaps"


def _value_labels(data: StudyData, name: str) -> str:
    labels = list(data.table.value_labels.get(name, {}).items())[:_MOST_LISTED]
    pairs = ", ".join(f"{spell(code)} = {quoted(label)}" for code, label in labels)
    return f" The file labels {pairs}." if labels else ""
