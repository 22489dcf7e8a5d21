"""Symmetric factor x factor matrices as their lower triangles, so that many take little room."""

from functools import cache
from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array


class Triangle(NamedTuple):
    """The row and column of each packed entry, and the packed place of each entry of the square."""

    rows: Array
    columns: Array
    places: Array

    @property
    def diagonal(self) -> Array:
        """The packed places of the diagonal."""
        return self.places.diagonal()

    def pack(self, square: Array) -> Array:
        """The lower triangle."""
        return np.asarray(square[self.rows, self.columns])


@cache
def triangle(rank: int) -> Triangle:
    """The layout for `rank` factors."""
    rows, columns = np.tril_indices(rank)
    places = np.empty((rank, rank), dtype=np.int64)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return Triangle(rows, columns, places)
