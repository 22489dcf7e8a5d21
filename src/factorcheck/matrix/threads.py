"""Threads for serial kernels, with BLAS held to one thread so that its idle workers do not spin."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

import numpy as np

from factorcheck.core.options import current_options

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREAD_NAME = "factorcheck"

# glibc hands freed memory back to the system unless it has seen a larger piece freed, up to 32 MB. Freeing
# one, never touched, spares every tile's temporaries their page faults, which would double a pass's time.
np.empty(30 * 2**20, dtype=np.uint8)


class _BlasHold:
    """The limit is process-wide, so the first holder sets it and the last one lifts it."""

    lock = threading.Lock()
    holders = 0
    limit = ExitStack()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 - loads SciPy's own BLAS, which numba calls, so that it is found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. Nesting is cheap: wrap a whole iterative fit in it."""
    with _BlasHold.lock:
        if not _BlasHold.holders:
            _BlasHold.limit.enter_context(_blas().limit(limits=1))
        _BlasHold.holders += 1
    try:
        yield
    finally:
        with _BlasHold.lock:
            _BlasHold.holders -= 1
            if not _BlasHold.holders:
                _BlasHold.limit.close()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # A forked child inherits no threads, so each process has its own pool.
    return ThreadPoolExecutor(threads, thread_name_prefix=_THREAD_NAME)


def in_order(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`work` on each item, on threads, in order, with few results waiting. Serial inside a worker."""
    threads = current_options().threads
    with single_blas_thread():
        if min(threads, len(items)) < 2 or threading.current_thread().name.startswith(_THREAD_NAME):
            yield from map(work, items)
            return
        pool = _pool(threads, os.getpid())
        waiting: deque[Future[Result]] = deque()
        try:
            for item in items:
                waiting.append(pool.submit(copy_context().run, work, item))
                if len(waiting) > 2 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()
