"""A matrix in standard units, whose centring is folded into its products so that sparse data stay sparse."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array, Block
from factorcheck.core.vectors import LANES
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.blocks import BLOCK_ENTRIES, Blocks, Partial
from factorcheck.matrix.stored import SparsityPattern
from factorcheck.matrix.tiles import group_totals, tile_spans


class DenseTile(NamedTuple):
    """A few dense rows of a block, and the positions of the gaps in the flattened tile."""

    span: slice
    x: Array
    gaps: Array


@dataclass(frozen=True)
class StandardisedBlock:
    """Rows in the form that is quickest to multiply. Less the view's `shifts` they are 0 at the gaps."""

    shape: tuple[int, int]
    #: A dense matrix or, with `stored`, the non-zero entries alone.
    values: Array
    stored: SparsityPattern | None
    gaps: SparsityPattern | None

    def times(self, right: Array) -> Array:
        """`X @ right`."""
        if self.stored is None:
            return np.asarray(self.values @ right.astype(self.values.dtype, copy=False))
        return self.stored.times(self.values, right)

    def transposed_times(self, left: Array) -> Array:
        """`X.T @ left`."""
        if self.stored is not None:
            return self.stored.transposed_times(self.values, left, self.shape[1])
        left = left.astype(self.values.dtype, copy=False)
        # BLAS is quicker with an unpadded operand in front. A padded one's product is needed in C order.
        return np.asarray((left.T @ self.values).T if left.shape[1] % LANES else self.values.T @ left)

    def tiles(self) -> Iterator[DenseTile]:
        """The rows as dense tiles of bounded size. Never write to them."""
        width = self.shape[1]
        for start, stop in tile_spans(self.shape):
            if self.stored is None:
                x = self.values[start:stop]
            else:
                x = np.zeros((stop - start, width), self.values.dtype)
                entries, positions = self.stored.in_tile(start, stop, width)
                x.put(positions, self.values[entries])
            gaps = np.empty(0, int) if self.gaps is None else self.gaps.in_tile(start, stop, width)[1]
            yield DenseTile(slice(start, stop), x, gaps)


@dataclass(frozen=True, eq=False)
class StandardisedView:
    """`(X - means[groups]) / scales`, with 0 at the gaps. Products come in the precision of their operand."""

    #: Of `StandardisedBlock`: converted once if the matrix is in memory, else at each read.
    blocks: Blocks
    #: Each row's group number.
    groups: Array
    #: Groups x features: the scaled means that the blocks still hold.
    shifts: Array

    @classmethod
    def of(
        cls,
        matrix: Matrix,
        dtype: Any,
        scales: Array | float = 1.0,
        *,
        means: Array | None = None,
        unstored: Array | None = None,
        groups: Array | None = None,
        sparse_below: float = 0.0,
        block_entries: int = BLOCK_ENTRIES,
    ) -> "StandardisedView":
        """`means` and `unstored`, the counts of unstored zeros, are groups x features.

        A dense block becomes sparse if no more than `sparse_below` of it is non-zero.
        """
        groups = np.zeros(matrix.shape[0], np.intp) if groups is None else groups
        shifts = np.zeros((1, matrix.shape[1]))
        if means is not None:
            # A feature without unstored zeros is centred outright, since its mean may dwarf its spread.
            has_zeros = matrix.is_sparse if unstored is None else unstored > 0
            shifts, means = np.where(has_zeros, means / scales, 0.0), np.where(has_zeros, 0.0, means)
        convert = partial(_standardise, dtype, scales, means, shifts, sparse_below)
        return cls(Blocks.of(matrix, block_entries).map(convert, groups), groups, shifts)

    def times(self, right: Array, fill: Array | None = None) -> Array:
        """`X @ right`. `fill` holds a value for each feature's gaps."""
        product = self.blocks.fold(partial(_times, right, fill)).rows["product"]
        return np.asarray(product - (self.shifts @ right)[self.groups] if self.shifts.any() else product)

    def transposed_times(self, left: Array, fill: Array | None = None) -> Array:
        """`X.T @ left`. `fill` holds a value for each feature's gaps."""
        return self.centred(self.blocks.fold(partial(_transposed_times, fill), left).sums["product"], left)

    def centred(self, product: Array, left: Array) -> Array:
        """`X.T @ left`, from the sum of the blocks' own products."""
        if not self.shifts.any():
            return product
        return np.asarray(product - self.shifts.T @ group_totals(left, self.groups, len(self.shifts)))


def _standardise(
    dtype: Any,
    scales: Array | float,
    means: Array | None,
    shifts: Array,
    sparse_below: float,
    block: Block,
    groups: Array,
) -> StandardisedBlock:
    given, stored, gaps = block, None, None
    entries: Any = 0 if len(shifts) == 1 else groups
    if sparse.issparse(block):
        given, stored = block.data, SparsityPattern.of(block.indices, block.indptr)
        entries = (0 if len(shifts) == 1 else np.repeat(groups, np.diff(block.indptr)), block.indices)
        scales = scales[block.indices] if isinstance(scales, np.ndarray) else scales
    given = given if means is None else given - means[entries]
    precision = np.result_type(given, dtype, scales if np.ndim(scales) else dtype)
    values = np.divide(given, scales, out=np.empty(given.shape, dtype), dtype=precision, casting="same_kind")
    if (missing := np.isnan(values)).any():
        gaps = SparsityPattern.among(stored, missing)
        np.copyto(values, shifts[entries] if shifts.any() else 0, where=missing, casting="same_kind")
    if stored is not None or sparse_below:
        present = values != 0
        count = np.count_nonzero(present)
        if count <= sparse_below * values.size if stored is None else count < values.size:
            values, stored = values[present], SparsityPattern.among(stored, present)
    return StandardisedBlock(block.shape, values, stored, gaps)


def _times(right: Array, fill: Array | None, block: StandardisedBlock) -> Partial:
    product = block.times(right).astype(right.dtype, copy=False)
    if fill is not None and block.gaps is not None:
        product += block.gaps.times(fill[block.gaps.columns], right)
    return Partial(rows={"product": product})


def _transposed_times(fill: Array | None, block: StandardisedBlock, left: Array) -> Partial:
    product = block.transposed_times(left).astype(left.dtype, copy=False)
    if fill is not None and block.gaps is not None:
        product += block.gaps.transposed_times(fill[block.gaps.columns], left, len(fill))
    return Partial({"product": product})
