"""Predicted laws, kept beside the scores."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from noflite.distributions import Law
from noflite.distributions.packing import pack, unpack
from noflite.files import atomically


@dataclass(frozen=True)
class Prediction:
    laws: dict[str, tuple[Law, ...]]
    """By the name of the question that they answer."""
    made: dict[str, Any]

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {"counts": json.dumps({name: len(laws) for name, laws in self.laws.items()})}
        for name, laws in self.laws.items():
            for index, law in enumerate(laws):
                arrays |= pack(law, f"{name}{index}.")
        with atomically(path) as draft:
            np.savez(draft, made=json.dumps(self.made), **arrays)


def load_prediction(path: Path) -> Prediction | None:
    """None if it is missing or damaged: it can always be made again."""
    try:
        with np.load(path) as arrays:
            counts = json.loads(str(arrays["counts"])).items()
            laws = {name: tuple(unpack(arrays, f"{name}{index}.") for index in range(count)) for name, count in counts}
            return Prediction(laws, json.loads(str(arrays["made"])))
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return None
