"""What one view adds to the objective of each row, or of each column: its value, gradient and Hessian."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array, Block
from factorcheck.families import Family
from factorcheck.matrix.base import InMemory, Matrix, dense, slice_rows
from factorcheck.matrix.blocks import Blocks, Partial, combine
from factorcheck.matrix.tiles import dense_tiles, stored_entries
from factorcheck.model.predictor import Predictor

#: A row that keeps less than this part of a factor's energy is summed directly, not as all less its gaps.
MOSTLY_MISSING = 0.01
#: The relative step of the difference that gives a loss's second derivative.
NUDGE = 1e-6
#: Under a link, the loss goes on along its tangent below this predictor, where a mean would soon underflow.
LOWEST_ETA = -600.0
#: Stands for an infinite gradient, and can still be squared.
STEEPEST = 1e150
#: The most numbers that the outer products of all loadings may have, if they are to be held.
MOST_PRODUCTS = 2**25


@dataclass(frozen=True, eq=False)
class LossTerm:
    """A view whose rows' scores are sought. A row costs the sum of `weights * loss` over what is observed."""

    #: Whether `derivatives` gives the cost.
    has_cost: ClassVar[bool] = True

    matrix: Matrix
    #: For each row, the number of its sample.
    samples: Array
    #: Everything about the fit of these rows. Its own scores are never read.
    predictor: Predictor
    weights: Array
    #: By feature, where the outlier term sets in, if the model has one.
    thresholds: Array | None = None
    #: By factor, the L2 penalty that each observed feature adds.
    l2_per_feature: Array | float = 0.0

    @property
    def family(self) -> Family:
        """The loss."""
        return self.predictor.family

    @property
    def design(self) -> Array:
        """What the unknowns multiply in the linear predictor."""
        return self.predictor.loadings

    @property
    def is_quadratic(self) -> bool:
        """Whether one linear solve gives the optimum."""
        return self.family.is_quadratic and self.thresholds is None and not self.predictor.has_multipliers

    @property
    def needs_positive_fit(self) -> bool:
        """Whether the loss of a positive entry grows without bound as its fit nears 0."""
        return self.family.link.is_identity and not self.family.is_quadratic

    @property
    def may_be_concave(self) -> bool:
        """Whether its Hessian may be indefinite: these are overdispersed counts without a link."""
        is_plain = self.family.link.is_identity and self.thresholds is None
        return is_plain and self.family.overdispersion is not None

    @property
    def sample_sizes(self) -> Array:
        """What multiplies the whole fit of each of `samples`."""
        sizes = self.predictor.size_factors
        return np.ones(len(self.samples)) if sizes is None else sizes

    @cached_property
    def weighted(self) -> Array:
        """The design times the weights."""
        return np.asarray(self.design * self.weights[:, None])

    @cached_property
    def gram(self) -> Array:
        """The weighted inner products of the design."""
        return np.asarray(self.design.T @ self.weighted)

    @cached_property
    def outer_products(self) -> Array:
        """For each row of the design, the upper triangle of its weighted outer product."""
        rows, columns = np.triu_indices(self.design.shape[1])
        return np.asarray(self.design[:, rows] * self.weighted[:, columns])

    @cached_property
    def of_curved(self) -> "LossTerm":
        """The predictor and weights of the features with a dispersion."""
        curved = self.family.curved_at_zero
        return replace(self, predictor=self.predictor.select(None, curved), weights=self.weights[curved])

    def informative(self) -> "LossTerm":
        """Without the features that the scores cannot change, whose loss may even be infinite."""
        columns = np.flatnonzero(self.design.any(axis=1) & (self.weights > 0))
        matrix = self.matrix.select(None, columns)
        if matrix.in_memory and matrix.is_sparse and not self.is_quadratic:  # It will be read many times.
            matrix = InMemory(matrix.read(0, matrix.shape[0]))
        return replace(
            self,
            matrix=matrix,
            predictor=self.predictor.select(None, columns),
            weights=self.weights[columns],
            thresholds=None if self.thresholds is None else self.thresholds[columns],
        )

    def without(self, factors: Array) -> "LossTerm":
        """With zero loadings for the factors marked."""
        return replace(self, predictor=replace(self.predictor, loadings=self.design * ~factors))

    def for_gradient(self) -> "LossTerm":
        """A term whose `derivatives` may leave out the Hessian, if that saves time."""
        return self

    def among(self, samples: Array) -> "LossTerm":
        """The part that concerns `samples` (ascending), numbered by their place among those."""
        kept = np.flatnonzero(np.isin(self.samples, samples))
        return replace(self._only(kept), samples=np.searchsorted(samples, self.samples[kept]))

    def normal_equations(self) -> dict[Any, Array]:
        """By sample, over what is observed: the `count`, the `total`, and least squares' `gram` and `rhs`."""
        offset = replace(self.predictor, scores=self.predictor.scores[:, :0], loadings=self.design[:, :0])
        if not self.is_quadratic:  # Then `rhs` is not read.
            offset = replace(offset.unscaled(), covariates=None, coefficients=None)
        return self._by_row(_normal_equations, offset, keeps_sparse=True)

    def derivatives(self, scores: Array, nonnegative: bool) -> dict[Any, Array]:
        """By sample: the `cost` at its `scores`, the `gradient` and the `hessian`."""
        # Unless signs keep the fit positive, the zeros have to be visited to see that it is.
        if nonnegative and self.design.min() >= 0:
            if self.may_be_concave:
                return self._by_row(_overdispersed_derivatives, self._at(scores), keeps_sparse=True)
            if self.family.is_linear_at_zero:
                return self._by_row(_kl_derivatives, self._at(scores), keeps_sparse=True)
        return self._by_row(_derivatives, self._at(scores))

    def outliers(self, scores: Array) -> Block:
        """The outlier term at the samples' `scores`, as CSR."""
        return self._by_row(_outliers, self._at(scores))["term"]

    def _only(self, kept: Array) -> "LossTerm":
        return replace(self, matrix=self.matrix.select(kept), predictor=self.predictor.select(kept))

    def _at(self, scores: Array) -> Predictor:
        return replace(self.predictor, scores=scores[self.samples])

    def _by_row(
        self, kernel: Callable[..., Partial], fit: Predictor, keeps_sparse: bool = False
    ) -> dict[Any, Array]:
        # A block's task may go to another process, so it carries nothing of the other rows.
        no_rows = self.predictor.select(slice(0))
        bare = replace(self, matrix=InMemory(np.empty((0, 0))), samples=np.empty(0), predictor=no_rows)
        return _fold(self.matrix, partial(kernel, bare), fit, keeps_sparse).rows


