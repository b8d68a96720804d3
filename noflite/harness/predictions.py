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
    distributions: dict[str, tuple[Distribution, ...]]
    """By the name of the question that they answer."""
    made: dict[str, Any]

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {
            "counts": json.dumps({name: len(distributions) for name, distributions in self.distributions.items()})
        }
        for name, distributions in self.distributions.items():
            for index, distribution in enumerate(distributions):
                arrays |= pack(distribution, f"{name}{index}.")
        with atomically(path) as draft:
            np.savez(draft, made=json.dumps(self.made), **arrays)


def load_prediction(path: Path) -> Prediction | None:
    """None if it is missing or damaged: it can always be made again."""
    try:
        with np.load(path) as arrays:
            counts = json.loads(str(arrays["counts"])).items()
            distributions = {
                name: tuple(unpack(arrays, f"{name}{index}.") for index in range(count)) for name, count in counts
            }
            return Prediction(distributions, json.loads(str(arrays["made"])))
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return None
