"""Matrices with the same columns, one below the other."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import Matrix, dense, stack_rows
from factorcheck.matrix.blocks import Blocks


class Stacked(Matrix):
    """Nothing is copied. It is sparse if all its parts are."""

    def __init__(self, parts: Sequence[Matrix]) -> None:
        self.parts, self.starts = parts, np.cumsum([0, *(part.shape[0] for part in parts)])
        self.shape = int(self.starts[-1]), parts[0].shape[1]
        self.is_sparse = all(part.is_sparse for part in parts)
        self.in_memory = all(part.in_memory for part in parts)
        self.stored = sum(part.stored for part in parts) if self.is_sparse else self.shape[0] * self.shape[1]

    def reader(self, start: int, stop: int) -> Callable[[], Block]:
        readers = [
            part.reader(max(start - first, 0), min(stop - first, part.shape[0]))
            for part, first in zip(self.parts, self.starts.tolist(), strict=False)
            if first < stop and start < first + part.shape[0]
        ]
        return partial(_read_all, readers or [self.parts[0].reader(0, 0)], self.is_sparse)

    def require_unchanged(self) -> None:
        for part in self.parts:
            part.require_unchanged()

    def natural_edges(self) -> Array | None:
        if any(part.is_sparse != self.is_sparse for part in self.parts):
            return None  # A sparse part's blocks would be too large once dense.
        parts = zip(self.parts, self.starts, strict=False)
        return np.array([0, *(first + stop for part, first in parts for _, stop in Blocks.of(part).spans)])


def _read_all(readers: list[Callable[[], Block]], is_sparse: bool) -> Block:
    return stack_rows([read() if is_sparse else dense(read()) for read in readers])