@dataclass(frozen=True, eq=False, kw_only=True)
class TransposedTerm(LossTerm):
    """A view in which each feature's coefficients on some `regressors` are sought, on top of `predictor`.

    Scores as regressors give loadings, and a column of ones gives intercepts. The view is still read by rows.
    """

    #: Rows x unknowns.
    regressors: Array

    @classmethod
    def of(cls, matrix: Matrix, predictor: Predictor, regressors: Array) -> "TransposedTerm":
        """The solver's samples are the matrix's columns. Its rows weigh the same."""
        samples, weights = np.arange(matrix.shape[1]), np.ones(len(regressors))
        return cls(matrix, samples, predictor, weights, regressors=regressors)

    @property
    def design(self) -> Array:
        return self.regressors

    @property
    def sample_sizes(self) -> Array:
        return np.ones(len(self.samples))

    def informative(self) -> LossTerm:
        return self

    def normal_equations(self) -> dict[Any, Array]:
        return self._by_column(_column_normal_equations, np.zeros((len(self.samples), self.design.shape[1])))

    def derivatives(self, scores: Array, nonnegative: bool) -> dict[Any, Array]:
        return self._by_column(_column_derivatives, scores[self.samples])

    def _only(self, kept: Array) -> LossTerm:
        matrix, predictor = self.matrix.select(None, kept), self.predictor.select(None, kept)
        return replace(self, matrix=matrix, predictor=predictor)

    def _by_column(self, kernel: Callable[..., Partial], coefficients: Array) -> dict[Any, Array]:
        known = self.predictor
        scores, loadings = np.hstack([self.design, known.scores]), np.hstack([coefficients, known.loadings])
        fit = replace(known, scores=scores, loadings=loadings)
        return _fold(self.matrix, partial(kernel, self.design.shape[1]), fit).sums


def _fold(
    matrix: Matrix, kernel: Callable[..., Partial], fit: Predictor, keeps_sparse: bool = False
) -> Partial:
    task = partial(_in_tiles, kernel, fit.select(slice(0)), keeps_sparse)
    return Blocks.of(matrix).fold(task, *fit.by_row, label="Solving")


def _in_tiles(
    kernel: Callable[..., Partial], fit: Predictor, keeps_sparse: bool, block: Block, *by_row: Any
) -> Partial:
    fit = fit.with_rows(*by_row)
    if keeps_sparse and sparse.issparse(block):
        return kernel(block, fit)
    return combine(kernel(tile, fit.select(rows)) for rows, tile in dense_tiles(block))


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


def _grams(term: LossTerm, entries: Block, values: Array | float) -> Array:
    """For each row, the outer products of the loadings at its entries, summed with `values` and weights."""
    from factorcheck.linalg.kernels import entry_grams

    return entry_grams(*stored_entries(entries)[1:], values * term.weights[entries.indices], term.design)


