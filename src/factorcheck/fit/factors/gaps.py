"""The two passes over a view with gaps, where each row and feature sums over its own observed entries."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array, Block
from factorcheck.fit.factors.kernels import second_moments
from factorcheck.fit.factors.packed import triangle
from factorcheck.matrix.blocks import Partial
from factorcheck.matrix.standardised import StandardisedBlock
from factorcheck.matrix.tiles import group_rows

#: With fewer entries missing than this, visiting them beats a dense product with the mask.
FEW_GAPS = 0.03


class MaskedBlock(NamedTuple):
    """A block with a mask: dense ones at the entries observed, or sparse ones at those missing."""

    data: StandardisedBlock
    #: Each group with its rows, as `group_rows` gives them.
    groups: list[tuple[int, Array | None]]
    mask: Block

    @classmethod
    def of(cls, data: StandardisedBlock, groups: Array) -> "MaskedBlock":
        """`groups` holds each row's group number."""
        if data.gaps is None:
            return cls(data, list(group_rows(groups)), sparse.csr_array(data.shape))
        columns, pointers = data.gaps
        if data.stored is None and len(columns) >= FEW_GAPS * data.values.size:
            mask = np.ones(data.shape, np.float32)
            mask.ravel()[data.gaps.in_tile(0, *data.shape)[1]] = 0
        else:
            mask = sparse.csr_array((np.ones(len(columns)), columns, pointers), data.shape)
        return cls(replace(data, gaps=None), list(group_rows(groups)), mask)

    def by_row(self, table: Array, rows: Array | None = None) -> Array:
        """For each of `rows`, the sum of `table`'s rows over its observed features."""
        mask = self.mask if rows is None else self.mask[rows]
        if sparse.issparse(mask):
            return np.asarray(table.sum(axis=0) - mask @ table)
        return np.asarray(mask @ table.astype(np.float32))

    def by_feature(self, table: Array, rows: Array | None = None) -> Array:
        """For each feature, as a column, the sum of `table`'s rows over its observed samples among `rows`."""
        mask, table = (self.mask, table) if rows is None else (self.mask[rows], table[rows])
        if sparse.issparse(mask):
            return np.ascontiguousarray((table.sum(axis=0) - mask.T @ table).T)
        return np.asarray(table.astype(np.float32).T @ mask, dtype=float)


def natural_parameters(
    weighted: Array,
    shifts: Array,
    offsets: Array,
    coefficients: Array,
    moments: Array,
    block: MaskedBlock,
    covariates: Array,
) -> Partial:
    """For each row, sums over its observed features: `(x - known terms) weighted`, and `moments`."""
    product = block.data.times(weighted).astype(float)
    for values, own in zip(covariates.T, coefficients, strict=True):
        product -= values[:, None] * block.by_row(own[:, None] * weighted)
    for group, rows in block.groups:
        fitted = block.by_row(offsets[group][:, None] * weighted, rows)
        product[slice(None) if rows is None else rows] -= fitted + shifts[group] @ weighted
    return Partial(rows={"product": product, "moments": block.by_row(moments)})


def score_sums(block: MaskedBlock, scores: Array, covariances: Array) -> Partial:
    """For each feature, sums over its observed samples: `x z`, second moments and, by group, `z`."""
    moments = np.zeros((len(triangle(scores.shape[1]).rows), len(scores)))
    moments[: covariances.shape[1]] = covariances.T
    second_moments(np.array(scores.T, order="C"), moments)
    result = Partial({group: block.by_feature(scores, rows) for group, rows in block.groups})
    result.sums["cross"] = block.data.transposed_times(scores).astype(float)
    result.sums["grams"] = block.by_feature(moments.T)
    return result
