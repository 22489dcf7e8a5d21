"""Settings that change how work is run, never what it gives."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from factorcheck.core.errors import whole_number


@dataclass(frozen=True)
class Options:
    """See `options`."""

    threads: int = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory: int = 2**30
    block_rows: int | None = None
    progress: bool = True


_DEFAULTS = Options()
_current = ContextVar("options", default=_DEFAULTS)


def current_options() -> Options:
    """The options in force."""
    return _current.get()


@contextmanager
def options(
    *,
    threads: int | None = None,
    memory: int | None = None,
    block_rows: int | None = None,
    progress: bool | None = None,
) -> Iterator[None]:
    """Change how the calls inside a `with` block run. Results stay the same, to rounding.

    Args:
        threads: Worker threads. The default is every available core.
        memory: Bytes that the blocks in work may take together. The default is 1 GiB.
        block_rows: Rows in a block, in place of the size that follows from `memory`.
        progress: Whether long work shows a progress bar in a terminal or notebook.
    """
    sizes = {"threads": threads, "memory": memory, "block_rows": block_rows}
    for name, size in sizes.items():
        if size is not None:
            whole_number(name, size)
    now = _current.get()
    token = _current.set(
        replace(
            now,
            threads=threads or now.threads,
            memory=memory or now.memory,
            block_rows=block_rows or now.block_rows,
            progress=now.progress if progress is None else progress,
        )
    )
    try:
        yield
    finally:
        _current.reset(token)