def _dense_grams(term: LossTerm, values: Array) -> Array:
    """The same over all entries of a tile: one matrix product, unless its right side would be large."""
    rank = term.design.shape[1]
    if len(term.design) * rank * rank > MOST_PRODUCTS or not np.isfinite(values.sum()):
        entries = _entries(values, _is_positive)
        return _grams(term, entries, entries.data)
    return unpacked(values @ term.outer_products, rank)


def unpacked(triangles: Array, rank: int) -> Array:
    """Symmetric matrices, from sums of `outer_products`."""
    places = np.zeros((rank, rank), int)
    places[np.triu_indices(rank)] = np.arange(triangles.shape[1])
    return np.asarray(triangles[:, np.maximum(places, places.T)])


def _is_positive(values: Array) -> Array:
    return np.asarray(values > 0)


def _zero_filled(values: Array, gaps: Block) -> Array:
    return np.where(np.isnan(values), 0.0, values) if gaps.nnz else values


def _normal_equations(term: LossTerm, tile: Block, offset: Predictor) -> Partial:
    gaps = _entries(tile, np.isnan)
    if sparse.issparse(tile):
        values = _holding(tile, _zero_filled(np.asarray(tile.data, float), gaps))
        rhs = values @ term.weighted + _holding(gaps, offset.eta_at_stored(gaps)) @ term.weighted
        rhs -= offset.eta_times(term.weighted)
    else:
        values, residuals = _zero_filled(tile, gaps), offset.eta()
        rhs = _zero_filled(np.subtract(tile, residuals, out=residuals), gaps) @ term.weighted
    gram = term.gram - _grams(term, gaps, 1.0)
    is_thin = gram.diagonal(axis1=1, axis2=2) < MOSTLY_MISSING * term.gram.diagonal()
    for row in np.flatnonzero(is_thin.any(axis=1)).tolist():
        residual = (dense(slice_rows(tile, row, row + 1)) - offset.eta(slice(row, row + 1)))[0]
        seen = ~np.isnan(residual)
        gram[row], rhs[row] = term.design[seen].T @ term.weighted[seen], residual[seen] @ term.weighted[seen]
    count = tile.shape[1] - np.diff(gaps.indptr)
    return Partial(rows={"count": count, "total": values.sum(axis=1), "gram": gram, "rhs": rhs})


def _kl_derivatives(term: LossTerm, tile: Block, fit: Predictor) -> Partial:
    """Every observed entry is costed as a zero, which is linear in the scores, and the others corrected."""
    entries, gaps = _entries(tile, _is_positive), _entries(tile, np.isnan)
    multipliers = fit.multipliers_at(entries)
    x, eta = entries.data, fit.unscaled().eta_at_stored(entries) * multipliers
    totals = term.weighted.sum(axis=0) if fit.scales is None else (fit.scales @ term.weighted)[fit.groups]
    totals = totals * (1.0 if fit.size_factors is None else fit.size_factors[:, None])
    totals = totals - _holding(gaps, fit.multipliers_at(gaps) * np.ones(gaps.nnz)) @ term.weighted
    with np.errstate(all="ignore"):
        excess = x / eta
        curvature = excess / eta
        if term.thresholds is not None:
            moved = term.family.with_outlier_term(x, eta, term.thresholds[entries.indices])
            excess, curvature = x / moved, np.where(moved == eta, curvature, 0.0)
        costs = x * np.log(excess) - excess * eta
        if fit.has_multipliers:  # Where one is 0, the scores change nothing.
            costs, excess, curvature = (
                np.where(multipliers > 0, own, 0.0)
                for own in (costs, excess * multipliers, curvature * np.square(multipliers))
            )
        cost = _holding(entries, costs) @ term.weights + (totals * fit.scores).sum(axis=1)
        gradient = totals - _holding(entries, excess) @ term.weighted
        return Partial(rows={"cost": cost, "gradient": gradient, "hessian": _grams(term, entries, curvature)})


