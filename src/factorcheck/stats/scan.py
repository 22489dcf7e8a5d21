"""Runs kernels over a view's row blocks, each beside its part of the model, one sample group at a time."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array, Block
from factorcheck.families import Family
from factorcheck.matrix.base import Matrix, dense, slice_rows
from factorcheck.matrix.blocks import Blocks, Partial, combine
from factorcheck.matrix.tiles import dense_tiles, group_rows, stored_entries, tile_spans
from factorcheck.model.predictor import Predictor
from factorcheck.stats.flat import common_loadings, flattened

if TYPE_CHECKING:
    from factorcheck.matrix.stored import SparsityPattern


@dataclass(frozen=True)
class Tile:
    """Dense data and their fit. Each kernel that visits it finds what the one before has computed."""

    family: Family
    x: Array
    eta: Array
    #: True where the data are missing; None if they never are.
    gaps: Array | None

    @cached_property
    def mean(self) -> Array:
        """The fitted values. Never write to them."""
        return self.family.mean(self.eta)

    @cached_property
    def loss(self) -> Array:
        """The loss of each entry; 0 where it is missing."""
        return observed_divergence(self.family, self.x, self.eta, self.gaps)


@dataclass(frozen=True)
class FitBlock:
    """Rows of one sample group, and the model's terms for them."""

    x: Block
    group: int
    predictor: Predictor
    #: Whether no term of the whole view's fit is negative.
    nonnegative: bool
    #: For sparse data, the loadings of `flat` padded to whole vectors, if all groups have the same.
    common_loadings: Array | None

    @cached_property
    def flat(self) -> Predictor:
        """The fit's components as one product: see `stats.flat`."""
        return flattened(self.predictor, self.group)

    @cached_property
    def wide_loadings(self) -> Array:
        """The loadings of `flat`, padded to whole vectors."""
        from factorcheck.core.vectors import padded

        return padded(self.flat.loadings, float) if self.common_loadings is None else self.common_loadings

    @cached_property
    def depths(self) -> Array:
        """Each row's known depth or, without any, its total."""
        if (known := self.predictor.known_depths) is not None:
            return known
        if not sparse.issparse(self.x):
            return np.concatenate([np.nansum(x, axis=1) for _, x in dense_tiles(self.x)])
        values, columns, pointers = self.stored
        observed = sparse.csr_array(
            (np.where(np.isnan(values), 0.0, values), columns, pointers), self.x.shape
        )
        return np.asarray(observed.sum(axis=1))

    @property
    def family(self) -> Family:
        """The loss."""
        return self.predictor.family

    @property
    def intercepts(self) -> Array:
        """Those of `flat`, in the block's group."""
        return np.array(self.flat.intercepts[self.group])

    @property
    def zeros_are_summable(self) -> bool:
        """Whether every sum over the unstored zeros follows from the factors, without visiting them."""
        is_simple_at_zero = self.family.is_quadratic or self.family.is_linear_at_zero
        return sparse.issparse(self.x) and self.nonnegative and is_simple_at_zero

    @cached_property
    def stored(self) -> tuple[Array, Array, Array]:
        """The values, columns and row pointers of a sparse block."""
        return stored_entries(self.x)

    @property
    def stored_gaps(self) -> Block:
        """Of a sparse block: 1 at each missing entry."""
        values, columns, pointers = self.stored
        return sparse.csr_array((np.isnan(values).astype(float), columns, pointers), self.x.shape)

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
        return self.pattern.fits(self.flat.scores, self.wide_loadings, self.intercepts)

    @cached_property
    def stored_divergence(self) -> Array:
        """The loss at the stored entries; 0 where they are missing."""
        return observed_divergence(self.family, self.stored[0], self.stored_fit)

    def tiles(self, with_outliers: bool = False) -> Iterator[tuple[slice, Array, Array]]:
        """Each dense tile's rows, data and linear predictor; the outlier term counts as fit if asked."""
        for rows, x in dense_tiles(self.x):
            yield rows, x, self.predictor.eta(rows, with_outliers)

    def by_tile(self) -> Iterator["FitBlock"]:
        """The rows in blocks that are small enough to have a `tile`."""
        spans = list(tile_spans(self.x.shape))
        for span in spans:
            if len(spans) == 1:
                yield self
            else:
                yield replace(
                    self, x=slice_rows(self.x, *span), predictor=self.predictor.select(slice(*span))
                )

    def shared_tiles(self, with_outliers: bool = False) -> Iterator[tuple[slice, Tile]]:
        """Each tile with its rows; the outlier term counts as fit if asked."""
        for span, own in zip(tile_spans(self.x.shape), self.by_tile(), strict=True):
            tile = own.tile
            yield (
                slice(*span),
                replace(tile, eta=own.predictor.eta(with_outliers=True)) if with_outliers else tile,
            )

    @cached_property
    def tile(self) -> Tile:
        """All of a block that `by_tile` gave."""
        x = dense(self.x)
        has_gaps = np.isnan(self.x.data if sparse.issparse(self.x) else x).any()
        return Tile(self.family, x, self.predictor.eta(), np.isnan(x) if has_gaps else None)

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


