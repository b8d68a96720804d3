"""The whole distribution of a treatment's effect, by normalizing flows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from noflite.analysis.assessment import assess
    from noflite.io.saving import load
    from noflite.models.auto.estimator import AutoNoflite
    from noflite.models.infs.estimator import INFs
    from noflite.models.noflite import Noflite

__version__ = "0.4.0"
__all__ = ["AutoNoflite", "INFs", "Noflite", "assess", "load"]

# Imported on first use, so that the command line starts without PyTorch.
_HOMES = {
    "AutoNoflite": "noflite.models.auto.estimator",
    "INFs": "noflite.models.infs.estimator",
    "Noflite": "noflite.models.noflite",
    "assess": "noflite.analysis.assessment",
    "load": "noflite.io.saving",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'noflite' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
