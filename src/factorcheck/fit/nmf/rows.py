"""A block of rows in the form that is quickest to multiply."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from factorcheck.core.memory import aligned_zeros
from factorcheck.core.types import Array, Block
from factorcheck.matrix.stored import Places
from factorcheck.matrix.tiles import tile_spans


class Tile(NamedTuple):
    """A few dense rows, with 0 at the gaps, and the gaps' positions in the flattened tile."""

    span: slice
    x: Array
    gaps: Array


@dataclass(frozen=True)
class Rows:
    """Scaled values: a dense matrix with 0 at the gaps or, with `places`, the non-zero entries alone."""

    shape: tuple[int, int]
    values: Array
    places: Places | None
    gaps: Places | None

    @classmethod
    def of(cls, scale: float, dtype: Any, dense_above: float, block: Block) -> "Rows":
        """`block / scale`. It is kept dense if it came so and more than `dense_above` of it is non-zero."""
        is_sparse = sparse.issparse(block)
        given = block.data if is_sparse else block
        values = np.divide(given, scale, out=np.empty(given.shape, dtype), dtype=float, casting="same_kind")
        stored = Places.of(block.indices, block.indptr) if is_sparse else None
        missing, gaps = np.isnan(values), None
        if missing.any():
            gaps = _select(stored, missing)
            np.copyto(values, 0, where=missing)
        present = values > 0
        count = np.count_nonzero(present)
        if count == values.size if is_sparse else count > dense_above * values.size:
            return cls(block.shape, values, stored, gaps)
        return cls(block.shape, values[present], _select(stored, present), gaps)

    def times(self, loadings: Array, fill: Array | None) -> Array:
        """`X @ loadings`, with the values of `fill` in the gaps."""
        if self.places is None:
            product = self.values @ loadings
        else:
            product = np.zeros((self.shape[0], loadings.shape[1]), loadings.dtype)
            self.places.gather(self.values, loadings, product)
        return product if self.gaps is None or fill is None else self.gaps.gather(fill, loadings, product)

    def transposed_times(self, scores: Array, fill: Array | None) -> Array:
        """`X.T @ scores`, with the values of `fill` in the gaps."""
        if self.places is None:
            product = self.values.T @ scores
        else:
            product = aligned_zeros((self.shape[1], scores.shape[1]), scores.dtype)
            self.places.scatter(self.values, scores, product)
        return product if self.gaps is None or fill is None else self.gaps.scatter(fill, scores, product)

    def tiles(self) -> Iterator[Tile]:
        """The rows as dense tiles of bounded size."""
        for start, stop in tile_spans(self.shape):
            if self.places is None:
                x = self.values[start:stop]
            else:
                x = np.zeros((stop - start, self.shape[1]), self.values.dtype)
                entries, positions = self._in_tile(self.places, start, stop)
                x.put(positions, self.values[entries])
            gaps = np.empty(0, int) if self.gaps is None else self._in_tile(self.gaps, start, stop)[1]
            yield Tile(slice(start, stop), x, gaps)

    def _in_tile(self, places: Places, start: int, stop: int) -> tuple[slice, Array]:
        pointers = places.pointers[start : stop + 1].astype(int)
        entries = slice(pointers[0], pointers[-1])
        firsts = np.repeat(np.arange(stop - start) * self.shape[1], np.diff(pointers))
        return entries, firsts + places.columns[entries]


def _select(stored: Places | None, chosen: Array) -> Places:
    """The places that `chosen` marks, among those stored or in a dense matrix."""
    if stored is not None:
        return stored.where(chosen)
    pointers = np.append(0, np.count_nonzero(chosen, axis=1).cumsum())
    return Places.of(
        np.broadcast_to(np.arange(chosen.shape[1], dtype=np.int32), chosen.shape)[chosen], pointers
    )
