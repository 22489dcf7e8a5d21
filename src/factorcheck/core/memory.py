"""How much more memory this process may take."""

from contextlib import suppress
from pathlib import Path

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
