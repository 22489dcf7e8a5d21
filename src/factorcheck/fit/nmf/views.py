"""A view in the units of the solver, where its root mean square is 1 if its loss allows."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array, Block
from factorcheck.families import Family
from factorcheck.fit.inputs import FitView
from factorcheck.linalg.terms import LossTerm
from factorcheck.matrix.base import Matrix, dense
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.matrix.standardised import StandardisedView
from factorcheck.matrix.tiles import tile_spans
from factorcheck.model.predictor import Predictor
from factorcheck.stats.moments import Moments, Summary, summarise
from factorcheck.study.subsample import in_memory

#: Under squared error, a dense block with fewer non-zero entries than this is quicker as a sparse one.
SPARSE_BELOW = 0.2
#: A fit with nearly as many numbers as the data leaves too little noise to measure.
MOST_LEVERAGE = 0.5
#: The powers of ten that the loss of a view may reach in float64.
_LARGEST_EXPONENT = 290


class ViewFit(NamedTuple):
    """A view's loadings and, if there are groups, their scales: groups x features."""

    loadings: Array
    scales: Array | None


@dataclass(frozen=True, eq=False)
class NmfView:
    """The rows of a view that have any observation. All but `matrix` is in units of `scale`."""

    name: str
    family: Family
    matrix: Matrix
    #: For each row, its position among the samples of the data.
    samples: Array
    #: For each row, the number of its group.
    groups: Array
    #: Of the features, in the data's units.
    moments: Moments
    scale: float
    feature_means: Array
    row_means: Array
    #: Each feature's mean with every value weighted by itself: the level at which most of its total lies.
    feature_levels: Array
    #: The loss of the feature means or, where that is 0 since nothing varies, `magnitude`.
    null_loss: float
    #: The part of the loss that does not depend on the fit; see `Family.fit_dependent_loss`.
    constant: float
    #: The size of the terms that cancel in the loss, which sets its rounding error.
    magnitude: float
    #: Groups x features: each group's profile over that of all, if there are several.
    first_scales: Array | None
    #: For a view with an outlier term, the same view with its extreme values capped.
    capped: "NmfView | None" = None
    _converted: dict[Any, StandardisedView] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, view: FitView, loss: Family, codes: Array, scale: float | None = None) -> "NmfView":
        """A view that is still to be `measured`. `codes` are the group numbers of all samples."""
        moments, summary = view.summary.overall, view.summary
        if scale is None:
            scale = 1.0 if loss.degree is None else _root_mean_square(moments)
        if loss.degree and abs(loss.degree * np.log10(scale)) > _LARGEST_EXPONENT:
            raise InputError(
                f"View {view.name!r}: the {loss.description} loss of values near {scale:g} is out of range. "
                "Rescale the view, or use a beta nearer to 1."
            )
        kept = np.flatnonzero(summary.row_count)
        matrix, means = view.matrix.select(kept), moments.mean / scale
        row_means = summary.row_total[kept] / summary.row_count[kept] / scale
        typical = np.nan_to_num(ratio(moments.raw_ss, moments.count * moments.mean), nan=scale)
        scales = _first_scales(summary, typical) if len(summary.groups) > 1 else None
        rows, levels = view.rows[kept], (means, row_means, typical / scale)
        return cls(view.name, loss, matrix, rows, codes[rows], moments, scale, *levels, 0.0, 0.0, 0.0, scales)

    def measured(self, loss: Family) -> "NmfView":
        """Under a loss, with the sizes that follow from it. Any loss but squared error takes one pass."""
        moments, means = self.moments, self.moments.mean / self.scale
        null_loss = moments.total_ss.sum() / self.scale**2 / 2
        if null_loss and not loss.is_quadratic:
            kernel = partial(_null_loss, loss, self.scale, means)
            null_loss = Blocks.of(self.matrix).fold(kernel, label=f"Measuring {self.name}").sums["loss"]
        counts, levels = np.where(means > 0, moments.count, 0), np.where(means > 0, means, 1.0)
        constant = float(null_loss - counts @ loss.fit_dependent_loss(levels, levels))
        magnitude = max(abs(constant), float(counts @ (levels * loss.rising_gradient(levels))) / 2)
        null_loss, capped = float(null_loss or magnitude), self.capped and self.capped.measured(loss)
        if capped:  # Under squared error, the loss is summed over the data less their outliers.
            null_loss, magnitude = capped.null_loss, capped.magnitude if loss.is_quadratic else magnitude
        return replace(
            self, family=loss, null_loss=null_loss, constant=constant, magnitude=magnitude, capped=capped
        )

    def of_rows(self, rows: Array) -> "NmfView":
        """Some rows, in memory and still to be `measured`. Units and the features' levels stay."""
        return replace(
            self.over(in_memory(self.matrix.select(rows))),
            samples=self.samples[rows],
            groups=self.groups[rows],
            row_means=self.row_means[rows],
            capped=self.capped and self.capped.of_rows(rows),
        )

    def over(self, matrix: Matrix) -> "NmfView":
        """With other values, and still to be `measured`."""
        moments = summarise(matrix, self.name, pd.RangeIndex(matrix.shape[1])).overall
        return replace(self, matrix=matrix, moments=moments, _converted={})

    @property
    def has_gaps(self) -> bool:
        """Whether any entry is missing, apart from whole rows and features."""
        counts = self.moments.count
        return bool(counts[counts > 0].min() < self.matrix.shape[0])

    @property
    def spreads(self) -> Array:
        """Each feature's standard deviation."""
        return np.asarray(np.sqrt(self.moments.total_ss / np.maximum(self.moments.count, 1)) / self.scale)

    def leverage(self, rank: int) -> float:
        """About the part of the noise that a fit takes up: its numbers over the observed entries."""
        return float(min(rank * sum(self.matrix.shape) / self.moments.count.sum(), MOST_LEVERAGE))

    @property
    def root_mean_square(self) -> float:
        """1, unless the loss keeps the data's units."""
        return _root_mean_square((self.capped or self).moments) / self.scale

    @property
    def loss_unit(self) -> float:
        """What turns a loss into the data's units. Its root does so for outlier thresholds."""
        return float(self.scale ** (self.family.degree or 0))

    @cached_property
    def precision(self) -> Array:
        """For each feature, one over the variance that the loss expects at its mean."""
        return 1 / self.family.variance(np.where(self.feature_means > 0, self.feature_means, 1.0))

    def loss_term(self, samples: Array, fit: ViewFit, weight: float, thresholds: Array | None) -> LossTerm:
        """The view as the shared solver takes it. The arguments are in units of `scale`."""
        loadings, no_scores = fit.loadings.astype(float) * self.scale, np.empty((len(samples), 0))
        predictor = self.predictor(no_scores, ViewFit(loadings, fit.scales), self.groups)
        thresholds = None if thresholds is None else thresholds * self.loss_unit**0.5
        weights = np.full(len(loadings), weight / self.loss_unit)
        return LossTerm(self.matrix, samples, predictor, weights, thresholds)

    def predictor(self, scores: Array, fit: ViewFit, groups: Array) -> Predictor:
        """The fit of samples in these groups."""
        if fit.scales is None:
            return Predictor.of(self.family, scores, fit.loadings)
        scales = fit.scales.astype(float)
        return Predictor.of(self.family, scores, fit.loadings, np.zeros_like(scales), groups, scales=scales)

    def standardised(self, dtype: Any) -> StandardisedView:
        """The values in units of `scale`."""
        if dtype not in self._converted:
            # Counts need the fit at few of their zeros; other losses need it everywhere.
            below = SPARSE_BELOW if self.family.is_quadratic else float(self.family.describes_counts)
            self._converted[dtype] = StandardisedView.of(self.matrix, dtype, self.scale, sparse_below=below)
        return self._converted[dtype]


