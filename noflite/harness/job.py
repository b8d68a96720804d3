"""One model on one data set: what to run, and the keys that say whether it has been run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from sklearn.base import clone

from noflite import fingerprint
from noflite.benchmark import Dataset, Replication
from noflite.errors import InputError, NofliteError
from noflite.estimator import Estimator
from noflite.harness import questions
from noflite.harness.oracle import Oracle
from noflite.harness.outsider import Outsider
from noflite.harness.store import Batch, Cell, Store
from noflite.metrics import scores
from noflite.training.trainer import resolve_device

_OF_THE_RUN = ("out", "shard", "shards", "grid", "wandb")


class Place(NamedTuple):
    replication: int
    split: int = 0


def build(config: dict[str, Any]) -> Any:
    try:
        return instantiate(config, _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        raise cause if isinstance(cause, NofliteError) else InputError(f"{config['_target_']}: {cause}") from error


@dataclass(frozen=True)
class Job:
    dataset_name: str
    model_name: str
    variant: str
    config: dict[str, Any]
    """Resolved, with the keys of conf/config.yaml."""
    experiment: str | None = None

    def check(self) -> None:
        """Refuse bad settings before any work is done."""
        if not isinstance(self.seed, int) or self.seed < 0:
            raise InputError(f"seed must be a whole number, at least 0, not {self.seed!r}.")
        for name in {"random_state", "device"} & set(self.config["model"]):
            raise InputError(f"Set {'seed' if name == 'random_state' else name}=..., not model.{name}.")
        if self.config["stage"] not in ("test", "tune"):
            raise InputError(f"stage must be test or tune, not {self.config['stage']!r}.")
        shard, shards = self.config["shard"], self.config["shards"]
        if not (type(shard) is type(shards) is int and 0 <= shard < shards):
            raise InputError(f"shard must count from 0 and be below shards, not {shard!r} of {shards!r}.")
        if not isinstance(self.dataset, Dataset):
            raise InputError(f"{self.config['dataset']['_target_']} must be a subclass of noflite.benchmark.Dataset.")
        if not (type(self.dataset.splits) is int and self.dataset.splits > 0):
            raise InputError(f"splits must be a whole number, at least 1, not {self.dataset.splits!r}.")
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
        return build(self.config["dataset"])

    @cached_property
    def model(self) -> Estimator | Oracle:
        model = build(self.config["model"])
        return model if isinstance(model, Estimator | Oracle) else Outsider(model, self.config["metrics"]["draws"])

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
        data = self.dataset.load_split(*place)
        return data.for_tuning(list(place)) if self.config["stage"] == "tune" else data

    @cached_property
    def code(self) -> dict[str, str]:
        parts = {"dataset": self.dataset, "model": self.model}
        code = {name: fingerprint.of_code(type(part).__module__) for name, part in parts.items()}
        if isinstance(self.model, Outsider):
            code["model"] += fingerprint.of_code(type(self.model.model).__module__) + f"/{self.model.draws}"
        return code | {"metrics": fingerprint.of_code(questions.__name__)}

    @cached_property
    def _scoring(self) -> list[object]:
        return [
            self.code["metrics"],
            self.code["dataset"],
            asdict(self.dataset.protocol),
            self.config["metrics"]["draws"],
        ]

    @cached_property
    def recipe(self) -> str:
        return fingerprint.of_values(self.config["dataset"], self.config["model"], self.code["model"], self._scoring)

    def prediction_key(self, place: Place, data_checksum: str) -> str:
        code = self.code["dataset" if isinstance(self.model, Oracle) else "model"]
        return fingerprint.of_values(data_checksum, self.config["model"], code, self.seeds(place))

    def score_key(self, prediction_key: str) -> str:
        return fingerprint.of_values(prediction_key, self.config["metrics"], self._scoring)

    def seeds(self, place: Place) -> list[int]:
        """For the model, and for the draws that it is scored on."""
        return np.random.SeedSequence([self.seed, *place]).generate_state(2).tolist()

    def estimator(self, place: Place) -> Estimator:
        estimator = clone(self.model)
        given, known = {"random_state": self.seeds(place)[0], "device": self.device}, estimator.get_params(deep=False)
        return estimator.set_params(**{name: value for name, value in given.items() if name in known})

    def scoring(self, place: Place) -> questions.Scoring:
        metrics, seed = self.config["metrics"], self.seeds(place)[1]
        return questions.Scoring(**metrics, protocol=self.dataset.protocol, seed=seed, illustrate=place == (0, 0))

    def batch(
        self, cells: Sequence[Cell] = (), provenance: dict[str, Any] | None = None, skipped: str | None = None
    ) -> Batch:
        config = {name: value for name, value in self.config.items() if name not in _OF_THE_RUN}
        names = (self.dataset_name, self.model_name, self.variant)
        return Batch(*names, self.seed, self.recipe, config, provenance or {}, list(cells), skipped)

    def owns(self, batch: Batch) -> bool:
        return batch.row == (self.dataset_name, self.model_name, self.variant, self.config["stage"])
