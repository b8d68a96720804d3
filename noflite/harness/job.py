"""One model on one data set: what to run, and the keys that say whether it has been run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from sklearn.base import clone

from noflite import fingerprint
from noflite.benchmark import Dataset
from noflite.errors import InputError, NofliteError
from noflite.estimator import Estimator
from noflite.harness.oracle import Oracle
from noflite.harness.store import Batch, Cell, Store
from noflite.metrics import scores
from noflite.training.trainer import resolve_device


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
    """Resolved: dataset, model, metrics, replications, seed, device and out."""

    def check(self) -> None:
        """Refuse bad settings before any work is done."""
        if not isinstance(self.seed, int) or self.seed < 0:
            raise InputError(f"seed must be a whole number, at least 0, not {self.seed!r}.")
        for name in {"random_state", "device"} & set(self.config["model"]):
            raise InputError(f"Set {'seed' if name == 'random_state' else name}=..., not model.{name}.")
        scores.check_settings(**self.config["metrics"])
        resolve_device(self.config["device"])
        if isinstance(self.model, Estimator):
            self.model.check_settings()
        elif not isinstance(self.model, Oracle):
            raise InputError(f"{self.config['model']['_target_']} must be a subclass of noflite.estimator.Estimator.")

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
        return build(self.config["model"])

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
    def code(self) -> dict[str, str]:
        modules = {"dataset": type(self.dataset).__module__, "model": type(self.model).__module__}
        return {part: fingerprint.of_code(name) for part, name in (modules | {"metrics": scores.__name__}).items()}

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

    def prediction_key(self, replication: int, data_checksum: str) -> str:
        code = self.code["dataset" if isinstance(self.model, Oracle) else "model"]
        return fingerprint.of_values(data_checksum, self.config["model"], code, self.seeds(replication))

    def score_key(self, prediction_key: str) -> str:
        return fingerprint.of_values(prediction_key, self.config["metrics"], self._scoring)

    def seeds(self, replication: int) -> list[int]:
        """For the model, and for the draws that it is scored on."""
        return np.random.SeedSequence([self.seed, replication]).generate_state(2).tolist()

    def estimator(self, replication: int) -> Estimator:
        estimator = clone(self.model)
        given = {"random_state": self.seeds(replication)[0], "device": self.device}
        return estimator.set_params(**{name: value for name, value in given.items() if name in estimator.get_params()})

    def batch(
        self, cells: Sequence[Cell] = (), provenance: dict[str, Any] | None = None, skipped: str | None = None
    ) -> Batch:
        config = {name: value for name, value in self.config.items() if name != "out"}
        names = (self.dataset_name, self.model_name, self.variant)
        return Batch(*names, self.seed, self.recipe, config, provenance or {}, list(cells), skipped)

    def owns(self, batch: Batch) -> bool:
        return (batch.model, batch.variant) == (self.model_name, self.variant)
