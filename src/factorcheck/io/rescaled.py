"""A matrix as a tool normalised it, without a copy."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array, Block
from factorcheck.storage.matrix import Matrix


class Rescaled(Matrix):
    """Another matrix with each row, and optionally each column, divided by a number."""

    def __init__(self, source: Matrix, by_row: Array, by_column: Array | None = None) -> None:
        self.source, self.by_row = source, by_row
        self.by_column = np.ones(source.shape[1]) if by_column is None else by_column
        self.shape, self.stored = source.shape, source.stored
        self.is_sparse, self.in_memory = source.is_sparse, source.in_memory

    def read(self, start: int, stop: int) -> Block:
        return self.reader(start, stop)()

    def reader(self, start: int, stop: int) -> Callable[[], Block]:
        return partial(_divide, self.source.reader(start, stop), self.by_row[start:stop], self.by_column)

    def natural_edges(self) -> Array | None:
        return self.source.natural_edges()


def _divide(read: Callable[[], Block], by_row: Array, by_column: Array) -> Block:
    block = read()
    if not sparse.issparse(block):
        return block / by_row[:, None] / by_column
    values = block.data / np.repeat(by_row, np.diff(block.indptr)) / by_column[block.indices]
    return sparse.csr_array((values, block.indices, block.indptr), shape=block.shape)
