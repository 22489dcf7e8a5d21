"""Undoing, for the length of a task, the way that Dask sets up its workers' memory allocator.

Dask has glibc hand back each freed array at once, so every tile of a pass is mapped and zeroed anew. That
takes as long as the arithmetic.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

#: The numbers of two parameters in glibc's `malloc.h`.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
#: Arrays from this size are mapped afresh: glibc's first value, and the one that it would grow to by itself.
FIRST_MAPPED, GROWN_MAPPED = 2**17, 2**25


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """Within this, freed memory is kept for reuse as in any other process."""
    threshold = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not threshold.isdecimal() or platform.libc_ver()[0] != "glibc":
        yield
        return
    _set_thresholds(2 * GROWN_MAPPED, GROWN_MAPPED)
    try:
        yield
    finally:
        _set_thresholds(int(threshold), FIRST_MAPPED)


def _set_thresholds(trimmed: int, mapped: int) -> None:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_TRIM_THRESHOLD, trimmed)
    mallopt(M_MMAP_THRESHOLD, mapped)
