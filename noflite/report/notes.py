"""All that a reader of the means should know about the runs behind them, in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from noflite.harness.current import ORACLE, STOCK_DRAWS, column, grouped
from noflite.harness.runs import KEY_LENGTH, FitId, Run
from noflite.harness.store import JobName, Plan


def on_missing_fits(plans: list[Plan], runs: list[Run]) -> Iterator[str]:
    """Name the fits that jobs set out to make and that the standing runs lack, passing over superseded runs."""
    names = {run.latest.name for run in runs}
    by_hash = {(run.latest.name, run.latest.config_hash): run for run in runs}
    missing: dict[tuple[JobName, int, str], set[tuple[int, int]]] = {}
    for plan in plans:
        run = by_hash.get((plan.name, plan.config_hash))
        if run or plan.name not in names:
            absent = [split_id for split_id in plan.split_ids if not run or FitId(plan.seed, *split_id) not in run.fits]
            tag = run.tag + run.column_tag if run else ""
            missing.setdefault((plan.name, plan.seed, tag), set()).update(absent)
    for (name, seed, tag), split_ids in sorted(missing.items()):
        if split_ids:
            job = ", ".join(filter(None, [name.variant, "tuning" if name.stage == "tune" else "", f"seed {seed}"]))
            numbers = ", ".join(map(str, sorted({replication for replication, _ in split_ids})))
            yield (
                f"{name.model}{tag} on {name.dataset} ({job}) is missing {len(split_ids)} fits, "
                f"of replications {numbers}. Run it again."
            )


def on_superseded(runs: list[Run]) -> Iterator[str]:
    """Name the superseded runs, if there are any."""
    if runs:
        descriptions = "; ".join(run.description for run in runs)
        yield f"Superseded by a newer run as full, and kept but not shown: {descriptions}."


def on_runs(runs: list[Run]) -> list[str]:
    """Say what wasn't run, what failed, what is set apart, and where the compared runs are still uneven."""
    compared = [run for run in runs if run.fits and not run.apart]
    tested = [run for run in compared if not run.is_tuning]
    return [
        *_on_data_files(runs),
        *_on_failures(runs),
        *_on_set_apart(runs),
        *_on_few_draws(compared),
        *_on_uneven_seeds(compared),
        *(note for own in grouped(tested, lambda run: run.label) for note in on_code(own)),
        *_on_releases(compared),
    ]


def on_code(runs: list[Run]) -> Iterator[str]:
    """Say so if these runs of one method, on several data sets, don't all have the same code."""
    versions = grouped_by_code(runs)
    if len(versions) > 1:
        parts = [f"{code_label(own)} on {listed(sorted(run.data_label for run in own))}" for own in versions]
        yield f"The code of {runs[0].label} differs between data sets: {'; '.join(parts)}."


def grouped_by_code(runs: list[Run]) -> list[list[Run]]:
    """Group one method's runs by their code. The group with the most fits comes first, or among equals the newest."""
    groups: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: run.updated, reverse=True):
        for group in groups:
            if not any(_has_other_code(run, member) for member in group):
                group.append(run)
                break
        else:
            groups.append([run])
    return sorted(groups, key=lambda group: -sum(len(run.split_ids) for run in group))


def code_label(runs: list[Run]) -> str:
    """Name the model code that some runs share, as in ``code fda3ad``."""
    return f"code {runs[0].code('model')[:KEY_LENGTH]}"


def listed(words: Sequence[str]) -> str:
    """Join words as in ``a, b and c``."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def _has_other_code(run: Run, other: Run) -> bool:
    if run.latest.model == ORACLE:
        return False
    both_old = "keys" not in run.latest.provenance and "keys" not in other.latest.provenance
    if both_old and run.release != other.release:  # up to 0.3.0, keys differ between releases even where code doesn't
        return False
    return run.code("model") != other.code("model")


def _on_data_files(runs: list[Run]) -> Iterator[str]:
    batches = [batch for run in runs for batch in run.batches]
    for batch in batches:
        if batch.skipped:
            yield f"{batch.dataset} was not run: {batch.skipped}."
    for batch in batches:
        for name in batch.provenance.get("unofficial", []):
            yield f"{name} differs from the official bytes."


def _on_failures(runs: list[Run]) -> Iterator[str]:
    for run in runs:
        if run.failures:
            first = run.failures[0]
            times = "once" if len(run.failures) == 1 else f"{len(run.failures)} times"
            yield f"{run.title} failed {times}, first on replication {first.replication}. {first.error}"


def _on_set_apart(runs: list[Run]) -> Iterator[str]:
    if apart := [f"{run.title}, {run.extent}" for run in runs if run.apart]:
        yield f"Set apart and compared with nothing, for the reason in its label: {'; '.join(apart)}."
    for run in runs:
        if run.column_tag:
            plain = run.data_label.removesuffix(run.column_tag)
            yield f"The runs on {run.data_label} are compared with each other, but not with those on {plain}."


def _on_few_draws(runs: list[Run]) -> Iterator[str]:
    for run in runs:
        if 0 < run.draws < STOCK_DRAWS:
            scores = "tuning scores" if run.is_tuning else "scores"
            yield f"The {scores} on {run.data_label} rest on {run.draws} draws, where {STOCK_DRAWS} are usual."


def _on_uneven_seeds(runs: list[Run]) -> Iterator[str]:
    for rivals in grouped([run for run in runs if run.latest.model != ORACLE], column):
        counts = {run.label: own for run in rivals if (own := _seed_counts(run))}
        if len(set().union(*counts.values())) > 1:
            parts = [f"{_span(own)} for {label}" for label, own in counts.items()]
            yield f"On {rivals[0].data_label} the number of seeds averaged in a replication is uneven: {listed(parts)}."


def _seed_counts(run: Run) -> set[int]:
    """Give the numbers of seeds that a run's scores have, over its replications, splits and metrics."""
    scored = [cell for cell in run.fits.values() if cell.values]
    if len({batch.seed for batch in run.batches}) == 1:
        return {1} if scored else set()
    return set(Counter((cell.replication, cell.split, name) for cell in scored for name in cell.values).values())


def _span(counts: set[int]) -> str:
    return f"{min(counts)} to {max(counts)}" if len(counts) > 1 else str(min(counts))


def _on_releases(runs: list[Run]) -> Iterator[str]:
    if len({run.key_scheme for run in runs}) > 1:
        releases = sorted({run.release for run in runs})
        yield (
            f"These scores were made by noflite {listed(releases)}, with code keys that can't be compared. "
            "In each column the data's checksums agree, but a change of code between those releases wouldn't show."
        )
