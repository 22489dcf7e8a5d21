"""Runs kernels over a view's row blocks, each beside its part of the model, one sample group at a time."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array, Block
from factorcheck.families import Family
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.matrix.tiles import dense_tiles, group_rows, stored_entries
from factorcheck.model.predictor import Predictor

if TYPE_CHECKING:
    from factorcheck.matrix.stored import SparsityPattern


@dataclass(frozen=True)
class FitBlock:
    """Rows of one sample group, and the model's terms for them."""

    x: Block
    group: int
    predictor: Predictor
    #: Whether no term of the whole view's fit is negative.
    nonnegative: bool
    #: For sparse data, the loadings padded to whole vectors.
    wide_loadings: Array

    @property
    def family(self) -> Family:
        """The loss."""
        return self.predictor.family

    @property
    def intercepts(self) -> Array:
        """Those of the block's group."""
        return np.asarray(self.predictor.intercepts[self.group])

    @property
    def zeros_are_summable(self) -> bool:
        """Whether every sum over the unstored zeros follows from the factors, without visiting them."""
        is_simple_at_zero = self.family.is_quadratic or self.family.is_linear_at_zero
        return sparse.issparse(self.x) and self.nonnegative and is_simple_at_zero

    @cached_property
    def stored(self) -> tuple[Array, Array, Array]:
        """The values, columns and row pointers of a sparse block."""
        return stored_entries(self.x)

    @cached_property
    def pattern(self) -> "SparsityPattern":
        """Where the entries of a sparse block are."""
        from factorcheck.matrix.stored import SparsityPattern

        return SparsityPattern.of(*self.stored[1:])

    def remember(self, stored_fit: Array, stored_divergence: Array) -> None:
        """Keep what one kernel has computed on its way, for the next."""
        vars(self).update(stored_fit=stored_fit, stored_divergence=stored_divergence)

    @cached_property
    def stored_fit(self) -> Array:
        """The fit at the stored entries."""
        return self.pattern.fits(self.predictor.scores, self.wide_loadings, self.intercepts)

    @cached_property
    def stored_divergence(self) -> Array:
        """The loss at the stored entries; 0 where they are missing."""
        return observed_divergence(self.family, self.stored[0], self.stored_fit)

    def tiles(self, with_outliers: bool = False) -> Iterator[tuple[slice, Array, Array]]:
        """Each dense tile's rows, data and linear predictor; the outlier term counts as fit if asked."""
        for rows, x in dense_tiles(self.x):
            yield rows, x, self.predictor.eta(rows, with_outliers)

    def take_rows(self, rows: Array) -> "FitBlock":
        """Some of the rows."""
        return replace(self, x=self.x[rows], predictor=self.predictor.select(rows))


Kernel = Callable[[FitBlock], Partial]


@dataclass(frozen=True)
class Scanned:
    """What one kernel found: its sums for each sample group that has rows, and its per-row results."""

    groups: dict[int, dict[Hashable, Any]]
    rows: dict[Hashable, Array]

    def total(self, key: Hashable) -> Any:
        """One sum over all groups."""
        return sum(sums[key] for sums in self.groups.values())


def observed_divergence(loss: Family, x: Array, eta: Array) -> Array:
    """The loss of each entry; 0 where it is missing."""
    values = loss.divergence(x, eta)
    values[np.isnan(x)] = 0.0
    return values


def scan(
    matrix: Matrix, predictor: Predictor, kernels: Mapping[str, Kernel], label: str
) -> dict[str, Scanned]:
    """One pass over the matrix that runs all of `kernels`."""
    from factorcheck.core.vectors import padded

    wide = padded(predictor.loadings, float) if matrix.is_sparse else np.empty((0, 0))
    # Workers get the features' terms once, and each block's rows beside its data.
    run = partial(_run, dict(kernels), predictor.select(slice(0)), predictor.is_nonnegative, wide)
    result: Any = Blocks.of(matrix).fold(run, *predictor.by_row, label=label)
    found = {name: Scanned({}, {}) for name in kernels}
    for (name, group, key), value in result.sums.items():
        found[name].groups.setdefault(group, {})[key] = value
    for (name, key), value in result.rows.items():
        found[name].rows[key] = value
    return found


def _run(
    kernels: dict[str, Kernel], features: Predictor, nonnegative: bool, wide: Array, x: Block, *by_row: Any
) -> Partial:
    result, predictor = Partial(), features.with_rows(*by_row)
    for group, rows in group_rows(predictor.groups):
        block = FitBlock(x, group, predictor, nonnegative, wide)
        block = block if rows is None else block.take_rows(rows)
        for name, kernel in kernels.items():
            found = kernel(block)
            result.sums.update({(name, group, key): value for key, value in found.sums.items()})
            for key, value in found.rows.items():
                if rows is None:
                    result.rows[name, key] = value
                    continue
                if (name, key) not in result.rows:
                    result.rows[name, key] = np.empty((x.shape[0], *value.shape[1:]), value.dtype)
                result.rows[name, key][rows] = value
    return result
