"""How much memory there is, and memory that suits vector loads."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array

#: What is read may take this part of the available memory: working on it takes about as much again.
READING_SHARE = 0.5
#: Up to this many bytes, the system is not even asked.
ALWAYS_FITS = 2**25
_CACHE_LINE = 64
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    """Bytes: what the machine has free, within any limit on the container or the address space."""
    import psutil

    process = psutil.Process()
    used, room = process.memory_info(), [psutil.virtual_memory().available]
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            room.append(int(Path(limit).read_text()) - used.rss)
    if hasattr(process, "rlimit") and (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(address_space - used.vms)
    return int(max(min(room), 0))


def require_room(what: str, n_bytes: float) -> None:
    """Refuse, before reading it, something that would take more than half of the available memory."""
    if n_bytes > ALWAYS_FITS and n_bytes > (limit := available_memory() * READING_SHARE):
        raise InputError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, but the limit is half of the available memory: "
            f"{limit / 1e9:,.1f} GB. If it should be smaller, the file is damaged. Otherwise use fewer "
            "samples or features, or an h5ad file, which can stay on disk."
        )


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that begin on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.__array_interface__["data"][0] % _CACHE_LINE
    return np.ndarray(shape, dtype, memory, start)
