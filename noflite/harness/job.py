"""One model on one data set: what to run, and the keys that say whether it has been run."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from noflite.benchmark import Dataset, Replication
from noflite.errors import InputError, NofliteError
from noflite.estimator import Estimator
from noflite.harness import failures, fitting, questions
from noflite.harness.fitting import Place as Place
from noflite.harness.fitting import Seeds
from noflite.harness.oracle import Oracle
from noflite.harness.outsider import Outsider
from noflite.harness.store import Batch, Cell, Store
from noflite.io import fingerprint
from noflite.metrics import scores, validation
from noflite.training.parallel import cores
from noflite.training.trainer import resolve_device

_OF_THE_RUN = ("out", "shard", "shards", "grid", "wandb", "n_jobs")


def build(config: dict[str, Any]) -> Any:
    """Make the object that a configuration names as its `_target_`.

    Raises
    ------
    InputError
        If it can't be found, or refuses these settings. An error in the user's own code is raised as it is.
    """
    try:
        return instantiate(config, _convert_="all")
    except InstantiationException as error:
        cause: BaseException = error
        while isinstance(cause, InstantiationException | ImportError) and cause.__cause__:  # Hydra's wrappers
            cause = cause.__cause__
        if isinstance(cause, NofliteError) or failures.users_places(cause):
            raise cause from cause.__cause__
        message = " ".join(str(error.__cause__ or error).splitlines())
        raise InputError(f"{config['_target_']}: {message}") from error


@dataclass(frozen=True)
class Job:
    """One variant of a model, on one data set, with one seed."""

    dataset_name: str
    model_name: str
    variant: str
    config: dict[str, Any]
    """Resolved, with the keys of conf/config.yaml."""
    experiment: str | None = None
    folders: tuple[str, ...] = ()
    """Where the user's own classes lie, beside their YAML files."""

    def __getstate__(self) -> dict[str, Any]:
        """A worker builds its own model and data set, which may not pickle. Its working folder may be another."""
        state = {part.name: getattr(self, part.name) for part in fields(self)}
        return state | {"code": self.code, "store": Store(self.store.folder.absolute())}

    def check(self) -> None:
        """Refuse bad settings before any work is done."""
        if not isinstance(self.seed, int) or self.seed < 0:
            raise InputError(f"seed must be a whole number, at least 0, not {self.seed!r}.")
        for name in {"random_state", "device"} & set(self.config["model"]):
            raise InputError(f"Set {'seed' if name == 'random_state' else name}=..., not model.{name}.")
        if "model.n_jobs=" in self.variant:  # a user's own YAML file may have a setting of that name
            raise InputError("Set n_jobs=..., not model.n_jobs.")
        cores(self.config["n_jobs"])
        if self.config["stage"] not in ("test", "tune"):
            raise InputError(f"stage must be test or tune, not {self.config['stage']!r}.")
        shard, shards = self.config["shard"], self.config["shards"]
        if not (type(shard) is type(shards) is int and 0 <= shard < shards):
            raise InputError(f"shard must count from 0 and be below shards, not {shard!r} of {shards!r}.")
        if not isinstance(self.dataset, Dataset):
            raise InputError(f"{self.config['dataset']['_target_']} must be a subclass of noflite.benchmark.Dataset.")
        if not (type(self.dataset.splits) is int and self.dataset.splits > 0):
            raise InputError(f"splits must be a whole number, at least 1, not {self.dataset.splits!r}.")
        for name in ("names", "truncations"):
            if not isinstance(value := self.config["metrics"][name], list):
                raise InputError(f"metrics.{name} must be a list, as in 'metrics.{name}=[{value}]'.")
        scores.check_settings(**self.config["metrics"])
        resolve_device(self.config["device"])
        if isinstance(self.model, Estimator):
            self.model.check_settings()

    @property
    def seed(self) -> int:
        return self.config["seed"]

    @cached_property
    def store(self) -> Store:
        return Store(str(self.config["out"]))

    @cached_property
    def dataset(self) -> Dataset:
        return self._build("dataset", seed=0)

    @cached_property
    def model(self) -> Estimator | Oracle:
        model = self._build("model", Seeds.of(self.seed, Place(0)).building)
        return model if isinstance(model, Estimator | Oracle) else Outsider(model, self.config["metrics"]["draws"])

    def _build(self, group: str, seed: int) -> Any:
        sys.path += [folder for folder in self.folders if folder not in sys.path]
        fitting.seed_globals(seed)
        return build(self.config[group])

    @cached_property
    def device(self) -> str:
        return resolve_device(self.config["device"]) if hasattr(self.model, "device") else "cpu"

    @cached_property
    def replications(self) -> list[int]:
        asked, count = self.config["replications"], len(self.dataset)
        chosen = range(count) if asked == "all" else range(asked) if type(asked) is int else asked
        if not (isinstance(chosen, range | list) and chosen and all(type(n) is int and 0 <= n < count for n in chosen)):
            raise InputError(
                f"replications must be all, a count from 1 to {count}, or a list of numbers from 0 to {count - 1} "
                f"for {self.dataset_name}, not {asked!r}."
            )
        return sorted(set(chosen))

    @cached_property
    def places(self) -> list[Place]:
        """Of all the shards together."""
        return [Place(number, split) for number in self.replications for split in range(self.dataset.splits)]

    @cached_property
    def own_places(self) -> list[Place]:
        numbers = set(self.replications[self.config["shard"] :: self.config["shards"]])
        return [place for place in self.places if place.replication in numbers]

    def load(self, place: Place) -> Replication:
        return fitting.load(self.dataset, place, self.config["stage"])

    @cached_property
    def code(self) -> dict[str, str]:
        """The keys of the code of the data set, of the model with its libraries, and of the metrics."""
        dataset = _code_keys(self.dataset, self.config["dataset"])
        model = _code_keys(self.model, self.config["model"])
        if isinstance(self.model, Estimator):
            model.append(fingerprint.of_code(fitting.__name__))
        libraries: dict[str, str] = {}
        for module in _modules(self.model, self.config["model"]):
            libraries |= fingerprint.libraries(module)
        return {
            "dataset": fingerprint.of_values(dataset, asdict(self.dataset.protocol)),
            "model": fingerprint.of_values(model, libraries),
            "metrics": fingerprint.of_code(questions.__name__),
        }

    @cached_property
    def _scoring(self) -> list[object]:
        libraries = fingerprint.libraries(validation.__name__)  # which imports all that the metrics use
        return [self.code["metrics"], self.code["dataset"], libraries, self.config["metrics"]["draws"]]

    @cached_property
    def recipe(self) -> str:
        return fingerprint.of_values(self.config["dataset"], self.config["model"], self.code["model"], self._scoring)

    def prediction_key(self, place: Place, data_checksum: str) -> str:
        code = self.code["dataset" if isinstance(self.model, Oracle) else "model"]
        draws = self.model.draws if isinstance(self.model, Outsider) else None  # its prediction is its draws
        return fingerprint.of_values(data_checksum, self.config["model"], code, draws, self.seeds(place))

    def score_key(self, prediction_key: str) -> str:
        return fingerprint.of_values(prediction_key, self.config["metrics"], self._scoring)

    def seeds(self, place: Place) -> Seeds:
        return Seeds.of(self.seed, place)

    def estimator(self, place: Place) -> Estimator:
        return fitting.unfitted(self.model, self.seeds(place), self.device, self.config["n_jobs"])

    def scoring(self, place: Place) -> questions.Scoring:
        metrics, seed = self.config["metrics"], self.seeds(place).draws
        return questions.Scoring(**metrics, protocol=self.dataset.protocol, seed=seed, illustrate=place == (0, 0))

    def batch(
        self, cells: Sequence[Cell] = (), provenance: dict[str, Any] | None = None, skipped: str | None = None
    ) -> Batch:
        config = {name: value for name, value in self.config.items() if name not in _OF_THE_RUN}
        names = (self.dataset_name, self.model_name, self.variant)
        return Batch(*names, self.seed, self.recipe, config, provenance or {}, list(cells), skipped)

    @property
    def row(self) -> tuple[str, str, str, str]:
        """Its data set, model, variant and stage, as `Batch.row` gives them."""
        return self.dataset_name, self.model_name, self.variant, self.config["stage"]


def _code_keys(built: object, config: dict[str, Any]) -> list[str]:
    """An installed package is known by its version, unless the model or data set itself comes from it."""
    own = config["_target_"].partition(".")[0]
    modules = _modules(built, config)
    followed = [name for name in modules if name.partition(".")[0] == own or not fingerprint.is_library(name)]
    return [fingerprint.of_code(name) for name in followed]


def _modules(built: object, config: dict[str, Any]) -> list[str]:
    """List the modules of an object's classes, and of all that its configuration names."""
    classes = list(type(built).__mro__)
    if isinstance(built, Outsider):
        classes += type(built.model).__mro__
    named = [get_object(target) for target in _targets(config)]
    return sorted({module for item in classes + named if (module := getattr(item, "__module__", None))})


def _targets(config: object) -> Iterator[str]:
    if isinstance(config, dict):
        if "_target_" in config:
            yield config["_target_"]
        config = list(config.values())
    if isinstance(config, list):
        for item in config:
            yield from _targets(item)
