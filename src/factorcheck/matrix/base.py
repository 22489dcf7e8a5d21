"""A matrix that hands out rows, and what they add to a result. A new kind of storage is one subclass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array, Block

#: Below this many entries, a copy fits the cache and NumPy reorders it quickly enough.
LARGE_COPY = 2**16


class Matrix(ABC):
    """Rows on request. NaN is missing; an unstored entry of a sparse matrix is an observed zero."""

    shape: tuple[int, int]
    is_sparse: bool
    #: Entries that are held: all of them, unless sparse. An estimate where counting would take a pass.
    stored: int
    in_memory: bool = True

    @abstractmethod
    def reader(self, start: int, stop: int) -> Callable[[], Block]:
        """Consecutive rows in the stored dtype, for whichever worker gets them. Never write to them."""

    def read(self, start: int, stop: int) -> Block:
        """The same rows, now."""
        self.require_unchanged()
        return self.reader(start, stop)()

    def picker(self, rows: Array) -> Callable[[], Block]:
        """As `reader`, for ascending rows that lie within one block."""
        first, read = int(rows[0]), self.reader(int(rows[0]), int(rows[-1]) + 1)
        return read if rows[-1] - first + 1 == len(rows) else partial(_pick_rows, read, rows - first)

    def require_unchanged(self) -> None:  # noqa: B027 - most matrices are our own, and never change
        """Refuse to be read if someone else has changed the values since they were opened."""

    def natural_edges(self) -> Array | None:
        """Where blocks begin and end, if the storage knows better than equal numbers of rows."""
        return None

    def select(self, rows: Array | None = None, columns: Array | None = None) -> "Matrix":
        """Some rows (ascending) and columns (any order), without copying anything yet."""
        if rows is not None and len(rows) == self.shape[0]:
            rows = None
        if columns is not None and np.array_equal(columns, np.arange(self.shape[1])):
            columns = None
        return self if rows is None and columns is None else Selection(self, rows, columns)


class InMemory(Matrix):
    """A NumPy array, or a CSR array without duplicate entries."""

    def __init__(self, values: Block) -> None:
        self.values = values
        self.shape = values.shape
        self.is_sparse = sparse.issparse(values)
        self.stored = int(values.size)

    def reader(self, start: int, stop: int) -> Callable[[], Block]:
        return partial(slice_rows, self.values, start, stop)


class Selection(Matrix):
    """Some rows and columns of another matrix."""

    def __init__(self, source: Matrix, rows: Array | None, columns: Array | None) -> None:
        self.source, self.columns = source, columns
        self.rows = np.arange(source.shape[0]) if rows is None else rows
        self.shape = (len(self.rows), source.shape[1] if columns is None else len(columns))
        self.is_sparse, self.in_memory = source.is_sparse, source.in_memory
        self.stored = source.stored * self.shape[0] * self.shape[1] // (source.shape[0] * source.shape[1])

    def reader(self, start: int, stop: int) -> Callable[[], Block]:
        read = self.source.picker(self.rows[start:stop])
        return read if self.columns is None else partial(_pick_columns, read, self.columns)

    def require_unchanged(self) -> None:
        self.source.require_unchanged()

    def picker(self, rows: Array) -> Callable[[], Block]:
        return Selection(self.source, self.rows[rows], self.columns).reader(0, len(rows))


def _pick_rows(read: Callable[[], Block], rows: Array) -> Block:
    return read()[rows]


def _pick_columns(read: Callable[[], Block], columns: Array) -> Block:
    block = read()
    if sparse.issparse(block):
        return block[:, columns].sorted_indices()
    return block.take(columns, axis=1) if block.flags.c_contiguous else block[:, columns]


def slice_rows(block: Block, start: int, stop: int) -> Block:
    """Consecutive rows that share the block's memory, which SciPy's own slicing would copy."""
    if not sparse.issparse(block):
        return block[start:stop]
    pointers = block.indptr[start : stop + 1]
    entries = slice(pointers[0], pointers[-1])
    rows = sparse.csr_array((len(pointers) - 1, block.shape[1]), dtype=block.dtype)
    rows.data, rows.indices, rows.indptr = block.data[entries], block.indices[entries], pointers - pointers[0]
    return rows


def require_sound(indices: Array, pointers: Array, width: int, what: str) -> None:
    """Refuse indices that point outside the matrix: SciPy and the kernels would follow them unchecked."""
    outside = len(indices) and (indices.min() < 0 or indices.max() >= width)
    if outside or pointers[0] != 0 or pointers[-1] > len(indices) or (np.diff(pointers) < 0).any():
        raise InputError(f"{what} is damaged: its indices do not fit its shape. Save or build it again.")


def tidy_sparse(values: Block) -> Block:
    """Any sparse matrix as CSR with sorted, distinct entries. The original is left as it is."""
    if values.format in ("csr", "csc"):
        width = values.shape[1] if values.format == "csr" else values.shape[0]
        require_sound(values.indices, values.indptr, width, "The sparse matrix")
    if values.format == "csr" or (values.format == "csc" and values.has_canonical_format):
        tidy = sparse.csr_array(values)
        if tidy.has_canonical_format:
            return tidy
    # Duplicates add, and their sum may not fit a narrow type.
    tidy = sparse.csr_array(values.astype(np.float64, copy=True))
    tidy.sum_duplicates()
    return tidy


def dense(block: Block) -> Array:
    """A block as a read-only, C-ordered float64 array."""
    block = block.toarray() if sparse.issparse(block) else block
    is_plain_float = block.dtype.kind == "f" and block.itemsize <= 8
    if block.size > LARGE_COPY and is_plain_float and block.strides[0] < block.strides[-1]:
        from factorcheck.matrix.layout_kernels import by_rows  # Three times faster than NumPy's copy.

        block = by_rows(np.lib.stride_tricks.as_strided(block, writeable=False))
    values: Array = np.ascontiguousarray(block, float).view()
    values.flags.writeable = False
    return values


@dataclass
class Partial:
    """What some rows contribute: `sums` add across blocks, `rows` (one row per sample) are stacked."""

    sums: dict[Hashable, Any] = field(default_factory=dict)
    rows: dict[Hashable, Any] = field(default_factory=dict)


def combine(parts: Iterable[Partial]) -> Partial:
    """Add and stack consecutive partial results, in order."""
    sums: dict[Hashable, Any] = {}
    rows: dict[Hashable, list[Any]] = {}
    for part in parts:
        for key, value in part.sums.items():
            sums[key] = sums[key] + value if key in sums else value
        for key, value in part.rows.items():
            rows.setdefault(key, []).append(value)
    return Partial(sums, {key: stack_rows(pieces) for key, pieces in rows.items()})


def stack_rows(pieces: list[Any]) -> Any:
    """Dense or sparse pieces, one below another."""
    if len(pieces) == 1:
        return pieces[0]
    return sparse.vstack(pieces, format="csr") if sparse.issparse(pieces[0]) else np.concatenate(pieces)
