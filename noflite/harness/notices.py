"""Telling the user, before any fit, what a job will do to the comparisons in its folder.

The notices apply the report's own rules to the store as it will be, so the two agree if every fit succeeds.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from noflite.harness.current import ORACLE, column, current
from noflite.harness.replications import ranked_split_ids, usual_split_ids
from noflite.harness.runs import Run, SplitIds, count_replications
from noflite.harness.store import Batch

_MOST_LINES = 12


def notices(history: Sequence[Batch], planned: Sequence[Batch]) -> list[str]:
    """Say what new scores will supersede, and what will be set apart.

    Parameters
    ----------
    history : sequence of Batch
        The stored scores on the same data set, oldest first.
    planned : sequence of Batch
        What the points of one grid will store if every fit succeeds, with any numbers for the values.

    Returns
    -------
    list of str
        One sentence or two for each run that is affected.
    """
    before = {_identity(run): run for run in current(history).runs}
    after = current([*history, *planned])
    new = [run for run in after.runs if any(run.latest is batch for batch in planned)]
    lines = [
        f"This run will supersede {run.description} once it is complete. That stays in the store but leaves the report."
        for run in after.superseded
        if _identity(run) in before
    ]
    lines += [_outside_the_column(run, after.runs) for run in new if run.apart or run.column_tag]
    lines += _on_other_replications(new, after.runs, before)
    for run in after.runs:
        earlier = before.get(_identity(run))
        if (
            earlier
            and run not in new
            and (run.apart, bool(run.column_tag)) != (earlier.apart, bool(earlier.column_tag))
        ):
            lines.append(_moved(earlier, run))
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"The report names {len(lines) - _MOST_LINES} more that are superseded or set apart."]
    return lines


def changes_standing(history: Sequence[Batch], added: Sequence[Batch]) -> bool:
    """Tell whether storing some batches would change which scores and failures a report shows, or their labels."""

    def shown(batches: Sequence[Batch]) -> set[object]:
        return {(_identity(run), run.title, run.size, len(run.failures)) for run in current(batches).runs}

    return shown(history) != shown([*history, *added])


def _identity(run: Run) -> Hashable:
    return run.latest.name, run.key


def _outside_the_column(run: Run, standing: list[Run]) -> str:
    if run.apart:
        text = f"This run will be set apart as {run.title}, and compared with nothing."
    else:
        text = f"This run will be compared in a column of its own, as {run.title}."
    for other in standing:
        if other.latest.name == run.latest.name and not other.apart and (lacking := run.lacks(other)):
            return f"{text} It has fewer {' and '.join(lacking)} than {other.description}, which stays."
    return text


def _moved(earlier: Run, later: Run) -> str:
    """Say what becomes of another run."""
    if later.apart:
        action = "set apart"
    elif later.column_tag:
        action = "give a column of its own to"
    else:
        action = "bring back"
    return f"Once it is complete, this run will {action} {earlier.description}, to be shown as {later.title}."


def _on_other_replications(new: list[Run], after: list[Run], before: dict[Hashable, Run]) -> Iterator[str]:
    """Name the runs that will be set apart for their replications: the new ones, and those that weren't before."""
    entering = next((run for run in new if not run.apart), None)
    if entering is None:
        return
    rivals = _compared_with(entering, after)
    metric = _commonest_metric(entering, rivals)
    usual, odd = _odd_ones(rivals, metric)
    earlier_rivals = _compared_with(entering, list(before.values()))
    were_in = set(earlier_rivals).difference(_odd_ones(earlier_rivals, metric)[1])
    for run in odd:
        if run in new:
            yield (
                f"This run will be set apart: {run.title} will have {run.extent}, "
                f"and the others are compared on another set of {count_replications(usual)}."
            )
        elif before.get(_identity(run)) in were_in:
            yield (
                f"Once it is complete, this run will set apart {run.description}, "
                f"since the comparison will be on another set of {count_replications(usual)}."
            )


def _compared_with(run: Run, runs: list[Run]) -> list[Run]:
    return [other for other in runs if column(other) == column(run) and not other.apart]


def _commonest_metric(run: Run, rivals: list[Run]) -> str:
    """Choose the metric of a run that most of its rivals have, and in the most fits.

    A report chooses replications for each metric, and some metrics apply to only some of a data set's replications.
    """
    own = list(run.latest.cells[0].values)
    counts = Counter(name for rival in rivals for name in {n for cell in rival.fits.values() for n in cell.values})
    fits = Counter(name for rival in rivals for cell in rival.fits.values() for name in cell.values)
    return max(own, key=lambda name: (counts[name], fits[name]))


def _odd_ones(runs: list[Run], metric: str) -> tuple[SplitIds, list[Run]]:
    """Give the replications and splits on which some runs of one column are compared, and the runs with others."""
    if runs and runs[0].is_tuning:
        ranked = ranked_split_ids(runs)
        return ranked, [run for run in runs if not (run.failures or ranked <= run.split_ids)]
    scored = {run: split_ids for run in runs if (split_ids := run.split_ids_with(metric))}
    usual = usual_split_ids({run: own for run, own in scored.items() if run.latest.model != ORACLE})
    return usual, [run for run, own in scored.items() if usual and own != usual]
