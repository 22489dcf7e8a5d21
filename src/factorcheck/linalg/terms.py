"""What one view adds to each sample's objective: its value, slope and curvature in the scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array, Block
from factorcheck.families import Family
from factorcheck.matrix.base import Matrix, dense, slice_rows
from factorcheck.matrix.blocks import Blocks, Partial, combine
from factorcheck.matrix.tiles import stored_entries, tile_spans

#: A row that keeps less than this part of a factor's energy is summed directly, not as all less its gaps.
MOSTLY_MISSING = 0.01
#: The relative step of the difference that gives a loss's curvature.
NUDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Features:
    """A view's fixed parameters. A row costs the sum of `weights * loss` over its observed features."""

    loadings: Array
    #: Groups x features.
    intercepts: Array
    family: Family
    weights: Array
    #: By feature, where the outlier term sets in, if the model has one.
    thresholds: Array | None = None
    #: By factor, the L2 penalty that each observed feature adds.
    l2_per_feature: Array | float = 0.0

    @property
    def is_quadratic(self) -> bool:
        """Whether one linear solve gives the scores."""
        return self.family.is_quadratic and self.thresholds is None

    @cached_property
    def weighted(self) -> Array:
        """The loadings times the weights."""
        return np.asarray(self.loadings * self.weights[:, None])

    @cached_property
    def gram(self) -> Array:
        """The weighted inner products of the loadings."""
        return np.asarray(self.loadings.T @ self.weighted)

    def select(self, columns: Array) -> "Features":
        """Some features."""
        return replace(
            self,
            loadings=np.ascontiguousarray(self.loadings[columns], float),
            intercepts=self.intercepts[:, columns],
            weights=self.weights[columns],
            thresholds=None if self.thresholds is None else self.thresholds[columns],
        )


class Term(NamedTuple):
    """A view's data, with each row's sample number and group number."""

    matrix: Matrix
    rows: Array
    groups: Array
    features: Features

    def informative(self) -> "Term":
        """Without the features that the scores cannot change, whose loss may even be infinite."""
        columns = np.flatnonzero(self.features.loadings.any(axis=1) & (self.features.weights > 0))
        return self._replace(matrix=self.matrix.select(None, columns), features=self.features.select(columns))

    def without(self, factors: Array) -> "Term":
        """With zero loadings for the factors marked."""
        return self._replace(features=replace(self.features, loadings=self.features.loadings * ~factors))

    def among(self, samples: Array) -> "Term":
        """The rows of `samples` (ascending), numbered by their place among those."""
        kept = np.flatnonzero(np.isin(self.rows, samples))
        rows = np.searchsorted(samples, self.rows[kept])
        return Term(self.matrix.select(kept), rows, self.groups[kept], self.features)

    def least_squares(self) -> dict[str, Array]:
        """By row, over its observed features: their `count`, the `total`, and the normal equations."""
        return self._by_row(partial(_in_tiles, _normal_equations, self.features, True))

    def slopes(self, scores: Array, nonnegative: bool) -> dict[str, Array]:
        """By row: the `cost` at its sample's `scores`, its `descent`, and a curvature `gram`."""
        features = self.features
        # Unless signs keep the fit positive, the zeros have to be visited to see that it is.
        skips_zeros = features.family.is_linear_at_zero and nonnegative and features.loadings.min() >= 0
        kernel = partial(_in_tiles, _kl_slopes if skips_zeros else _slopes, features, skips_zeros)
        return self._by_row(kernel, scores[self.rows])

    def outliers(self, scores: Array) -> Block:
        """The outlier term at the samples' `scores`, as CSR."""
        return self._by_row(partial(_in_tiles, _outliers, self.features, False), scores[self.rows])["term"]

    def _by_row(self, kernel: Callable[..., Partial], *by_row: Array) -> dict[str, Array]:
        rows = Blocks.of(self.matrix).fold(kernel, self.groups, *by_row, label="Projecting").rows
        return {str(name): values for name, values in rows.items()}


def _in_tiles(
    kernel: Callable[..., Partial], features: Features, keeps_sparse: bool, block: Block, *by_row: Array
) -> Partial:
    if keeps_sparse and sparse.issparse(block):
        return kernel(features, block, *by_row)
    return combine(
        kernel(features, dense(slice_rows(block, start, stop)), *(rows[start:stop] for rows in by_row))
        for start, stop in tile_spans(block.shape)
    )


def _entries(tile: Block, test: Callable[[Array], Array]) -> Block:
    """The stored entries that pass `test`, as CSR in the types that the kernels take."""
    if sparse.issparse(tile):
        values, columns, pointers = stored_entries(tile)
        if (passes := test(values)).all():
            return sparse.csr_array((values, columns, tile.indptr), tile.shape)
        places = np.flatnonzero(passes)
        values, columns = values[places], columns[places]
    else:
        places, pointers = np.flatnonzero(test(tile)), np.arange(len(tile) + 1) * tile.shape[1]
        values, columns = tile.ravel()[places], places % tile.shape[1]
    return sparse.csr_array((values, columns, np.searchsorted(places, pointers)), tile.shape)


def _holding(entries: Block, values: Array) -> Block:
    return sparse.csr_array((values, entries.indices, entries.indptr), entries.shape)


def _grams(entries: Block, weights: Array, loadings: Array) -> Array:
    from factorcheck.linalg.kernels import entry_grams

    return entry_grams(*stored_entries(entries)[1:], weights, loadings)


