"""Laws as named arrays, so that they can be kept without pickle."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from noflite.arrays import Array
from noflite.distributions.analytic import Exponential, Normal
from noflite.distributions.difference import Difference
from noflite.distributions.discrete import Discrete
from noflite.distributions.gridded import Gridded
from noflite.distributions.law import Law
from noflite.distributions.mixtures import NormalMixture
from noflite.distributions.samples import Samples
from noflite.distributions.truncated import Truncated
from noflite.errors import Unsupported

_KINDS: dict[str, type[Law]] = {
    kind.__name__: kind
    for kind in (Difference, Discrete, Exponential, Gridded, Normal, NormalMixture, Samples, Truncated)
}


def pack(law: Law, prefix: str = "") -> dict[str, Array]:
    kind = type(law).__name__
    if _KINDS.get(kind) is not type(law):
        raise Unsupported(f"A {kind} can't be stored. The laws that can: {', '.join(_KINDS)}.")
    arrays = {f"{prefix}kind": np.array(kind)}
    for part in fields(law):
        value = getattr(law, part.name)
        if isinstance(value, Law):
            arrays |= pack(value, f"{prefix}{part.name}.")
        elif value is not None and part.name != "rng":
            arrays[prefix + part.name] = np.asarray(value)
    return arrays


def unpack(arrays: Mapping[str, Array], prefix: str = "") -> Law:
    kind = _KINDS[str(arrays[f"{prefix}kind"])]
    parts: dict[str, Any] = {}
    for part in fields(kind):
        name = prefix + part.name
        if f"{name}.kind" in arrays:
            parts[part.name] = unpack(arrays, f"{name}.")
        elif name in arrays:
            value = arrays[name]
            parts[part.name] = value if value.ndim else value.item()
    return kind(**parts)
