"""Telling the user, before any fit, what a job will do to the comparisons in its folder."""

from collections.abc import Iterator, Sequence

from noflite.harness.current import ORACLE, column, contested_places, current, usual_places
from noflite.harness.runs import Run
from noflite.harness.store import Batch

_MOST_LINES = 12


def notices(history: Sequence[Batch], planned: Sequence[Batch]) -> list[str]:
    """Say what new scores will supersede, and what will be set apart.

    Parameters
    ----------
    history : sequence of Batch
        The stored scores on the same data set, oldest first.
    planned : sequence of Batch
        What the jobs will store if every fit succeeds, with any numbers for the values.

    Returns
    -------
    list of str
        One sentence or two for each run that is affected.
    """
    before, after = current(history), current([*history, *planned])
    shown = {_identity(run): run for run in before.runs}
    ours = {id(batch) for batch in planned}
    lines = []
    for run in after.superseded:
        if earlier := shown.get(_identity(run)):
            lines.append(f"This run supersedes {_described(earlier)}, which stays in the store but leaves the report.")
    new = [run for run in after.runs if id(run.latest) in ours]
    compared = {run.latest.row: run for run in after.runs if not run.apart}
    lines += [_set_apart(run, compared.get(run.latest.row)) for run in new if run.apart]
    lines += _on_other_replications([run for run in new if not run.apart], list(compared.values()))
    for run in after.runs:
        earlier = shown.get(_identity(run))
        if earlier and id(run.latest) not in ours and run.apart and not earlier.apart:
            lines.append(f"This run sets apart {_described(earlier)}, which will be shown as {run.label}.")
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"The report names {len(lines) - _MOST_LINES} more that are superseded or set apart."]
    return lines


def changes_standing(history: Sequence[Batch], added: Sequence[Batch]) -> bool:
    """Tell whether storing some batches would change which scores a report shows, or their labels."""

    def shown(batches: Sequence[Batch]) -> set[object]:
        return {(_identity(run), run.difference, run.size) for run in current(batches).runs}

    return shown(history) != shown([*history, *added])


def _identity(run: Run) -> object:
    return run.latest.row, run.key


def _described(run: Run) -> str:
    return f"{run.title} ({run.extent}, stored {run.latest.stored[:10]})"


def _set_apart(run: Run, fuller: Run | None) -> str:
    text = f"This run will be set apart as {run.title}, and compared with nothing."
    if fuller and (lacking := run.lacks(fuller)):
        text += f" It has fewer {' and '.join(lacking)} than {_described(fuller)}, which stays."
    return text


def _on_other_replications(new: list[Run], compared: list[Run]) -> Iterator[str]:
    """The new runs are the points of one grid, and so have the same rivals."""
    if not new:
        return
    measured = frozenset().union(*new[0].metrics.values())
    rivals = [
        run.places
        for run in compared
        if column(run) == column(new[0])
        and run.latest.model != ORACLE
        and not all(map(measured.isdisjoint, run.metrics.values()))
    ]
    tuning = new[0].latest.stage == "tune"
    usual = contested_places(rivals) if tuning else usual_places(rivals)
    count = len({replication for replication, _ in usual})
    for run in new:
        if usual and not (usual <= run.places if tuning else usual == run.places):
            yield (
                f"This run will be set apart: {run.title} will have {run.extent}, "
                f"and the others are compared on another set of {count}."
            )
