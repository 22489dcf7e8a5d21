"""Type names shared by the whole package."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: Some rows of a matrix: a NumPy array or a `scipy.sparse.csr_array` without duplicate entries.
Block: TypeAlias = Any
