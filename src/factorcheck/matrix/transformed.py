"""A matrix that is changed block by block as it is read."""

from collections.abc import Callable
from functools import partial

import numpy as np

from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import Matrix, slice_rows
from factorcheck.matrix.blocks import Blocks


class Transformed(Matrix):
    """Blocks of `transform(block, *rows)`, where `rows` are the block's part of each of `by_row`."""

    def __init__(self, source: Matrix, transform: Callable[..., Block], *by_row: Block) -> None:
        self.source, self.transform, self.by_row = source, transform, by_row
        self.shape, self.stored = source.shape, source.stored
        self.is_sparse, self.in_memory = source.is_sparse, source.in_memory

    def reader(self, start: int, stop: int) -> Callable[[], Block]:
        rows = [slice_rows(own, start, stop) for own in self.by_row]
        return partial(_read, self.source.reader(start, stop), self.transform, *rows)

    def natural_edges(self) -> Array:
        return np.array([0, *(stop for _, stop in Blocks.of(self.source).spans)])


def _read(read: Callable[[], Block], transform: Callable[..., Block], *rows: Block) -> Block:
    return transform(read(), *rows)
