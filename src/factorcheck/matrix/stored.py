"""Fast products between some entries of a block and padded scores or loadings."""

from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.core.vectors import shape_tag
from factorcheck.matrix import stored_kernels as kernels


class Places(NamedTuple):
    """Where some entries of a block are, in CSR form.

    The scores, loadings and sums handed to its methods are C-ordered, of one dtype and one `padded_width`.
    """

    columns: Array
    pointers: Array

    @classmethod
    def of(cls, columns: Array, pointers: Array) -> "Places":
        """From CSR indices. Unsigned ones spare the kernels a test for negative positions."""
        return cls(np.require(columns, np.int32, ["C", "W"]).view(np.uint32), pointers.astype(np.uint64))

    def where(self, keep: Array) -> "Places":
        """The entries for which `keep` is true."""
        return Places.of(
            self.columns[keep], np.searchsorted(np.flatnonzero(keep), self.pointers.view(np.int64))
        )

    def fits(self, scores: Array, loadings: Array) -> Array:
        """`scores @ loadings.T` at these entries."""
        fits = np.empty(len(self.columns), scores.dtype)
        kernels.fit(self.columns, self.pointers, scores, loadings, fits, shape_tag(scores.shape[1]))
        return fits

    def gather(self, values: Array, loadings: Array, sums: Array) -> Array:
        """Add `X @ loadings` to `sums`, where `X` holds `values` at these entries."""
        kernels.gather(values, self.columns, self.pointers, loadings, sums, shape_tag(sums.shape[1]))
        return sums

    def scatter(self, values: Array, scores: Array, sums: Array) -> Array:
        """Add `X.T @ scores` to `sums`, where `X` holds `values` at these entries."""
        kernels.scatter(values, self.columns, self.pointers, scores, sums, shape_tag(sums.shape[1]))
        return sums