def _is_observed(values: Array) -> Array:
    return np.asarray(~np.isnan(values))


def _is_positive(values: Array) -> Array:
    return np.asarray(values > 0)


def _zero_filled(values: Array, gaps: Block) -> Array:
    return np.where(np.isnan(values), 0.0, values) if gaps.nnz else values


def _normal_equations(features: Features, tile: Block, groups: Array) -> Partial:
    gaps = _entries(tile, np.isnan)
    if sparse.issparse(tile):
        values = _holding(tile, _zero_filled(np.asarray(tile.data, float), gaps))
        at_gaps = features.intercepts[np.repeat(groups, np.diff(gaps.indptr)), gaps.indices]
        pull = values @ features.weighted + _holding(gaps, at_gaps) @ features.weighted
        pull -= (features.intercepts @ features.weighted)[groups]
    else:
        centred = tile - (
            features.intercepts if len(features.intercepts) == 1 else features.intercepts[groups]
        )
        values = _zero_filled(tile, gaps)
        pull = _zero_filled(centred, gaps) @ features.weighted
    gram = features.gram - _grams(gaps, features.weights[gaps.indices], features.loadings)
    is_thin = gram.diagonal(axis1=1, axis2=2) < MOSTLY_MISSING * features.gram.diagonal()
    for row in np.flatnonzero(is_thin.any(axis=1)).tolist():
        residual = dense(slice_rows(tile, row, row + 1))[0] - features.intercepts[groups[row]]
        seen = _is_observed(residual)
        gram[row], pull[row] = (
            features.loadings[seen].T @ features.weighted[seen],
            residual[seen] @ features.weighted[seen],
        )
    count = tile.shape[1] - np.diff(gaps.indptr)
    return Partial(rows={"count": count, "total": values.sum(axis=1), "gram": gram, "pull": pull})


def _kl_slopes(features: Features, tile: Block, groups: Array, scores: Array) -> Partial:
    """Every observed entry is costed as a zero, which is linear in the scores, and the others corrected."""
    entries = _entries(tile, _is_positive)
    x, eta = entries.data, _predictors(features, entries, groups, scores)
    gaps = _entries(tile, np.isnan)
    totals = features.weighted.sum(axis=0) - _holding(gaps, np.ones(gaps.nnz)) @ features.weighted
    with np.errstate(all="ignore"):
        excess = x / eta
        curvature = excess / eta
        if features.thresholds is not None:
            fit = features.family.with_outlier_term(x, eta, features.thresholds[entries.indices])
            excess, curvature = x / fit, np.where(fit == eta, curvature, 0.0)
        costs = x * np.log(excess) - excess * eta
        cost = _holding(entries, costs) @ features.weights + (totals * scores).sum(axis=1)
        descent = _holding(entries, excess) @ features.weighted - totals
        gram = _grams(entries, curvature * features.weights[entries.indices], features.loadings)
    return Partial(rows={"cost": cost, "descent": descent, "gram": gram})


def _slopes(features: Features, tile: Block, groups: Array, scores: Array) -> Partial:
    entries = _entries(tile, _is_observed)
    eta = _predictors(features, entries, groups, scores)
    thresholds = None if features.thresholds is None else features.thresholds[entries.indices]
    with np.errstate(all="ignore"):
        cost, descent, curvature = _entry_slopes(features.family, entries.data, eta, thresholds)
        cost, descent = (
            _holding(entries, cost) @ features.weights,
            _holding(entries, descent) @ features.weighted,
        )
        gram = _grams(entries, curvature * features.weights[entries.indices], features.loadings)
    return Partial(rows={"cost": cost, "descent": descent, "gram": gram})


def _outliers(features: Features, tile: Array, groups: Array, scores: Array) -> Partial:
    assert features.thresholds is not None
    eta = scores @ features.loadings.T + features.intercepts[groups]
    with np.errstate(all="ignore"):
        return Partial(
            rows={
                "term": sparse.csr_array(
                    features.family.with_outlier_term(tile, eta, features.thresholds) - eta
                )
            }
        )


def _predictors(features: Features, entries: Block, groups: Array, scores: Array) -> Array:
    from factorcheck.linalg.kernels import entry_fits

    _, columns, pointers = stored_entries(entries)
    eta = entry_fits(columns, pointers, np.array(scores), features.loadings)
    if features.intercepts.any():
        eta += features.intercepts[np.repeat(groups, np.diff(pointers)), columns]
    return eta


def _entry_slopes(loss: Family, x: Array, eta: Array, thresholds: Array | None) -> tuple[Array, Array, Array]:
    """Each entry's cost, descent and curvature, the last never negative."""
    nudge = NUDGE * (1.0 if not loss.link.is_identity else np.abs(eta) + loss.is_quadratic * np.abs(x))
    fit, nudged = eta, eta + nudge
    if thresholds is not None:
        fit, nudged = (
            loss.with_outlier_term(x, fit, thresholds),
            loss.with_outlier_term(x, nudged, thresholds),
        )
    cost, descent = loss.divergence(x, fit), loss.descent(x, fit)
    if thresholds is not None:
        cost += np.where(fit == eta, 0.0, descent * (fit - eta))
    # A difference serves every loss, with or without outliers; the expected curvature converges slowly.
    curvature = (descent - loss.descent(x, nudged)) / nudge
    steep = 1e150
    return (
        cost,
        np.nan_to_num(descent, posinf=steep, neginf=-steep),
        np.where(curvature < np.inf, np.maximum(curvature, 0), 0.0),
    )
