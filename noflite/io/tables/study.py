"""From the analyst's file to the columns that a model is fitted to. Nothing here waits for PyTorch."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from noflite.arrays import Array
from noflite.data.arms import Arms, evident_control, has_arm, read_arms
from noflite.data.columns.cells import Cells, spell
from noflite.data.columns.conventions import FEW_VALUES, UNKNOWN, Conventions, settle_decimals
from noflite.data.columns.design import read_clusters, read_propensity, read_weights, repeated_ids
from noflite.data.columns.labels import clean, meanings
from noflite.data.columns.names import plain, positions
from noflite.data.columns.numbers import TRUTH
from noflite.data.columns.quantities import look_like_numbers
from noflite.data.columns.units import BARE
from noflite.data.design import Design
from noflite.data.encoding import Category, Column, Encoder, fit_encoder
from noflite.errors import InputError
from noflite.io.tables.reading import read_table
from noflite.io.tables.table import Table, Wanted


@dataclass(frozen=True)
class Roles:
    """What each column is for.

    Attributes
    ----------
    treatment, outcome : str
    covariates : sequence of str or None
        With None, every column that has no other role is a covariate.
    excluded : sequence of str
    id : str or None
    categorical : sequence of str
        Covariates whose values are labels, whatever they look like.
    control : str or None
        The control's label, where the labels don't say which it is.
    weight, cluster : str or None
    propensity : str, float or None
        A column, or one number for all the rows. These three may also be the id or a named covariate.
    """

    treatment: str
    outcome: str
    covariates: Sequence[str] | None
    excluded: Sequence[str] = ()
    id: str | None = None
    categorical: Sequence[str] = ()
    control: str | None = None
    weight: str | None = None
    cluster: str | None = None
    propensity: str | float | None = None

    @property
    def design_columns(self) -> dict[str, str]:
        """The columns that hold the weight, the cluster and the propensity, by those words."""
        names = {"weight": self.weight, "cluster": self.cluster, "propensity": self.propensity}
        return {role: name for role, name in names.items() if isinstance(name, str)}

    @property
    def named(self) -> list[str]:
        """The columns that were given a role by name, other than the `design_columns`."""
        names = [self.treatment, self.outcome, *(self.covariates or ()), *self.excluded]
        return [*names, self.id] if self.id else names

    def covariates_in(self, names: list[str]) -> list[str]:
        """Give the covariates in the order of their names, so that the order of the table's columns doesn't matter."""
        places = Counter(positions(self.named, names))
        design = Counter(positions([self.treatment, self.outcome, *self.design_columns.values()], names))
        for place, count in (places | design).items():
            if count > 1:
                raise InputError(f"Column {names[place]!r} is named twice. A column can have only one role.")
        others = [name for place, name in enumerate(names) if place not in places and place not in design]
        chosen = [names[place] for place in positions(self.covariates or others, names)]
        if not chosen:
            raise InputError("No column is left to be a covariate.")
        return sorted(chosen, key=plain)


@dataclass(frozen=True)
class StudyData:
    """The rows of a file that have a treatment and an outcome.

    Attributes
    ----------
    path : Path
    table : Table
        All that was read.
    x : pandas.DataFrame
        The covariates, with their numbers and dates parsed.
    encoder : Encoder
        Their kinds, and the conventions of the file.
    outcome, treatment : str
        The names of those columns.
    y : ndarray
    treated : ndarray of bool
    arms : Arms
    id : str or None
        The name of the id column.
    design : Design
        If no column was named for the clusters, repeated ids make them.
    design_columns : dict of str to str
        The names of the columns of the weight, the cluster and the propensity, by those words.
    left_out : dict of str to int
        The count of the file's other rows, by the reason.
    """

    path: Path
    table: Table
    x: pd.DataFrame
    encoder: Encoder
    outcome: str
    treatment: str
    y: Array
    treated: Array
    arms: Arms
    id: str | None
    design: Design
    design_columns: dict[str, str]
    left_out: dict[str, int]


def read_study(path: Path, roles: Roles, decimal: str | None = None) -> StudyData:
    """Read the columns that have a role, and leave out the rows that lack a treatment or an outcome, or weigh 0.

    Parameters
    ----------
    path : Path
    roles : Roles
    decimal : {".", ","}, optional
        The decimal mark, for a file that leaves it in doubt.

    Raises
    ------
    InputError
        If anything in those columns can't be read, or could be read in two ways.
    """
    table = read_table(path, Wanted([*roles.named, *roles.design_columns.values()], others=roles.covariates is None))
    names = [name for name in table.header if name]
    covariates = roles.covariates_in(names)
    categorical = [names[place] for place in positions(roles.categorical, names)]
    if others := [name for name in categorical if name not in covariates]:
        raise InputError(f"--categorical is for covariates, and {others[0]!r} isn't one.")

    treatment, outcome = table.labelled(roles.treatment), _outcome(table, roles.outcome)
    control = _control(table.value_labels.get(treatment.name, {}), roles.control)
    empty = table.frame.index.isin(table.empty)
    has_outcome = ~outcome.missing()
    has_treatment = has_arm(treatment, control)
    used = has_outcome & has_treatment
    if not used.any():
        raise InputError(f"No row has both {treatment.name!r} and {outcome.name!r}.")
    left_out = Counter(
        {
            "without an outcome": int((~has_outcome & ~empty).sum()),
            "without a treatment": int((has_outcome & ~has_treatment).sum()),
            "empty": int(empty.sum()),
        }
    ) + Counter(table.left_out)

    x = pd.DataFrame({name: _covariate(table, name, name in categorical) for name in covariates})
    file = Conventions(decimal=decimal, separator=table.separator)
    evidence = [outcome, *(Cells(name, x[name]) for name in covariates)]
    design, weightless = _design(table, roles, used, evidence, file)
    left_out += Counter({"of weight 0": int(weightless.sum())})
    used &= ~weightless
    has_treatment &= ~weightless
    x = x[used]
    # The outcome's gaps are read too, since a dash among them may be a zero.
    encoder, y = fit_encoder(x, Cells(outcome.name, outcome.values[has_treatment]), file)
    encoder = replace(encoder, columns=tuple(_with_codes(column, table) for column in encoder.columns))
    treated, arms = read_arms(Cells(treatment.name, treatment.values[used]), control)
    return StudyData(
        path=path,
        table=table,
        x=encoder.parse(x, file),
        encoder=encoder,
        outcome=outcome.name,
        treatment=treatment.name,
        y=y[used[has_treatment]],
        treated=treated,
        arms=arms,
        id=table.column(roles.id).name if roles.id else None,
        design=design,
        design_columns={role: table.column(name).name for role, name in roles.design_columns.items()},
        left_out=dict(left_out),
    )


def _design(table: Table, roles: Roles, used: Array, evidence: list[Cells], file: Conventions) -> tuple[Design, Array]:
    """Read the design of the rows in use that weigh more than 0, and tell which of the table's rows weigh 0."""

    def cells(name: str, rows: Array) -> Cells:
        column = table.column(name)
        return Cells(column.name, column.values[rows])

    def decimal(name: str) -> str | None:
        column = table.column(name)
        if column.holds_numbers or column.holds_dates:
            return None
        others = [one for one in evidence if not (one.holds_numbers or one.holds_dates) and look_like_numbers(one)]
        return settle_decimals([column, *others], [UNKNOWN] * (1 + len(others)), file)[0]

    weight = cluster = propensity = None
    weightless = np.zeros_like(used)
    if roles.weight is not None:
        weight = read_weights(cells(roles.weight, used), decimal(roles.weight))
        weightless[used] = weight == 0
        weight = weight[weight > 0]
    rows = used & ~weightless
    if roles.cluster is not None:
        cluster = read_clusters(cells(roles.cluster, rows))
    elif roles.id:
        cluster = repeated_ids(cells(roles.id, rows))
    if isinstance(roles.propensity, str):
        propensity = read_propensity(cells(roles.propensity, rows), int(rows.sum()), decimal(roles.propensity))
    elif roles.propensity is not None:
        propensity = read_propensity(roles.propensity, int(rows.sum()))
    return Design(weight, cluster, propensity), weightless


