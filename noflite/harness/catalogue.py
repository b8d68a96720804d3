"""`noflite data`: the data sets that the configuration knows."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from omegaconf import OmegaConf

from noflite.errors import DataUnavailable, InputError
from noflite.harness.building import build
from noflite.harness.composing import CONFIG_MODULE, compose
from noflite.io.files import data_folder


def names(group: str = "dataset") -> list[str]:
    """List the benchmarks, or with the group ``"table"`` the real tables without a truth, for `noflite fit`."""
    return sorted(entry.name.removesuffix(".yaml") for entry in (files(CONFIG_MODULE) / group).iterdir())


def show() -> None:
    """Print the data folder, and whether each data set is at hand."""
    print(f"Data folder: {data_folder()}")
    for name in names() + names("table"):
        try:
            state = _state(name, download=False)
        except DataUnavailable:
            state = f"not at hand: noflite data fetch {name}"
        print(f"{name:<12} {state}")


def fetch(wanted: Sequence[str]) -> None:
    """Download the data sets with these names, and print the state of each.

    Raises
    ------
    InputError
        If a name is unknown.
    DataUnavailable
        If any couldn't be had, once all have been tried.
    """
    known = names() + names("table")
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"There is no data set named {unknown[0]!r}. The data sets are {', '.join(known)}.")
    problems = []
    for name in wanted:
        try:
            print(f"{name}: {_state(name, download=True)}")
        except DataUnavailable as error:
            problems.append(str(error))
    if problems:
        raise DataUnavailable("\n".join(problems))


def _state(name: str, *, download: bool) -> str:
    if name in names("table"):
        return str(build({**_table_config(name), "download": download}))
    dataset = compose([f"dataset={name}"]).dataset
    sources = dataset.fetch(list(range(len(dataset))), download=download)
    count = "1 replication" if len(dataset) == 1 else f"{len(dataset)} replications"
    if not sources:
        return f"simulated, {count}"
    dataset.load(0)
    differing = sum(not source.official for source in sources.values())
    note = f" ({differing} of {len(sources)} files differ from the official bytes)" if differing else ""
    return f"at hand, {count}{note}"


def _table_config(name: str) -> Any:
    return OmegaConf.create((files(CONFIG_MODULE) / "table" / f"{name}.yaml").read_text())
