"""A matrix that is changed block by block as it is read."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.blocks import block_edges, block_task


class Transformed(Matrix):
    """Blocks of `transform(block, *rows)`, where `rows` are the block's part of each of `by_row`."""

    def __init__(self, source: Matrix, transform: Callable[..., Block], *by_row: Block) -> None:
        self.source, self.transform, self.by_row = source, transform, by_row
        self.shape, self.stored = source.shape, source.stored
        self.is_sparse, self.in_memory = source.is_sparse, source.in_memory

    def reader(self, start: int, stop: int) -> Callable[[], Block]:
        return block_task(self.transform, self.source.reader(start, stop), (start, stop), self.by_row)

    def require_unchanged(self) -> None:
        self.source.require_unchanged()

    def natural_edges(self) -> Array:
        return block_edges(self.source)


def rescaled(source: Matrix, by_row: Array, by_column: Array | None = None) -> Matrix:
    """A matrix with each row, and optionally each column, divided by a number, without a copy."""
    by_column = np.ones(source.shape[1]) if by_column is None else by_column
    return Transformed(source, partial(_divide, by_column), by_row)


def _divide(by_column: Array, block: Block, by_row: Array) -> Block:
    if not sparse.issparse(block):
        return block / by_row[:, None] / by_column
    values = block.data / np.repeat(by_row, np.diff(block.indptr)) / by_column[block.indices]
    return sparse.csr_array((values, block.indices, block.indptr), shape=block.shape)