def _covariate(table: Table, name: str, is_categorical: bool) -> pd.Series:
    """Value labels make a category, unless they name only a few of many numbers, as in 99 = "99 or older"."""
    cells = table.column(name)
    if labels := table.value_labels.get(name):
        unlabelled = [value for value in cells.distinct[1] if value is not None and value not in labels]
        is_scale = len(unlabelled) > FEW_VALUES or len(unlabelled) == cells.values.nunique()
        return table.labelled(name).values if is_categorical or not is_scale else cells.values
    if is_categorical and not cells.is_declared_category:
        return cells.as_category([clean(text) for text in cells.spellings]).values
    return cells.values


def _with_codes(column: Column, table: Table) -> Column:
    """Let a category that was read by its value labels know their codes too, unless a code is also a label."""
    codes = {spell(code): label for code, label in table.value_labels.get(column.name, {}).items()}
    if not isinstance(column, Category) or set(codes) & set(codes.values()):
        return column
    return replace(
        column, aliases=column.aliases | {code: label for code, label in codes.items() if label in column.levels}
    )


def _outcome(table: Table, name: str) -> Cells:
    """Give the outcome's codes, unless their labels are yes and no, which are often coded 1 and 2."""
    labelled = table.labelled(name)
    words = {text.casefold() for text in labelled.spellings}
    return labelled if labelled.name in table.value_labels and len(words & set(TRUTH)) > 1 else table.column(name)


def covariate_for(column: Column, table: Table) -> Cells:
    """Give a fitted model's covariate from a new table, by its value labels or its codes, whichever the model knows.

    Raises
    ------
    InputError
        If the model knows the column as numbers, and both its labels and its codes could be those.
    """
    codes = table.column(column.name)
    if codes.name not in table.value_labels:
        return codes
    labels = table.labelled(column.name)
    if isinstance(column, Category):
        return max(labels, codes, key=lambda cells: (column.read(cells) >= 0).sum())
    texts = [text for text in labels.spellings if text]
    if column.unit != BARE and {text.casefold() for text in texts} <= set(TRUTH):
        return labels
    are_numbers = all(re.fullmatch(r"-?\d+(\.\d+)?", text) for text in texts)
    if are_numbers and meanings(texts) != meanings([text for text in codes.spellings if text]):
        raise InputError(
            f"Column {codes.name!r} has value labels that are other numbers than its codes, and the model was fitted "
            "to plain numbers. Save the column as the one or the other."
        )
    return codes


def _control(value_labels: dict[object, str], given: str | None) -> str | None:
    """Where the treatment has value labels, the control may be given by its code, and is 0 if the codes are 0 and 1."""
    by_code = {spell(code): label for code, label in value_labels.items()}
    if given is not None:
        return given if given in by_code.values() else by_code.get(given, given)
    if set(by_code) == {"0", "1"}:
        return evident_control(list(by_code.values())) or by_code["0"]
    return None
