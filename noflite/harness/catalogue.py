"""`noflite data`: the data sets that the configuration knows."""

from collections.abc import Sequence
from importlib.resources import files

from noflite.benchmark import Dataset
from noflite.errors import DataUnavailable, InputError
from noflite.files import data_folder
from noflite.harness.app import CONFIG_MODULE, compose


def names() -> list[str]:
    return sorted(entry.name.removesuffix(".yaml") for entry in (files(CONFIG_MODULE) / "dataset").iterdir())


def show() -> None:
    print(f"Data folder: {data_folder()}")
    for name in names():
        dataset = _dataset(name)
        try:
            state = _state(dataset, download=False)
        except DataUnavailable:
            state = f"not at hand: noflite data fetch {name}"
        print(f"{name:<12} {len(dataset):>3} replications  {state}")


def fetch(wanted: Sequence[str]) -> None:
    problems = []
    for name, dataset in {name: _dataset(name) for name in wanted}.items():
        try:
            state = _state(dataset, download=True)
            dataset.load(0)
            print(f"{name}: {state}")
        except DataUnavailable as error:
            problems.append(str(error))
    if problems:
        raise DataUnavailable("\n".join(problems))


def _dataset(name: str) -> Dataset:
    if name not in names():
        raise InputError(f"There is no data set named {name!r}. The data sets are {', '.join(names())}.")
    return compose([f"dataset={name}"]).dataset


def _state(dataset: Dataset, *, download: bool) -> str:
    sources = dataset.fetch(list(range(len(dataset))), download=download)
    if not sources:
        return "simulated"
    differing = sum(not source.official for source in sources.values())
    return "at hand" + (f" ({differing} of {len(sources)} files differ from the official bytes)" if differing else "")
