"""Turns rows of a column-ordered matrix, as DataFrames hold them, into a row-ordered tile."""

import numpy as np

from factorcheck.core.jit import exact_kernel
from factorcheck.core.types import Array

#: Columns copied side by side: enough to overlap their cache misses, few enough to stay in the cache.
STRIP = 8


@exact_kernel
def by_rows(values: Array) -> Array:
    """A C-ordered float64 copy."""
    n_rows, n_columns = values.shape
    tile = np.empty((n_rows, n_columns))
    whole = n_columns - n_columns % STRIP
    for first in range(0, whole, STRIP):
        for row in range(n_rows):
            for step in range(STRIP):
                tile[row, np.uint64(first + step)] = values[row, np.uint64(first + step)]
    for column in range(whole, n_columns):
        for row in range(n_rows):
            tile[row, column] = values[row, column]
    return tile
