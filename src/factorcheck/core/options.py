"""Settings that change how work is run, never what it gives."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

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
    given: dict[str, Any] = {name: whole_number(name, own) for name, own in sizes.items() if own is not None}
    if progress is not None:
        given["progress"] = progress
    token = _current.set(replace(_current.get(), **given))
    try:
        yield
    finally:
        _current.reset(token)
