"""Predicted distributions, kept beside the scores."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from noflite.distributions import Distribution
from noflite.distributions.packing import pack, unpack
from noflite.io.files import atomically


@dataclass(frozen=True)
class Prediction:
    """All that one fit predicted.

    Attributes
    ----------
    distributions : dict
        By the name of the task that they are for.
    made : dict
        When the model was fitted, on what device, and the seconds that it took.
    """

    distributions: dict[str, tuple[Distribution, ...]]
    made: dict[str, Any]

    def save(self, path: Path) -> None:
        """Write it as one NumPy archive, for `load_prediction`."""
        counts = {name: len(distributions) for name, distributions in self.distributions.items()}
        arrays: dict[str, Any] = {"counts": json.dumps(counts)}
        for name, distributions in self.distributions.items():
            for index, distribution in enumerate(distributions):
                arrays |= pack(distribution, f"{name}{index}.")
        with atomically(path) as draft:
            np.savez(draft, made=json.dumps(self.made), **arrays)


def load_prediction(path: Path) -> Prediction | None:
    """Read a prediction, or give None if its file is missing or damaged, since it can always be made again."""
    try:
        with np.load(path) as arrays:
            counts = json.loads(str(arrays["counts"])).items()
            distributions = {
                name: tuple(unpack(arrays, f"{name}{index}.") for index in range(count)) for name, count in counts
            }
            return Prediction(distributions, json.loads(str(arrays["made"])))
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return None
