"""Which rows are treated, from the labels that people use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from noflite.arrays import Array
from noflite.data.columns.cells import Cells, spell
from noflite.data.columns.labels import clean, is_word, meanings
from noflite.data.columns.names import listed, quoted
from noflite.data.columns.numbers import MISSING, NO_VALUE
from noflite.errors import InputError

# As `meanings` spells them, which makes 0 and 1 of false and true, and of no and yes.
_CONTROLS: dict[tuple[str, ...], str] = {
    ("n", "y"): "n",
    ("f", "t"): "f",
    ("0", "1"): "0",
    ("control", "treated"): "control",
    ("control", "treatment"): "control",
}
_ROLES = ("control", "treated")


@dataclass(frozen=True)
class Arms:
    """The labels of the two arms, as the table first spells them."""

    control: str
    treated: str

    def are_those_of(self, cells: Cells) -> bool:
        """Tell whether a treatment column holds these two labels and no other, in any spelling."""
        return set(meanings(cells.spellings)) == set(meanings([self.control, self.treated]))

    def number_of(self, arm: object) -> int:
        """Give 0 for the control arm and 1 for the treated arm.

        Parameters
        ----------
        arm : object
            The arm's label, the word "control" or "treated", or 0 or 1.

        Raises
        ------
        InputError
            If it is none of those, or is a 0 or 1 that is also the label of the other arm.
        """
        labels = [self.control, self.treated]
        if isinstance(arm, np.generic | np.ndarray) and not arm.ndim:
            arm = arm.item()
        label = _label_meaning(spell(arm), labels) if np.isscalar(arm) else None
        if isinstance(arm, Real) and arm in (0, 1):
            number = int(arm == 1)
            # Yes and no mean 1 and 0 in a table, but nobody asks for the label "yes" by writing 1.
            if label == labels[1 - number] and (not label.isalpha() or label.casefold() in ("true", "false")):
                raise InputError(
                    f"treatment={arm!r} is ambiguous: it stands for the {_ROLES[number]} arm, but is also the label "
                    f"of the {_ROLES[1 - number]} arm. Write treatment='control' or treatment='treated'."
                )
            return number
        if label is not None:
            return labels.index(label)
        if isinstance(arm, str) and arm in _ROLES:
            return _ROLES.index(arm)
        raise InputError(
            f"treatment must be 0 or 1, 'control' or 'treated', or an arm's label ({listed(labels)}), not {arm!r}."
        )


def has_arm(cells: Cells, control: object = None) -> Array:
    """Tell which rows' treatment isn't missing. The `control`'s label never is, even if it is NA."""
    return _arm_keys(cells, control) != ""


def evident_control(labels: Sequence[str]) -> str | None:
    """Give the control among two labels that say which it is, as 0 and 1 do. Otherwise give None."""
    by_meaning = dict(zip(meanings(labels), labels, strict=True))
    control = _CONTROLS.get(tuple(sorted(by_meaning)))
    return by_meaning[control] if control else None


def read_arms(cells: Cells, control: object = None) -> tuple[Array, Arms]:
    """Find the two arms in a treatment column.

    Parameters
    ----------
    cells : Cells
    control : object, optional
        The control's label. It is needed unless the labels say which that is.

    Returns
    -------
    treated : ndarray of bool
    arms : Arms

    Raises
    ------
    InputError
        If a treatment is missing, if there aren't two arms, or if the control isn't known.
    """
    keys = _arm_keys(cells, control)
    if (missing := np.flatnonzero(keys == "")).size:
        raise InputError(f"The treatment is missing in {missing.size} rows, the first at position {missing[0]}.")
    found, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    labels = [cells.spellings[cells.distinct[0][first]] for first in firsts]
    if not cells.is_declared_category:
        labels = [clean(label) for label in labels]
    if len(found) != 2:
        message = f"The treatment must have two arms, but it has {len(found)}: {listed(labels)}."
        if len(found) > 2:
            rarest = counts.argmin()
            message += f" The rarest, {quoted(labels[rarest])}, is first in {cells.where(firsts[rarest])}."
        raise InputError(message)

    chosen = evident_control(labels) if control is None else _label_meaning(spell(control), labels)
    if chosen is None:
        problem = "Name the control" if control is None else f"The control must be one of them, not {control!r}"
        raise InputError(f"The arms are {listed(labels)}. {problem} (--control, or control= in Python).")
    place = labels.index(chosen)
    return keys != found[place], Arms(chosen, labels[1 - place])


def _label_meaning(text: str, labels: list[str]) -> str | None:
    if text in labels:
        return text
    wanted, *known = meanings([text, *labels])
    return labels[known.index(wanted)] if known.count(wanted) == 1 else None


def _arm_keys(cells: Cells, control: object) -> Array:
    """Rows with equal keys are in one arm, and a missing treatment's key is "".

    Yes, 1 and 1.0 are one arm, and so are A and a. Longer codes, such as AA and Aa or 01 and 1, stay apart.
    """
    if cells.is_declared_category:
        return np.array(cells.spellings, object)[cells.distinct[0]]
    texts = [clean(text) for text in cells.spellings]
    keys = []
    for text, meaning in zip(texts, meanings(texts), strict=True):
        is_code = re.fullmatch(r"0\d+", text) or (len(text) > 1 and text.isalnum() and not is_word(text))
        keys.append(text if is_code else meaning)
    arms = {key for key in keys if key.casefold() not in MISSING}
    gaps = NO_VALUE if arms == {"+"} else MISSING  # beside a plus, a dash is a minus
    gaps -= {spell(control).casefold()} - NO_VALUE
    return np.array(["" if key.casefold() in gaps else key for key in keys], object)[cells.distinct[0]]
