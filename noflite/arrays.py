"""Array types."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""Covariates, (rows, columns): a NumPy array or a SciPy CSR array."""