def _overdispersed_derivatives(term: LossTerm, block: Block, fit: Predictor) -> Partial:
    """Those of KL, plus those of `(x + 1 / a) * log(1 + a * fit) - fit`, where `a` is the dispersion."""
    result, curved = _kl_derivatives(term, block, fit), term.family.curved_at_zero
    if not len(curved):
        return result
    if len(curved) < block.shape[1]:
        block, fit, term = block[:, curved], fit.select(None, curved), term.of_curved
    assert term.family.overdispersion is not None
    dispersion = term.family.overdispersion
    for rows, x in dense_tiles(block):
        own = fit.select(rows)
        means, multipliers = own.unscaled().eta(), own.multipliers()
        if (gaps := np.isnan(x)).any():
            x, multipliers = np.where(gaps, 0.0, x), ~gaps * (1.0 if multipliers is None else multipliers)
        if multipliers is not None:
            means *= multipliers
        sizes, spread = x + 1 / dispersion, means * dispersion
        result.rows["cost"][rows] += (sizes * np.log1p(spread) - means) @ term.weights
        spread += 1
        gain = np.divide(dispersion if multipliers is None else dispersion * multipliers, spread, out=spread)
        sizes *= gain
        result.rows["gradient"][rows] += (
            sizes - (1.0 if multipliers is None else multipliers)
        ) @ term.weighted
        result.rows["hessian"][rows] -= _dense_grams(term, np.multiply(sizes, gain, out=gain))
    return result


def _derivatives(term: LossTerm, tile: Array, fit: Predictor) -> Partial:
    with np.errstate(all="ignore"):
        cost, slope, curvature = _entry_derivatives(fit, tile, term.thresholds)
        hessian = _dense_grams(term, curvature)
        gradient = slope @ term.weighted
        return Partial(rows={"cost": cost @ term.weights, "gradient": gradient, "hessian": hessian})


def _outliers(term: LossTerm, tile: Array, fit: Predictor) -> Partial:
    assert term.thresholds is not None
    eta = fit.eta()
    with np.errstate(all="ignore"):
        outliers = term.family.with_outlier_term(tile, eta, term.thresholds) - eta
    return Partial(rows={"term": sparse.csr_array(outliers)})


def _column_normal_equations(rank: int, tile: Array, fit: Predictor) -> Partial:
    seen, design = ~np.isnan(tile), fit.scores[:, :rank]
    rhs = np.where(seen, tile - fit.eta(), 0.0).T @ design
    total, gram = tile.sum(axis=0, where=seen), _column_grams(seen, design)
    return Partial(sums={"count": seen.sum(axis=0), "total": total, "gram": gram, "rhs": rhs})


def _column_derivatives(rank: int, tile: Array, fit: Predictor) -> Partial:
    design = fit.scores[:, :rank]
    with np.errstate(all="ignore"):
        cost, slope, curvature = _entry_derivatives(fit, tile, None)
        hessian = _column_grams(curvature, design)
        return Partial(sums={"cost": cost.sum(axis=0), "gradient": slope.T @ design, "hessian": hessian})


def _column_grams(weights: Array, design: Array) -> Array:
    return np.tensordot(weights, design[:, :, None] * design[:, None, :], (0, 0))


def _entry_derivatives(fit: Predictor, x: Array, thresholds: Array | None) -> tuple[Array, Array, Array]:
    """Each entry's cost and its two derivatives in `Z W' + C B' + b`, the second never negative.

    All are 0 at a gap, and where a size factor or scale of 0 leaves nothing to change.
    """
    family, link = fit.family, fit.family.link
    eta, multipliers = fit.unscaled().eta(), fit.multipliers()
    is_linked = not link.is_identity
    nudge = NUDGE * (1.0 if is_linked else np.abs(eta) + family.is_quadratic * np.abs(x))
    inner = np.maximum(eta, LOWEST_ETA) if is_linked and eta.min() < LOWEST_ETA else eta

    def scaled_and_slope(own: Array) -> tuple[Array, Array]:
        scaled = own if multipliers is None else link.scaled(own, multipliers)
        gain = 1.0 if multipliers is None else multipliers * link.slope(own) / link.slope(scaled)
        moved = scaled if thresholds is None else family.with_outlier_term(x, scaled, thresholds)
        return moved, -family.descent(x, moved) * gain

    moved, slope = scaled_and_slope(inner)
    cost = family.divergence(x, moved)
    if inner is not eta:
        cost += np.where(inner == eta, 0.0, slope * (eta - inner))
    if thresholds is not None:
        scaled = eta if multipliers is None else link.scaled(eta, multipliers)
        cost += np.where(moved == scaled, 0.0, -family.descent(x, moved) * (scaled - moved))
    # A difference serves every loss, with or without outliers; the Fisher information converges slowly.
    curvature = (scaled_and_slope(inner + nudge)[1] - slope) / nudge
    if (gaps := np.isnan(x) if multipliers is None else np.isnan(x) | (multipliers == 0)).any():
        cost[gaps] = slope[gaps] = curvature[gaps] = 0.0
    if not np.isfinite(slope).all():
        slope = np.nan_to_num(slope, posinf=STEEPEST, neginf=-STEEPEST)
    return cost, slope, np.where(curvature < np.inf, np.maximum(curvature, 0), 0.0)
