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
    law: Law
    made: dict[str, Any]

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = pack(self.law)
        with atomically(path) as draft:
            np.savez(draft, made=json.dumps(self.made), **arrays)


def load_prediction(path: Path) -> Prediction | None:
    """None if it is missing or damaged: it can always be made again."""
    try:
        with np.load(path) as arrays:
            return Prediction(unpack(arrays), json.loads(str(arrays["made"])))
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return None