def observed_divergence(
    loss: Family, x: Array, eta: Array, gaps: Array | Literal["find"] | None = "find"
) -> Array:
    """The loss of each entry; 0 where it is missing. `gaps` are as a `Tile` holds them."""
    values = loss.divergence(x, eta)
    if gaps is not None:
        values[np.isnan(x) if isinstance(gaps, str) else gaps] = 0.0
    return values


def scan(
    matrix: Matrix, predictor: Predictor, kernels: Mapping[str, Kernel], label: str
) -> dict[str, Scanned]:
    """One pass over the matrix that runs all of `kernels`."""
    from factorcheck.core.vectors import padded

    # Workers get the features' terms once, and each block's rows beside its data.
    features = predictor.select(slice(0))
    common = common_loadings(features) if matrix.is_sparse else None
    wide = None if common is None else padded(common, float)
    run = partial(_run, dict(kernels), features, predictor.is_nonnegative, wide)
    result: Any = Blocks.of(matrix).fold(run, *predictor.by_row, label=label)
    found = {name: Scanned({}, {}) for name in kernels}
    for (name, group, key), value in result.sums.items():
        found[name].groups.setdefault(group, {})[key] = value
    for (name, key), value in result.rows.items():
        found[name].rows[key] = value
    return found


def _run(
    kernels: dict[str, Kernel],
    features: Predictor,
    nonnegative: bool,
    wide: Array | None,
    x: Block,
    *by_row: Any,
) -> Partial:
    result, predictor = Partial(), features.with_rows(*by_row)
    for group, rows in group_rows(predictor.groups):
        block = FitBlock(x, group, predictor, nonnegative, wide)
        block = block if rows is None else block.take_rows(rows)
        # Where every entry has to be visited, the kernels share each tile's fit and loss.
        has_shortcuts = block.zeros_are_summable or block.family.is_quadratic
        found = combine(_run_all(kernels, own) for own in ([block] if has_shortcuts else block.by_tile()))
        result.sums.update(found.sums)
        for key, value in found.rows.items():
            if rows is None:
                result.rows[key] = value
                continue
            if key not in result.rows:
                result.rows[key] = np.empty((x.shape[0], *value.shape[1:]), value.dtype)
            result.rows[key][rows] = value
    return result


def _run_all(kernels: dict[str, Kernel], block: FitBlock) -> Partial:
    result = Partial()
    for name, kernel in kernels.items():
        found = kernel(block)
        result.sums.update({(name, block.group, key): value for key, value in found.sums.items()})
        result.rows.update({(name, key): value for key, value in found.rows.items()})
    return result
