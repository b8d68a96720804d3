"""One model on one data set: what to run, and the keys that say whether it has been run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

from noflite.benchmark import Dataset, Replication
from noflite.errors import InputError
from noflite.estimator import Estimator
from noflite.harness import building, fitting, predicting, seeding, tasks
from noflite.harness.adapter import Adapter
from noflite.harness.oracle import Oracle
from noflite.harness.seeding import Seeds, SplitId
from noflite.harness.store import Batch, Cell, JobName, Store, variant_of
from noflite.harness.tasks import MetricSettings, Task
from noflite.io import fingerprint
from noflite.metrics import scores, validation
from noflite.training.parallel import cores
from noflite.training.trainer import resolve_device

_UNSTORED_SETTINGS = ("out", "shard", "shards", "grid", "wandb", "n_jobs")  # they say where and how, not what


@dataclass(frozen=True)
class Job:
    """One variant of a model, on one data set, with one seed.

    Attributes
    ----------
    dataset_name, model_name : str
        The names of their YAML files.
    overrides : tuple of str
        The settings of the two that differ from the stock ones, such as ``"model.lr=0.01"``. They make its variant.
    config : dict
        Resolved, with the keys of conf/config.yaml.
    experiment : str or None
        The name of the experiment's YAML file, if there is one.
    folders : tuple of str
        Where the user's own classes lie, beside their YAML files.
    """

    dataset_name: str
    model_name: str
    overrides: tuple[str, ...]
    config: dict[str, Any]
    experiment: str | None = None
    folders: tuple[str, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the model and the data set, which may not pickle. A worker's working folder may be another."""
        state = {part.name: getattr(self, part.name) for part in fields(self)}
        return state | {"code": self.code, "store": Store(self.store.folder.absolute())}

    def check(self) -> None:
        """Raise an `InputError` for the first bad setting, before any work is done."""
        self._check_own_settings()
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

    def _check_own_settings(self) -> None:
        if not isinstance(self.seed, int) or self.seed < 0:
            raise InputError(f"seed must be a whole number, at least 0, not {self.seed!r}.")
        for of_model, of_job in (("random_state", "seed"), ("device", "device")):
            if of_model in self.config["model"]:
                raise InputError(f"Set {of_job}=..., not model.{of_model}.")
        # Only an override is refused, since a user's own YAML file may have a setting of this name.
        if any(override.startswith("model.n_jobs=") for override in self.overrides):
            raise InputError("Set n_jobs=..., not model.n_jobs.")
        cores(self.config["n_jobs"])
        if self.config["stage"] not in ("test", "tune"):
            raise InputError(f"stage must be test or tune, not {self.config['stage']!r}.")
        shard = self.config["shard"]
        shards = self.config["shards"]
        if not (type(shard) is int and type(shards) is int and 0 <= shard < shards):
            raise InputError(f"shard must count from 0 and be below shards, not {shard!r} of {shards!r}.")

    @property
    def variant(self) -> str:
        """Its overrides as one label, which is empty for the stock settings."""
        return variant_of(self.overrides)

    @property
    def name(self) -> JobName:
        """Its data set, model, variant and stage."""
        return JobName(self.dataset_name, self.model_name, self.variant, self.config["stage"])

    @property
    def seed(self) -> int:
        """The seed from which those of its fits are derived."""
        return self.config["seed"]

    @cached_property
    def store(self) -> Store:
        """The folder of results that it adds to."""
        return Store(str(self.config["out"]))

    @cached_property
    def dataset(self) -> Dataset:
        """The data set, built on first use."""
        building.prepare_imports(self.folders, seed=0)
        return building.build(self.config["dataset"])

    @cached_property
    def model(self) -> Estimator | Oracle:
        """The unfitted model, built on first use. One that is no `Estimator` comes in an `Adapter`."""
        building.prepare_imports(self.folders, self.seeds(SplitId(0)).building)
        model = building.build(self.config["model"])
        if isinstance(model, Estimator | Oracle):
            return model
        return Adapter(model, self.config["metrics"]["draws"])

    @cached_property
    def device(self) -> str:
        """Where its fits run. A model with no ``device`` setting runs on the CPU."""
        return resolve_device(self.config["device"]) if hasattr(self.model, "device") else "cpu"

    @cached_property
    def replications(self) -> list[int]:
        """The numbers of the replications that were asked for, in order."""
        asked = self.config["replications"]
        count = len(self.dataset)
        if asked == "all":
            chosen = range(count)
        elif type(asked) is int:
            chosen = range(asked)
        else:
            chosen = asked
        if not (isinstance(chosen, range | list) and chosen and all(type(n) is int and 0 <= n < count for n in chosen)):
            raise InputError(
                f"replications must be all, a count from 1 to {count}, or a list of numbers from 0 to {count - 1} "
                f"for {self.dataset_name}, not {asked!r}."
            )
        return sorted(set(chosen))

    @cached_property
    def split_ids(self) -> list[SplitId]:
        """Every split of every replication, for all the shards together."""
        return [SplitId(number, split) for number in self.replications for split in range(self.dataset.splits)]

    @cached_property
    def shard_split_ids(self) -> list[SplitId]:
        """Those of `split_ids` that its own shard runs."""
        numbers = set(self.replications[self.config["shard"] :: self.config["shards"]])
        return [split_id for split_id in self.split_ids if split_id.replication in numbers]

    def load(self, split_id: SplitId) -> Replication:
        """Load the rows of one fit."""
        return seeding.load(self.dataset, split_id, self.config["stage"])

    def seeds(self, split_id: SplitId) -> Seeds:
        """Derive the seeds of one fit."""
        return Seeds.of(self.seed, split_id)

    def estimator(self, split_id: SplitId) -> Estimator:
        """Make the unfitted copy of the model for one fit."""
        return fitting.unfitted(self.model, self.seeds(split_id), self.device, self.config["n_jobs"])

    def tasks(self, data: Replication) -> list[Task]:
        """Choose what the model is scored on, for the rows of one fit."""
        return tasks.tasks_for(data, self.model, self.config["metrics"]["names"], self.dataset.protocol)

    def metric_settings(self, split_id: SplitId) -> MetricSettings:
        """Say how one fit is scored. The figures show the first split of the first replication."""
        return MetricSettings(
            **self.config["metrics"],
            protocol=self.dataset.protocol,
            seed=self.seeds(split_id).draws,
            illustrate=split_id == SplitId(0, 0),
        )

    @cached_property
    def code(self) -> dict[str, str]:
        """The keys of the code of the ``"dataset"``, the ``"model"`` with its libraries, and the ``"metrics"``."""
        dataset = building.code_keys(self.dataset, self.config["dataset"])
        model = building.code_keys(self.model, self.config["model"])
        if isinstance(self.model, Estimator):
            model += [fingerprint.of_code(module.__name__) for module in (fitting, predicting)]
        return {
            "dataset": fingerprint.of_values(dataset, asdict(self.dataset.protocol)),
            "model": fingerprint.of_values(model, building.libraries(self.model, self.config["model"])),
            "metrics": fingerprint.of_values([fingerprint.of_code(module.__name__) for module in (tasks, seeding)]),
        }

    @cached_property
    def config_hash(self) -> str:
        """A checksum of the settings and the code, which must agree for scores to be averaged."""
        return fingerprint.of_values(self.config["dataset"], self.config["model"], self.code["model"], self._scoring)

    @cached_property
    def _scoring(self) -> list[object]:
        """All but the prediction that a score depends on."""
        libraries = fingerprint.libraries(validation.__name__)  # which imports all that the metrics use
        return [self.code["metrics"], self.code["dataset"], libraries, self.config["metrics"]["draws"]]

    def prediction_key(self, split_id: SplitId, data_checksum: str) -> str:
        """Checksum all that one fit's prediction depends on: its data, settings, code and seeds."""
        code = self.code["dataset" if isinstance(self.model, Oracle) else "model"]
        draws = self.model.draws if isinstance(self.model, Adapter) else None  # its prediction is its draws
        return fingerprint.of_values(data_checksum, self.config["model"], code, draws, self.seeds(split_id))

    def score_key(self, prediction_key: str) -> str:
        """Checksum all that one fit's scores depend on: its prediction, and the metrics' settings and code."""
        return fingerprint.of_values(prediction_key, self.config["metrics"], self._scoring)

    def batch(
        self, cells: Sequence[Cell] = (), provenance: dict[str, Any] | None = None, skipped: str | None = None
    ) -> Batch:
        """Put the job's names and settings on some results. The arguments are the fields of `Batch`."""
        return Batch(
            dataset=self.dataset_name,
            model=self.model_name,
            overrides=self.overrides,
            seed=self.seed,
            config_hash=self.config_hash,
            config={name: value for name, value in self.config.items() if name not in _UNSTORED_SETTINGS},
            provenance=provenance or {},
            cells=list(cells),
            skipped=skipped,
        )
