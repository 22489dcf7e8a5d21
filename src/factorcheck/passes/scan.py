"""Runs kernels over a view's row blocks, each beside its part of the model, one sample group at a time."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from factorcheck.align.study import AlignedView
from factorcheck.core.errors import InputError, listing
from factorcheck.core.losses import Loss
from factorcheck.core.types import Array, Block
from factorcheck.passes.tiles import group_rows, stored_entries, tile_spans
from factorcheck.storage.blocks import Blocks, Partial
from factorcheck.storage.matrix import dense, slice_rows


class Tile(NamedTuple):
    """A few dense rows of a block, with their linear predictor."""

    rows: slice
    x: Array
    eta: Array


@dataclass(frozen=True)
class FitBlock:
    """Rows of one sample group, and the model's terms for them."""

    x: Block
    group: int
    scores: Array
    loadings: Array
    intercepts: Array
    loss: Loss
    parts: tuple[Array, ...]
    outliers: Block | None
    #: Whether no term of the whole view's fit is negative.
    nonnegative: bool
    #: For sparse data, the loadings padded to whole vectors.
    wide_loadings: Array

    @property
    def zeros_are_summable(self) -> bool:
        """Whether every sum over the unstored zeros follows from the factors, without visiting them."""
        return (
            sparse.issparse(self.x)
            and self.nonnegative
            and (self.loss.is_squared or self.loss.is_linear_at_zero)
        )

    @cached_property
    def stored(self) -> tuple[Array, Array, Array]:
        """The values, columns and row pointers of a sparse block."""
        return stored_entries(self.x)

    @cached_property
    def wide_terms(self) -> tuple[Array, Array, Array, tuple[int, ...]]:
        """The scores, loadings and intercepts as the kernels over stored entries take them, and their tag."""
        from factorcheck.core.vectors import padded, shape_tag

        scores = padded(self.scores, float)
        return scores, self.wide_loadings, self.intercepts, shape_tag(scores.shape[1])

    def remember(self, stored_fit: Array, stored_divergence: Array) -> None:
        """Keep what one kernel has computed on its way, for the next."""
        vars(self).update(stored_fit=stored_fit, stored_divergence=stored_divergence)

    @cached_property
    def stored_fit(self) -> Array:
        """The fit at the stored entries."""
        from factorcheck.passes.stored_kernels import fit_at

        _, columns, pointers = self.stored
        return fit_at(columns, pointers, *self.wide_terms)

    @cached_property
    def stored_divergence(self) -> Array:
        """The loss at the stored entries; 0 where they are missing."""
        return observed_divergence(self.loss, self.stored[0], self.stored_fit)

    def data_tiles(self) -> Iterator[tuple[slice, Array]]:
        """The data as dense tiles of bounded size."""
        for start, stop in tile_spans(self.x.shape):
            yield slice(start, stop), dense(slice_rows(self.x, start, stop))

    def tiles(self, with_outliers: bool = False) -> Iterator[Tile]:
        """The data and the linear predictor as dense tiles; the outlier term counts as fit if asked."""
        for rows, x in self.data_tiles():
            eta = self.scores[rows] @ self.loadings.T
            eta += self.intercepts
            for part in self.parts:
                eta += part[rows]
            if with_outliers and self.outliers is not None:
                term = dense(slice_rows(self.outliers, rows.start, rows.stop))
                eta = np.where(term == 0, eta, self.loss.predictor(self.loss.mean(eta) + term))
            yield Tile(rows, x, eta)

    def take_rows(self, rows: Array) -> "FitBlock":
        """Some of the rows."""
        outliers = None if self.outliers is None else self.outliers[rows]
        parts = tuple(part[rows] for part in self.parts)
        return replace(self, x=self.x[rows], scores=self.scores[rows], parts=parts, outliers=outliers)


Kernel = Callable[[FitBlock], Partial]


@dataclass(frozen=True)
class Scanned:
    """What one kernel found: its sums for each sample group that has rows, and its per-row results."""

    groups: dict[int, dict[Hashable, Any]]
    rows: dict[Hashable, Array]

    def total(self, key: Hashable) -> Any:
        """One sum over all groups."""
        return sum(sums[key] for sums in self.groups.values())


def observed_divergence(loss: Loss, x: Array, eta: Array) -> Array:
    """The loss of each entry; 0 where it is missing."""
    values = loss.divergence(x, eta)
    values[np.isnan(x)] = 0.0
    return values


def scan(view: AlignedView, kernels: Mapping[str, Kernel]) -> dict[str, Scanned]:
    """One pass over the view that runs all of `kernels`."""
    nonnegative = not view.parts and all(
        terms.min(initial=0) >= 0 for terms in (view.scores, view.loadings, view.intercepts)
    )
    from factorcheck.core.vectors import padded

    wide = padded(view.loadings, float) if view.matrix.is_sparse else np.empty((0, 0))
    run = partial(_run, dict(kernels), view.loadings, view.intercepts, view.loss, nonnegative, wide)
    by_row = view.groups, view.scores, view.outliers, *view.parts
    result: Any = Blocks.of(view.matrix).fold(run, *by_row, label=f"Checking {view.name}")
    found = {name: Scanned({}, {}) for name in kernels}
    for (name, group, key), value in result.sums.items():
        found[name].groups.setdefault(group, {})[key] = value
    for (name, key), value in result.rows.items():
        found[name].rows[key] = value
    return found


def scan_one(view: AlignedView, kernel: Kernel) -> Scanned:
    """One pass with one kernel."""
    return scan(view, {"only": kernel})["only"]


def _run(
    kernels: dict[str, Kernel],
    loadings: Array,
    intercepts: Array,
    loss: Loss,
    nonnegative: bool,
    wide: Array,
    x: Block,
    groups: Array,
    scores: Array,
    outliers: Block | None,
    *parts: Array,
) -> Partial:
    result = Partial()
    for group, rows in group_rows(groups):
        block = FitBlock(
            x, group, scores, loadings, intercepts[group], loss, parts, outliers, nonnegative, wide
        )
        block = block if rows is None else block.take_rows(rows)
        for name, kernel in kernels.items():
            found = kernel(block)
            result.sums.update({(name, group, key): value for key, value in found.sums.items()})
            for key, value in found.rows.items():
                if rows is None:
                    result.rows[name, key] = value
                    continue
                if (name, key) not in result.rows:
                    result.rows[name, key] = np.empty((len(groups), *value.shape[1:]), value.dtype)
                result.rows[name, key][rows] = value
    return result


def part_totals(view: AlignedView) -> Scanned:
    """Column sums of a model's fitted matrices over the observed entries, which they must cover."""
    if "part_totals" not in view.memo:
        totals = scan_one(view, _sum_parts)
        gaps = ~np.isfinite(totals.total("parts")).all(axis=0)
        if gaps.any():
            raise InputError(
                f"View {view.name!r}: the fitted matrices are NaN or infinite where the data are observed, "
                f"in the features {listing(view.features[gaps])}. Give a fitted value for every observed "
                "entry."
            )
        view.memo["part_totals"] = totals
    found: Scanned = view.memo["part_totals"]
    return found


def _sum_parts(block: FitBlock) -> Partial:
    totals = np.zeros((len(block.parts), block.x.shape[1]))
    for rows, x in block.data_tiles():
        totals += [np.where(np.isnan(x), 0.0, part[rows]).sum(axis=0) for part in block.parts]
    return Partial({"parts": totals})
