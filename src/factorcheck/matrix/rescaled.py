"""A matrix as a tool normalised it, without a copy."""

from functools import partial

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.transformed import Transformed


class Rescaled(Transformed):
    """Another matrix with each row, and optionally each column, divided by a number."""

    def __init__(self, source: Matrix, by_row: Array, by_column: Array | None = None) -> None:
        super().__init__(
            source, partial(_divide, np.ones(source.shape[1]) if by_column is None else by_column), by_row
        )


def _divide(by_column: Array, block: Block, by_row: Array) -> Block:
    if not sparse.issparse(block):
        return block / by_row[:, None] / by_column
    values = block.data / np.repeat(by_row, np.diff(block.indptr)) / by_column[block.indices]
    return sparse.csr_array((values, block.indices, block.indptr), shape=block.shape)
