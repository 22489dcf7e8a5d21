"""Several standardised views as one matrix, known by its products."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from factorcheck.core.types import Array
from factorcheck.matrix.standardised import StandardisedView


@dataclass(frozen=True, eq=False)
class SideBySide:
    """A row for each of `n_samples`, and the views' features one after another."""

    views: Sequence[StandardisedView]
    #: By view, each row's position among the samples.
    rows: Sequence[Array]
    n_samples: int
    #: What multiplies each feature, and each sample: a column, or one number.
    column_weights: Array | float = 1.0
    row_weights: Array | float = 1.0
    #: For each feature, what stands in its gaps and absent samples; 0 by default.
    fill: Array | None = None

    def split(self, by_feature: Array) -> list[Array]:
        """Each view's part of an array with a row for every feature."""
        return np.split(by_feature, np.cumsum([view.shifts.shape[1] for view in self.views[:-1]], dtype=int))

    def times(self, right: Array) -> Array:
        """`X @ right`."""
        product = np.zeros((self.n_samples, right.shape[1]), right.dtype)
        parts = self.split(right * self.column_weights)
        for (view, rows, fill), part in zip(self._parts(), parts, strict=True):
            product[rows] += view.times(part, fill)
            if fill is not None and len(rows) < self.n_samples:
                product[np.delete(np.arange(self.n_samples), rows)] += fill @ part
        return np.asarray(product * self.row_weights)

    def transposed_times(self, left: Array) -> Array:
        """`X.T @ left`."""
        left, products = left * self.row_weights, []
        for view, rows, fill in self._parts():
            products.append(view.transposed_times(left[rows], fill))
            if fill is not None and len(rows) < self.n_samples:
                products[-1] += np.outer(fill, np.delete(left, rows, axis=0).sum(axis=0))
        return np.asarray(np.concatenate(products) * self.column_weights)

    def _parts(self) -> Iterator[tuple[StandardisedView, Array, Array | None]]:
        fills = [None] * len(self.views) if self.fill is None else self.split(self.fill)
        return zip(self.views, self.rows, fills, strict=True)
