"""Fast products between some entries of a block and scores or loadings."""

from typing import Any, NamedTuple

import numpy as np

from factorcheck.core.memory import aligned_zeros
from factorcheck.core.types import Array
from factorcheck.core.vectors import padded, padded_width, shape_tag
from factorcheck.matrix import stored_kernels as kernels

#: Rows too wide for the registers are cut into panels this wide, each contiguous so as to stay in the cache.
PANEL = 32


class SparsityPattern(NamedTuple):
    """Where some entries of a block are, in CSR form.

    Operands of `gather` and `scatter` are C-ordered, of one dtype and one `padded_width`. Others may be any.
    """

    columns: Array
    pointers: Array

    @classmethod
    def of(cls, columns: Array, pointers: Array) -> "SparsityPattern":
        """From CSR indices. Unsigned ones spare the kernels a test for negative positions."""
        return cls(np.require(columns, np.int32, ["C", "W"]).view(np.uint32), pointers.astype(np.uint64))

    @classmethod
    def among(cls, stored: "SparsityPattern | None", chosen: Array) -> "SparsityPattern":
        """The entries that `chosen` marks, among those stored or, without any, in a dense matrix."""
        if stored is not None:
            pointers = np.searchsorted(np.flatnonzero(chosen), stored.pointers.view(np.int64))
            return cls.of(stored.columns[chosen], pointers)
        positions, starts = np.flatnonzero(chosen), np.arange(len(chosen) + 1) * chosen.shape[1]
        pointers = np.searchsorted(positions, starts)
        return cls.of(positions - np.repeat(starts[:-1], np.diff(pointers)), pointers)

    def of_rows(self, rows: Array) -> tuple["SparsityPattern", Array]:
        """The pattern of some rows, and the positions of its entries in this one."""
        pointers = self.pointers.view(np.int64)
        counts = pointers[rows + 1] - pointers[rows]
        ends = np.cumsum(counts)
        entries = np.arange(counts.sum()) + np.repeat(pointers[rows + 1] - ends, counts)
        return SparsityPattern(self.columns[entries], np.append(0, ends).astype(np.uint64)), entries

    def in_tile(self, start: int, stop: int, width: int) -> tuple[slice, Array]:
        """The entries of some rows, and their positions in those rows' flattened dense tile."""
        pointers = self.pointers[start : stop + 1].astype(int)
        entries = slice(pointers[0], pointers[-1])
        return entries, np.repeat(np.arange(stop - start) * width, np.diff(pointers)) + self.columns[entries]

    def fits(self, scores: Array, loadings: Array, intercepts: Array | None = None) -> Array:
        """`scores @ loadings.T + intercepts` at these entries."""
        scores, loadings = _wide(scores, scores.dtype), _wide(loadings, scores.dtype)
        fits = np.empty(len(self.columns), scores.dtype)
        kernels.fit(*self, scores, loadings, intercepts, fits, shape_tag(scores.shape[1]))
        return fits

    def times(self, values: Array, right: Array) -> Array:
        """`X @ right`, where `X` holds `values` at these entries."""
        wide = _wide(right, values.dtype)
        sums = np.zeros((len(self.pointers) - 1, wide.shape[1]), values.dtype)
        return self.gather(values, wide, sums)[:, : right.shape[1]]

    def transposed_times(self, values: Array, left: Array, width: int) -> Array:
        """`X.T @ left`, where `X` has `width` columns."""
        wide = _wide(left, values.dtype)
        sums = aligned_zeros((width, wide.shape[1]), values.dtype)
        return self.scatter(values, wide, sums)[:, : left.shape[1]]

    def gather(self, values: Array, loadings: Array, sums: Array) -> Array:
        """Add `X @ loadings` to `sums`, where `X` holds `values` at these entries."""
        kernels.gather(values, *self, loadings, sums, shape_tag(sums.shape[1]))
        return sums

    def scatter(self, values: Array, scores: Array, sums: Array) -> Array:
        """Add `X.T @ scores` to `sums`, where `X` holds `values` at these entries."""
        kernels.scatter(values, *self, scores, sums, shape_tag(sums.shape[1]))
        return sums

    def gather_panels(self, values: Array, right: Array) -> Array:
        """`X @ right`, where `right` is wide, and given as panels x rows x `PANEL`."""
        return np.hstack([self.times(values, panel) for panel in right])

    def scatter_panels(self, values: Array, left: Array, width: int) -> Array:
        """`X.T @ left` likewise, where `X` has `width` columns."""
        return np.hstack([self.transposed_times(values, panel, width) for panel in left])

    def by_group(self, table: Array, groups: Array) -> Array:
        """Each entry's value in a table of groups x features, given the rows' group numbers."""
        values = np.empty(len(self.columns), table.dtype)
        kernels.by_group(*self, table, groups, values)
        return values

    def group_totals(self, values: Array, groups: Array, shape: tuple[int, ...]) -> Array:
        """The sums of `values` as such a table."""
        table = np.zeros(shape)
        kernels.group_totals(values, *self, groups, table)
        return table


def _wide(factors: Array, dtype: Any) -> Array:
    """As the kernels take them; without a copy if they are so already."""
    is_padded = factors.shape[1] == padded_width(max(factors.shape[1], 1))
    is_ready = is_padded and factors.dtype == dtype and factors.flags.carray
    return factors if is_ready else padded(factors, dtype)
