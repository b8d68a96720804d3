"""Choosing the replications and splits on which runs are compared, when they don't all have the same ones."""

from collections.abc import Collection, Mapping

from noflite.harness.runs import Run, SplitIds


def usual_split_ids(rivals: Mapping[Run, SplitIds]) -> SplitIds:
    """Choose the replications and splits on which a column's means are compared.

    It is the largest set that any run has, so a smaller run never displaces a fuller one. There is one exception, so
    that adding a model doesn't undo a comparison: a single newcomer doesn't take the column from models that were
    compared there before it came, and that have more fits together. A model counts once, however many variants it has.

    Parameters
    ----------
    rivals : mapping
        The replications and splits that each run has scores for.

    Returns
    -------
    SplitIds
        Empty if no run has a score.
    """
    runs = sorted((run for run in rivals if rivals[run]), key=lambda run: run.started)
    if not runs:
        return frozenset()
    models = _models_by_set(rivals)
    fullest = max(runs, key=lambda run: (len(rivals[run]), len(models[rivals[run]])))
    if len(models[rivals[fullest]]) == 1:
        earlier = {run: rivals[run] for run in runs if run.updated < fullest.model_started}
        established = usual_split_ids(earlier)
        if established and len(established) * len(_models_by_set(earlier)[established]) > len(rivals[fullest]):
            return established
    return rivals[fullest]


def contested_split_ids(rivals: Collection[SplitIds]) -> SplitIds:
    """Choose the replications and splits of a ranking, which a run that has more enters with these alone.

    Parameters
    ----------
    rivals : collection of SplitIds
        What each entrant has scores for.

    Returns
    -------
    SplitIds
        The largest of those sets that two or more entrants have all of, or failing that the largest.
    """
    entrants = {own: sum(own <= other for other in rivals) for own in dict.fromkeys(rivals) if own}
    return max(entrants, key=lambda own: (entrants[own] > 1, len(own), entrants[own]), default=frozenset())


def ranked_split_ids(runs: Collection[Run]) -> SplitIds:
    """Choose the replications and splits on which tuning ranks these runs. One with a failed fit takes no part."""
    oldest_first = sorted(runs, key=lambda run: run.started)
    return contested_split_ids([run.split_ids for run in oldest_first if not (run.apart or run.failures)])


def _models_by_set(rivals: Mapping[Run, SplitIds]) -> dict[SplitIds, set[str]]:
    models: dict[SplitIds, set[str]] = {}
    for run, split_ids in rivals.items():
        models.setdefault(split_ids, set()).add(run.latest.model)
    return models
