"""How blocks are sized (by the memory budget, never by the number of threads) and taken apart."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from factorcheck.core.options import current_options
from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import dense, slice_rows

#: Larger blocks fall out of the cache; smaller ones spend their time adding up per-feature sums.
BLOCK_ENTRIES = 2**20
#: What a kernel may allocate for each entry of its block, times the blocks assumed to be in work.
BUDGET_BYTES_PER_ENTRY = 64 * 8
#: Below this, threads cost more than they gain.
THREADED_ENTRIES = 2**17
MIN_BLOCK_ROWS = 32
#: A tile and its few temporaries stay in the cache.
TILE_ENTRIES = 2**17
#: With fewer rows, a matrix product spends its time packing the loadings.
MIN_TILE_ROWS = 32
MAX_TILE_ENTRIES = 2**20


def budget_entries() -> int:
    """The most stored entries that the memory budget allows one block."""
    return max(current_options().memory // BUDGET_BYTES_PER_ENTRY, 1)


def even_edges(n_rows: int, stored: int, entries: int = BLOCK_ENTRIES) -> Array:
    """The edges of blocks of equal height and about `entries` stored entries; an even number, for threads."""
    if stored < min(THREADED_ENTRIES, budget_entries()):
        return np.array([0, n_rows])
    count = max(min(-(-stored // entries), n_rows // MIN_BLOCK_ROWS), -(-stored // budget_entries()))
    even_count = min(count + count % 2, n_rows)
    return np.arange(even_count + 1) * n_rows // even_count


def edges_by_entries(pointers: Array, entries: int) -> Array:
    """The edges of runs of compressed rows that hold about `entries` each."""
    inner = np.searchsorted(pointers, np.arange(entries, pointers[-1], entries))
    return np.union1d(inner, [0, len(pointers) - 1])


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