def _root_mean_square(moments: Moments) -> float:
    return float(np.sqrt(np.sum(moments.raw_ss / moments.count.sum())))


def _first_scales(summary: Summary, typical: Array) -> Array:
    """Each group's totals over those that its depth would give, with one typical value added to both."""
    counts = np.array([group.count for group in summary.groups])
    totals, expected = counts * [group.mean for group in summary.groups], counts * summary.overall.mean
    expected *= np.nan_to_num(ratio(totals.sum(axis=1), expected.sum(axis=1)))[:, None]
    scales = (totals + typical) / (expected + typical)
    return np.asarray(scales / scales.mean(axis=0))


def _null_loss(loss: Family, scale: float, means: Array, block: Block) -> Partial:
    if not sparse.issparse(block):
        tiles = (dense(block[start:stop]) / scale for start, stop in tile_spans(block.shape))
        return Partial({"loss": sum(np.nansum(loss.divergence(x, means)) for x in tiles)})
    zeros = block.shape[0] - np.bincount(block.indices, minlength=len(means))
    at_zeros = zeros[zeros > 0] @ loss.select(zeros > 0).divergence(np.zeros(1), means[zeros > 0])
    values = np.divide(block.data, scale, dtype=float)
    stored = loss.select(block.indices).divergence(values, means[block.indices])
    return Partial({"loss": at_zeros + np.nansum(stored)})
