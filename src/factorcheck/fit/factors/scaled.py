"""One block of rows in standard units, and what each pass computes from it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from factorcheck.core.memory import aligned_zeros
from factorcheck.core.types import Array, Block
from factorcheck.core.vectors import padded
from factorcheck.fit.factors.kernels import second_moments
from factorcheck.matrix.blocks import Partial
from factorcheck.matrix.stored import Places
from factorcheck.matrix.tiles import group_rows

#: With fewer entries missing than this, visiting them beats a dense product with the mask.
FEW_GAPS = 0.03


class Mask(NamedTuple):
    """Which entries of a block count: dense ones at those observed, or sparse ones at those missing."""

    marks: Block

    def take(self, rows: Array | None) -> "Mask":
        """Some rows; None stands for all."""
        return self if rows is None else Mask(self.marks[rows])

    def by_row(self, table: Array) -> Array:
        """For each row, the sum of `table`'s rows over its observed features."""
        if sparse.issparse(self.marks):
            return np.asarray(table.sum(axis=0) - self.marks @ table)
        return np.asarray(self.marks @ table.astype(np.float32))

    def by_feature(self, table: Array) -> Array:
        """For each feature, as a column, the sum of `table`'s rows over its observed samples."""
        if sparse.issparse(self.marks):
            return np.ascontiguousarray((table.sum(axis=0) - self.marks.T @ table).T)
        return np.asarray(table.astype(np.float32).T @ self.marks, dtype=float)


class ScaledBlock(NamedTuple):
    """Rows in float32. Less `ScaledView.shifts` they are centred, and 0 where missing."""

    #: All entries, or those at `places`.
    values: Array
    places: Places | None
    width: int
    groups: Array
    mask: Mask | None

    def times(self, loadings: Array, rank: int) -> Array:
        """The product with the first `rank` columns of `padded` loadings."""
        if self.places is None:
            return np.asarray(self.values @ loadings[:, :rank])
        sums = aligned_zeros((len(self.groups), loadings.shape[1]), np.float32)
        return self.places.gather(self.values, np.require(loadings, None, "W"), sums)[:, :rank]

    def cross(self, scores: Array) -> Array:
        """Factors x features: the inner products with `scores`."""
        if self.places is None:
            return np.asarray(_single(scores).T @ self.values, dtype=float)
        wide = padded(scores, np.float32)
        sums = self.places.scatter(self.values, wide, aligned_zeros((self.width, wide.shape[1]), np.float32))
        return np.ascontiguousarray(sums[:, : scores.shape[1]].T, dtype=float)


def _single(values: Array) -> Array:
    return np.ascontiguousarray(values, dtype=np.float32)


def scale_block(
    means: Array, factors: Array, shifts: Array, has_gaps: bool, block: Block, groups: Array
) -> ScaledBlock:
    if sparse.issparse(block):
        entries = (0 if len(means) == 1 else np.repeat(groups, np.diff(block.indptr)), block.indices)
        numbers = (block.data - means[entries]) * factors[block.indices]
        marks = None
        if has_gaps:
            missing = np.isnan(numbers)
            numbers[missing] = shifts[entries][missing]
            pointers = np.searchsorted(np.flatnonzero(missing), block.indptr)
            marks = sparse.csr_array((np.ones(pointers[-1]), block.indices[missing], pointers), block.shape)
        places, mask = Places.of(block.indices, block.indptr), None if marks is None else Mask(marks)
        return ScaledBlock(_single(numbers), places, block.shape[1], groups, mask)
    centred = block - (means if len(means) == 1 else means[groups])
    values = np.multiply(centred, factors, out=np.empty(block.shape, np.float32))
    if not has_gaps:
        return ScaledBlock(values, None, block.shape[1], groups, None)
    missing = np.isnan(values)
    np.putmask(values, missing, 0)
    is_few = np.count_nonzero(missing) < FEW_GAPS * missing.size
    marks = sparse.csr_array(missing).astype(float) if is_few else _single(~missing)
    return ScaledBlock(values, None, block.shape[1], groups, Mask(marks))


def times(loadings: Array, rank: int, block: ScaledBlock) -> Partial:
    return Partial(rows={"product": block.times(loadings, rank)})


def cross(block: ScaledBlock, scores: Array) -> Partial:
    return Partial({"cross": block.cross(scores)})


def pull_on_scores(
    weighted: Array, shifts: Array, offsets: Array, moments: Array, block: ScaledBlock
) -> Partial:
    assert block.mask is not None
    product = block.times(padded(weighted, np.float32), weighted.shape[1]).astype(float)
    for group, rows in group_rows(block.groups):
        fitted = block.mask.take(rows).by_row(offsets[group][:, None] * weighted)
        product[slice(None) if rows is None else rows] -= fitted + shifts[group] @ weighted
    return Partial(rows={"product": product, "moments": block.mask.by_row(moments)})


def sums_with_gaps(block: ScaledBlock, scores: Array, covariances: Array) -> Partial:
    assert block.mask is not None
    moments = np.array(covariances)
    second_moments(np.array(scores), moments)
    result = cross(block, scores)
    result.sums["grams"] = block.mask.by_feature(moments)
    for group, rows in group_rows(block.groups):
        result.sums[group] = block.mask.take(rows).by_feature(scores if rows is None else scores[rows])
    return result
