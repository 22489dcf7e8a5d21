"""Ways to take a block apart: by sample group, into dense tiles, or into its stored entries."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import dense, slice_rows

#: A tile and its few temporaries stay in the cache.
TILE_ENTRIES = 2**17
#: With fewer rows, a matrix product spends its time packing the loadings.
MIN_TILE_ROWS = 32
MAX_TILE_ENTRIES = 2**20


def tile_spans(shape: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    """The first and one past the last row of each tile."""
    height = max(TILE_ENTRIES // shape[1], min(MIN_TILE_ROWS, MAX_TILE_ENTRIES // shape[1]), 1)
    count = max(round(shape[0] / height), 1)
    return pairwise(tile * shape[0] // count for tile in range(count + 1))


def dense_tiles(block: Block) -> Iterator[tuple[slice, Array]]:
    """Each tile's rows, and its values as `dense` gives them."""
    for start, stop in tile_spans(block.shape):
        yield slice(start, stop), dense(slice_rows(block, start, stop))


def group_rows(groups: Array) -> Iterator[tuple[int, Array | None]]:
    """Each group in a block, with its rows; None stands for all rows."""
    present = np.unique(groups)
    for group in present:
        yield int(group), None if len(present) == 1 else np.flatnonzero(groups == group)


def group_totals(values: Array, groups: Array, n_groups: int) -> Array:
    """The sum of the rows of each group."""
    if n_groups == 1:
        return np.asarray(values.sum(axis=0, keepdims=True))
    totals = np.zeros((n_groups, values.shape[1]))
    np.add.at(totals, groups, values)
    return totals


def stored_entries(block: Block) -> tuple[Array, Array, Array]:
    """The values, columns and row pointers of a CSR block, in the one set of types that kernels take."""
    return (
        np.require(block.data, float, ["C", "W"]),
        np.require(block.indices, np.int32, ["C", "W"]),
        np.require(block.indptr, np.int64, ["C", "W"]),
    )
