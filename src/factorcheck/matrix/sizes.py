"""How large a block is. It follows the memory budget, and never the number of threads."""

import numpy as np

from factorcheck.core.options import current_options
from factorcheck.core.types import Array

#: Larger blocks fall out of the cache; smaller ones spend their time adding up per-feature sums.
BLOCK_ENTRIES = 2**20
#: What a kernel may allocate for each entry of its block, times the blocks assumed to be in work.
BUDGET_BYTES_PER_ENTRY = 64 * 8
#: Below this, threads cost more than they gain.
THREADED_ENTRIES = 2**17
MIN_BLOCK_ROWS = 32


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
