"""`noflite fit`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from noflite import saving
from noflite.assessment import assess
from noflite.errors import InputError
from noflite.files import check_output
from noflite.inputs.cells import Cells
from noflite.inputs.encoding import DECIMAL
from noflite.inputs.files import read_table
from noflite.inputs.names import plain, positions
from noflite.study.findings import Findings
from noflite.study.page import write_checks


@dataclass(frozen=True)
class Roles:
    """What each column is for. Without `covariates`, every column that has no other role is one."""

    treatment: str
    outcome: str
    covariates: Sequence[str] | None
    excluded: Sequence[str]
    id: str | None

    @property
    def named(self) -> list[str]:
        return [
            self.treatment,
            self.outcome,
            *[self.id or ""] * bool(self.id),
            *(self.covariates or ()),
            *self.excluded,
        ]

    def covariates_in(self, names: list[str]) -> list[str]:
        """In the order of their names, so that the order of the table's columns doesn't matter."""
        places = positions(self.named, names)
        for place in places:
            if places.count(place) > 1:
                raise InputError(f"Column {names[place]!r} is named twice. A column can have only one role.")
        others = [name for place, name in enumerate(names) if place not in places]
        chosen = [names[place] for place in positions(self.covariates or others, names)]
        if not chosen:
            raise InputError("No column is left to be a covariate.")
        return sorted(chosen, key=plain)


def fit(
    table: Path, roles: Roles, control: str | None, model_name: str, seed: int, decimal: str | None, out: Path
) -> None:
    if model_name not in saving.MODELS:
        raise InputError(f"--model must be one that can be saved ({', '.join(saving.MODELS)}), not {model_name!r}.")
    page = Path(f"{out}.html")
    for path in (out, page):
        check_output(path, [table])
    frame = read_table(table, roles.named, everything=True, decimal=decimal)
    names = list(frame.columns)
    covariates = roles.covariates_in(names)
    treatment, outcome = (
        Cells(names[p], frame.iloc[:, p], frame.attrs[DECIMAL]) for p in positions(roles.named[:2], names)
    )
    y = outcome.numbers()
    used = ~np.isnan(y) & (treatment.labels() != "")
    if not used.any():
        raise InputError(f"No row has both {treatment.name!r} and {outcome.name!r}.")

    x, t = frame.loc[used, covariates], treatment.values[used]
    model = saving.class_named(saving.MODELS[model_name])(random_state=seed)
    assessment = assess(model, x, y[used], treatment=t, control=control)
    model.fit(x, y[used], treatment=t, control=control)
    model.id_column_ = names[positions([roles.id], names)[0]] if roles.id else None
    model.save(out)

    unused = [name for name in names if name not in {*covariates, treatment.name, outcome.name}]
    left_out = {"an outcome": int(np.isnan(y).sum()), "a treatment": int((~used & ~np.isnan(y)).sum())}
    findings = Findings(table.name, treatment.name, outcome.name, left_out, unused, model, assessment, x)
    write_checks(findings, page)
    print(findings.text(), f"\nThe model is in {out}, and these checks are in {page}.", sep="\n")
