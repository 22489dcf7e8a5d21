"""A loss under a link, to second order, in dense float32 tiles of features x samples."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array, Block
from factorcheck.families import Family
from factorcheck.matrix.blocks import Partial

if TYPE_CHECKING:  # It loads numba.
    from factorcheck.matrix.stored import SparsityPattern

#: A tile and its two companions stay in the cache. Square ones spend least on adding up their products.
TILE_ENTRIES, TILE_SAMPLES = 2**17, 384


class TiledBlock(NamedTuple):
    """Rows of a view in float32, with NaN at the gaps."""

    width: int
    #: Features x rows or, with `stored`, the stored entries row by row.
    values: Array
    stored: "SparsityPattern | None"
    #: Runs of rows of one group, with that group's number.
    panels: list[tuple[int, Array]]

    @classmethod
    def of(cls, block: Block, groups: Array) -> "TiledBlock":
        """`groups` holds each row's group number."""
        from factorcheck.matrix.stored import SparsityPattern

        order, panels = np.argsort(groups, kind="stable"), []
        height = max(TILE_SAMPLES, TILE_ENTRIES // block.shape[1])
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            panels += [
                (int(groups[rows[0]]), own) for own in np.array_split(rows, round(len(rows) / height) or 1)
            ]
        if not sparse.issparse(block):
            return cls(block.shape[1], np.ascontiguousarray(block[order].T, np.float32), None, panels)
        block = block if block.has_sorted_indices else block.sorted_indices()
        values = np.require(block.data, np.float32, ["C", "W"])
        return cls(block.shape[1], values, SparsityPattern.of(block.indices, block.indptr), panels)

    def by_panel(self) -> Iterator[tuple[int, Array, Iterator[tuple[slice, Array]]]]:
        """Each panel's group and rows, and its tiles: their features, and values that may be overwritten."""
        first = 0
        for group, rows in self.panels:
            yield group, rows, self._tiles(rows, first)
            first += len(rows)

    def _tiles(self, rows: Array, first: int) -> Iterator[tuple[slice, Array]]:
        from factorcheck.linalg.kernels import fill_tile

        count = -(-self.width * len(rows) // TILE_ENTRIES)
        if self.stored is not None:
            cursors, ends = self.stored.pointers[rows], self.stored.pointers[rows + 1]
        for start, stop in pairwise(sorted({part * self.width // count for part in range(count + 1)})):
            if self.stored is None:
                tile = self.values[start:stop, first : first + len(rows)].copy()
            else:
                tile = np.zeros((stop - start, len(rows)), np.float32)
                fill_tile(self.values, self.stored.columns, cursors, ends, start, tile)
            yield slice(start, stop), tile


class Expansion(NamedTuple):
    """The features' side of the fit at which the loss is expanded, in float32."""

    family: Family
    #: Features x (factors, then covariates), and groups x features.
    slopes: Array
    intercepts: Array

    def newton_terms(
        self, x: Array, fitted: Array, group: int, offsets: Array, features: slice, sums: Array | None = None
    ) -> tuple[Array, Array]:
        """The descent and the curvature, in place of the tiles `x` and `fitted`, which lacks all offsets."""
        from factorcheck.linalg.kernels import with_offsets

        eta = with_offsets(fitted, self.intercepts[group, features], offsets)
        self.family.select(features).newton_terms(x, eta, sums)
        return x, eta


def row_sums(
    fit: Expansion, directions: Array, moments: Array, block: TiledBlock, design: Array, offsets: Array
) -> Partial:
    """For each row: the descent along the features' `directions`, and the weighted sum of their `moments`.

    `design` holds the rows' scores and covariates, and `offsets` the logs of their size factors.
    """
    rank = directions.shape[1]
    descents, weighted = np.empty((len(design), rank)), np.empty((len(design), moments.shape[1]), np.float32)
    for group, rows, tiles in block.by_panel():
        own, own_offsets = design[rows].T.astype(np.float32, order="C"), offsets[rows].astype(np.float32)
        descent, total = np.zeros((rank, len(rows))), np.zeros((moments.shape[1], len(rows)), np.float32)
        for features, x in tiles:
            residuals, weights = fit.newton_terms(x, fit.slopes[features] @ own, group, own_offsets, features)
            descent += directions[features].T @ residuals
            total += moments[features].T @ weights
        descents[rows], weighted[rows] = descent.T, total.T
    return Partial(rows={"descent": descents, "moments": weighted})
