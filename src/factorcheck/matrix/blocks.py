"""The one loop over row blocks.

A kernel takes a block and the matching rows of some other arrays, and returns a `Partial`. Block edges do
not depend on the number of threads and sums are added in block order, so results do not depend on it either.
A kernel may run in another process: make it a module-level function or a `functools.partial` of one, and let
it return its results instead of writing to its arguments.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import call
from typing import Any, cast

import numpy as np

from factorcheck.core.options import current_options
from factorcheck.core.progress import progress
from factorcheck.core.types import Array, Block
from factorcheck.matrix import cluster
from factorcheck.matrix.base import Matrix, Partial, Selection, combine, dense, slice_rows
from factorcheck.matrix.threads import in_order, single_blas_thread
from factorcheck.matrix.tiles import BLOCK_ENTRIES, even_edges

__all__ = ["BLOCK_ENTRIES", "Blocks", "Partial", "combine", "gather"]


@dataclass(frozen=True)
class Blocks:
    """A matrix cut into row blocks."""

    readers: list[Callable[[], Any]]
    spans: list[tuple[int, int]]
    in_memory: bool

    @classmethod
    def of(cls, matrix: Matrix, entries: int = BLOCK_ENTRIES) -> "Blocks":
        """Cut `matrix` into blocks of about `entries` stored entries."""
        matrix.require_unchanged()
        spans = list(pairwise(block_edges(matrix, entries).tolist()))
        return cls([matrix.reader(*span) for span in spans], spans, matrix.in_memory)

    def fold(self, kernel: Callable[..., Partial], *by_row: Any, label: str = "Reading") -> Partial:
        """Combine `kernel(block, *rows)` over all blocks. Each of `by_row` is an array, CSR or None."""
        if not self.in_memory and cluster.is_needed(self.readers):
            return cluster.fold(kernel, self._tasks(_arguments, by_row), label)
        if self.in_memory and len(self.readers) == 1:  # Scheduling would be a seventh of a small fit.
            with single_blas_thread():
                return cast(Partial, self._tasks(kernel, by_row)[0]())
        with progress(label, len(self.spans)) as advance:

            def results() -> Iterable[Partial]:
                for result in in_order(call, self._tasks(kernel, by_row)):
                    advance()
                    yield result

            return combine(results())

    def map(self, transform: Callable[..., Any], *by_row: Any) -> "Blocks":
        """Blocks of `transform(block, *rows)`: made once if the matrix is in memory, else at each read."""
        tasks = self._tasks(transform, by_row)
        if self.in_memory:
            tasks = [partial(_held, block) for block in in_order(call, tasks)]
        return Blocks(tasks, self.spans, self.in_memory)

    def _tasks(self, kernel: Callable[..., Any], by_row: tuple[Any, ...]) -> list[Callable[[], Any]]:
        pairs = zip(self.readers, self.spans, strict=True)
        return [block_task(kernel, read, span, by_row) for read, span in pairs]


def block_task(
    kernel: Callable[..., Any], read: Callable[[], Any], span: tuple[int, int], by_row: tuple[Any, ...]
) -> Callable[[], Any]:
    """`kernel(read(), *rows)` for later, where `rows` are the `span` of each of `by_row`."""
    return partial(_apply, kernel, read, [None if own is None else slice_rows(own, *span) for own in by_row])


def _arguments(*given: Any) -> tuple[Any, ...]:
    return given


def _held(block: Any) -> Any:
    return block


def _apply(kernel: Callable[..., Any], read: Callable[[], Any], rows: list[Any]) -> Any:
    return kernel(read(), *rows)


def block_edges(matrix: Matrix, entries: int = BLOCK_ENTRIES) -> Array:
    """Where the blocks of a matrix begin and end."""
    if isinstance(matrix, Selection):
        # Cutting where the source is cut bounds what one block reads, however few rows are selected.
        return np.unique(np.searchsorted(matrix.rows, block_edges(matrix.source, entries)))
    n_rows, height = matrix.shape[0], current_options().block_rows
    if (natural := matrix.natural_edges()) is not None:
        return np.union1d(natural, np.arange(0, n_rows, height)) if height else natural
    if height:
        return np.append(np.arange(0, n_rows, height), n_rows)
    return even_edges(n_rows, matrix.stored, entries)


def gather(matrix: Matrix, rows: Array | None = None, columns: Array | None = None) -> Array:
    """Some rows and columns, in any order, as a dense float64 array. The caller bounds the size."""
    distinct, order = (None, None) if rows is None else np.unique(rows, return_inverse=True)
    chosen = matrix.select(distinct, columns)
    if 0 in chosen.shape:
        return np.empty((chosen.shape[0] if rows is None else len(rows), chosen.shape[1]))
    values: Array = Blocks.of(chosen).fold(_densify).rows["values"]
    return values if order is None or (np.diff(order) == 1).all() else values[order]


def _densify(block: Block) -> Partial:
    return Partial(rows={"values": np.array(dense(block))})
