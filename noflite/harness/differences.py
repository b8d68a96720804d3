"""How two runs differ, in the few words of a tag. "Older" and "newer" go by when each was last run."""

import re
from collections.abc import Collection, Hashable

from noflite.harness.runs import Run, conflict
from noflite.io import fingerprint


def scoring_difference(run: Run, other: Run) -> str:
    """Say how `run` was scored otherwise than `other`, or nothing if their scores measure the same thing."""
    if run.draws != other.draws:
        return f"{run.draws} draws"
    if conflict(run.checksums, other.checksums) or _settings(run, "dataset") != _settings(other, "dataset"):
        return f"{age(run, other)} data"
    if run.key_scheme == other.key_scheme:
        if run.code("dataset") != other.code("dataset"):
            return f"{age(run, other)} data set code"
        if run.code("metrics") != other.code("metrics"):
            return f"{age(run, other)} metric code"
    return ""


def scoring_key(run: Run) -> Hashable:
    """Give all that `scoring_difference` compares, so that runs that share it need be compared only once."""
    code = (run.key_scheme, run.code("dataset"), run.code("metrics"))
    return run.draws, code, _settings(run, "dataset"), frozenset(run.checksums.items())


def model_difference(run: Run, other: Run) -> str:
    """Say how the model of `run` differs from that of `other` by more than their overrides, or nothing."""
    if run.code("model") != other.code("model"):
        return f"{age(run, other)} code"
    overrides = run.overrides_of("model") + other.overrides_of("model")
    overridden = {re.split(r"[.=]", override.lstrip("~"))[0] for override in overrides}
    if _settings(run, "model", overridden) != _settings(other, "model", overridden):
        return f"{age(run, other)} settings"
    return ""


def version_difference(run: Run, other: Run) -> str:
    """Say how two runs of the same variant differ. If nothing else does, it is the libraries of their metrics."""
    return scoring_difference(run, other) or model_difference(run, other) or f"{age(run, other)} code"


def age(run: Run, other: Run) -> str:
    """Say whether `run` is ``"older"`` or ``"newer"`` than `other`."""
    return "older" if run.updated < other.updated else "newer"


def _settings(run: Run, group: str, without: Collection[str] = ()) -> str:
    settings = run.latest.config.get(group, {})
    return fingerprint.of_values({name: value for name, value in settings.items() if name not in without})
