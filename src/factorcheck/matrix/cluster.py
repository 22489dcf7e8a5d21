"""Dask as a supplier and scheduler of blocks. Kernels are the same ones that run on threads.

Dask is imported only once the caller has handed over a Dask array or opened a client.
"""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from factorcheck.core.errors import InputError
from factorcheck.core.options import current_options
from factorcheck.core.progress import progress
from factorcheck.core.types import Array, Block
from factorcheck.matrix.allocator import reusing_freed_memory
from factorcheck.matrix.base import Matrix, Partial, combine, slice_rows, stack_rows, tidy_sparse
from factorcheck.matrix.threads import single_blas_thread
from factorcheck.matrix.tiles import even_edges

#: Blocks that one task reads from a file, and results that one task adds.
FAN_IN = 8
#: Sums are added on the workers until at most this many are left for the client.
MOST_RESULTS = 64

_supplied: ContextVar[dict[Any, Block]] = ContextVar("supplied")


class _ChunkRows:
    """A reader of rows from a Dask array's chunks, which the scheduler hands to the task that calls it."""

    def __init__(self, pieces: list[tuple[Any, int, int]], chunks: dict[Any, Any]) -> None:
        self.pieces, self.chunks = pieces, chunks

    def __reduce__(self) -> tuple[Any, ...]:
        return _ChunkRows, (self.pieces, {})

    def __call__(self) -> Block:
        supplied = _supplied.get(None) or {key: chunk.compute() for key, chunk in self.chunks.items()}
        return stack_rows([slice_rows(supplied[key], start, stop) for key, start, stop in self.pieces])


class DaskMatrix(Matrix):
    """A Dask array of NumPy or SciPy sparse chunks."""

    in_memory = False

    def __init__(self, array: Any, what: str) -> None:
        from dask.delayed import delayed

        has_shape = array.ndim == 2 and all(size > 0 for size in array.shape)  # An unknown size is NaN.
        if not has_shape or array.dtype.kind not in "biuf":
            raise InputError(
                f"{what}: a Dask array must hold numbers in known numbers of rows and columns, but this has "
                f"shape {array.shape} and type {array.dtype}. After filtering, call compute_chunk_sizes()."
            )
        self.shape = array.shape
        self._edges = np.cumsum([0, *array.chunks[0]])
        self._chunks = [delayed(_side_by_side, pure=True)(*row) for row in array.to_delayed()]
        # An array's own record of its chunk type is often wrong for sparse chunks.
        tallest = int(np.argmax(array.chunks[0]))
        self.is_sparse, stored = delayed(_describe)(self._chunks[tallest]).compute()
        self.stored = stored * self.shape[0] // array.chunks[0][tallest]

    def reader(self, start: int, stop: int) -> Callable[[], Block]:
        numbers = range(np.searchsorted(self._edges, start, "right") - 1, np.searchsorted(self._edges, stop))
        pieces = []
        for number in numbers:
            top, bottom = self._edges[number : number + 2]
            pieces.append((self._chunks[number].key, max(start - top, 0), min(stop, bottom) - top))
        return _ChunkRows(pieces, {self._chunks[number].key: self._chunks[number] for number in numbers})

    def natural_edges(self) -> Array:
        spans = [(top, bottom - top) for top, bottom in pairwise(self._edges) if bottom > top]
        cuts = [top + even_edges(height, self.stored * height // self.shape[0]) for top, height in spans]
        return np.unique(np.concatenate(cuts))


def is_dask_array(source: Any) -> bool:
    """Whether `source` is a Dask array."""
    return "dask.array" in sys.modules and isinstance(source, sys.modules["dask.array"].Array)


def _side_by_side(*chunks: Any) -> Block:
    if sparse.issparse(chunks[0]):
        tidy = [tidy_sparse(chunk) for chunk in chunks]
        return tidy[0] if len(tidy) == 1 else sparse.hstack(tidy, format="csr")
    plain = [np.ma.filled(own.astype(float), np.nan) if np.ma.isMaskedArray(own) else own for own in chunks]
    return np.asarray(plain[0]) if len(plain) == 1 else np.hstack(plain)


def _describe(chunk: Block) -> tuple[bool, int]:
    return sparse.issparse(chunk), int(chunk.size)


def _chunks_of(task: Any) -> dict[Any, Any]:
    """The Dask chunks that a reader needs, however it has been wrapped."""
    if isinstance(task, _ChunkRows):
        return task.chunks
    inner = task.args if isinstance(task, partial) else ()
    return {key: chunk for argument in inner for key, chunk in _chunks_of(argument).items()}


def connect(address: str) -> Any:
    """A client of the scheduler at `address`, which is the active one until it is closed."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("A scheduler needs Dask. Install factorcheck with its `dask` extra.") from error
    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r} ({error}). Check the address."
        ) from error


def active_client() -> Any:
    """The open client, if any."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def is_needed(readers: Sequence[Callable[[], Any]]) -> bool:
    """Whether blocks outside memory go to Dask: those of a Dask array, and any while a client is open."""
    return active_client() is not None or bool(_chunks_of(readers[0]))


class _Opaque:
    """Keeps Dask from searching a value for graph keys, or hashing it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def fold(
    kernel: Callable[..., Partial], arguments: list[Callable[[], tuple[Any, ...]]], label: str
) -> Partial:
    """Combine `kernel(*read())` over `arguments`, on the active scheduler.

    Everything is in the graph and nothing is scattered, so whatever a lost worker held is computed again.
    """
    from dask.delayed import delayed

    shared = delayed(_Opaque(kernel), traverse=False)
    per_task = 1 if _chunks_of(arguments[0]) else min(FAN_IN, -(-len(arguments) // MOST_RESULTS))
    nodes = []
    for batch in _batches(arguments, per_task):
        chunks = _chunks_of(batch[0])
        nodes.append(delayed(_run)(shared, _Opaque((batch, list(chunks))), *chunks.values()))
    while len(nodes) > MOST_RESULTS:
        nodes = [delayed(_add)(*batch) for batch in _batches(nodes, FAN_IN)]
    with progress(label, len(nodes)) as advance:
        return combine(_results(nodes, advance))


def _batches(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _run(kernel: _Opaque, work: _Opaque, *chunks: Block) -> _Opaque:
    batch, keys = work.value
    token = _supplied.set(dict(zip(keys, chunks, strict=True)))
    try:
        with single_blas_thread(), reusing_freed_memory():
            return _Opaque(combine(kernel.value(*read()) for read in batch))
    finally:
        _supplied.reset(token)


def _add(*parts: _Opaque) -> _Opaque:
    return _Opaque(combine(part.value for part in parts))


def _results(nodes: list[Any], advance: Callable[[], None]) -> Iterator[Partial]:
    from dask.base import compute
    from dask.callbacks import Callback

    client = active_client()
    if client is None:
        keys = {node.key for node in nodes}
        with Callback(posttask=lambda key, *_: advance() if key in keys else None):
            results = compute(*nodes, num_workers=current_options().threads)
        yield from (result.value for result in results)
        return
    with warnings.catch_warnings():
        # The graph holds the scores on purpose: see `fold`.
        warnings.filterwarnings("ignore", "Sending large graph")
        futures = client.compute(nodes)
    while futures:
        yield futures.pop(0).result().value
        advance()
