"""Distributions as named arrays, so that they can be kept without pickle."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from noflite.arrays import Array
from noflite.distributions.analytic import Exponential, Normal
from noflite.distributions.base import Distribution
from noflite.distributions.difference import Difference
from noflite.distributions.discrete import Discrete
from noflite.distributions.empirical import EmpiricalDistribution
from noflite.distributions.linked import Linked
from noflite.distributions.mixtures import NormalMixture
from noflite.distributions.spline import SplineDistribution
from noflite.distributions.truncated import Truncated
from noflite.distributions.uncertain import UncertainDiscreteEffect, UncertainEffect
from noflite.errors import Unsupported

_KINDS: dict[str, type[Distribution]] = {
    kind.__name__: kind
    for kind in (
        Difference,
        Discrete,
        EmpiricalDistribution,
        Exponential,
        Linked,
        Normal,
        NormalMixture,
        SplineDistribution,
        Truncated,
        UncertainDiscreteEffect,
        UncertainEffect,
    )
}


def pack(distribution: Distribution, prefix: str = "") -> dict[str, Array]:
    """Turn a distribution into named arrays, as `numpy.savez` takes them.

    Parameters
    ----------
    distribution : Distribution
    prefix : str
        Starts every name, so that several distributions can share a file.

    Returns
    -------
    dict of str to ndarray
        The name of its class under ``kind``, and each field but ``rng`` under its own. A field that is itself a
        distribution gives names such as ``control.kind``.

    Raises
    ------
    Unsupported
        If its class isn't listed in this module.
    """
    kind = type(distribution).__name__
    if _KINDS.get(kind) is not type(distribution):
        raise Unsupported(f"A {kind} can't be stored. The distributions that can: {', '.join(_KINDS)}.")
    arrays = {f"{prefix}kind": np.array(kind)}
    for part in fields(distribution):
        value = getattr(distribution, part.name)
        if isinstance(value, Distribution):
            arrays |= pack(value, f"{prefix}{part.name}.")
        elif value is not None and part.name != "rng":
            arrays[prefix + part.name] = np.asarray(value)
    return arrays


def unpack(arrays: Mapping[str, Array], prefix: str = "") -> Distribution:
    """Rebuild the distribution that `pack` turned into `arrays` under the same `prefix`."""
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
