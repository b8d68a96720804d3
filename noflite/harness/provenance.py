"""What a score was made with."""

import platform
import sys
from typing import Any

import torch

from noflite import __version__

KEY_SCHEME = "syntax"
"""Names the way in which code keys are made. Change it whenever the same code would get another key."""

_LIBRARIES = ("torch", "numpy", "scipy", "sklearn", "hydra", "GPy", "stochtree")


def versions() -> dict[str, Any]:
    """Give the versions of noflite, of Python and of the main libraries that have been imported."""
    loaded = {name: str(getattr(sys.modules[name], "__version__", "")) for name in _LIBRARIES if name in sys.modules}
    return {"noflite": __version__, "python": platform.python_version(), **loaded}


def hardware(device: str) -> str:
    """Name the processor behind the device ``"cpu"`` or ``"cuda"``."""
    if device == "cuda":
        return torch.cuda.get_device_name()
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())
