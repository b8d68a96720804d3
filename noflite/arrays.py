"""The types of arrays, for annotations."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A NumPy array of any type. Each docstring gives its shape."""
Matrix: TypeAlias = Any
"""Covariates of shape (rows, columns): a NumPy array or a SciPy CSR array."""
