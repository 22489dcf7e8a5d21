"""A view in the units of the solver, where its root mean square is 1 if its loss allows."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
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

#: Under squared error, a dense block with fewer non-zero entries than this is quicker as a sparse one.
SPARSE_BELOW = 0.2
#: The powers of ten that the loss of a view may reach in float64.
_LARGEST_EXPONENT = 290


@dataclass(frozen=True, eq=False)
class NmfView:
    """The rows of a view that have any observation. All but `matrix` is in units of `scale`."""

    name: str
    family: Family
    matrix: Matrix
    #: For each row, its position among the samples of the data.
    samples: Array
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
    #: For a view with an outlier term, the same view with its extreme values capped.
    capped: "NmfView | None" = None
    _converted: dict[Any, StandardisedView] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, view: FitView, loss: Family, scale: float | None = None) -> "NmfView":
        """Measure a view. Any loss but squared error takes one pass."""
        moments, summary = view.summary.overall, view.summary
        if scale is None:
            root_mean_square = float(np.sqrt(np.sum(moments.raw_ss / moments.count.sum())))
            scale = 1.0 if loss.degree is None else root_mean_square
        if loss.degree and abs(loss.degree * np.log10(scale)) > _LARGEST_EXPONENT:
            raise InputError(
                f"View {view.name!r}: the {loss.description} loss of values near {scale:g} is out of range. "
                "Rescale the view, or use a beta nearer to 1."
            )
        kept = np.flatnonzero(summary.row_count)
        matrix, means = view.matrix.select(kept), moments.mean / scale
        null_loss = moments.total_ss.sum() / scale**2 / 2
        if null_loss and not loss.is_quadratic:
            kernel = partial(_null_loss, loss, scale, means)
            null_loss = Blocks.of(matrix).fold(kernel, label=f"Measuring {view.name}").sums["loss"]
        counts, levels = np.where(means > 0, moments.count, 0), np.where(means > 0, means, 1.0)
        constant = null_loss - counts @ loss.fit_dependent_loss(levels, levels)
        magnitude = max(abs(constant), counts @ (levels * loss.rising_gradient(levels)) / 2)
        row_means = summary.row_total[kept] / summary.row_count[kept] / scale
        typical = np.nan_to_num(ratio(moments.raw_ss, moments.count * moments.mean) / scale, nan=1.0)
        sizes = float(null_loss or magnitude), float(constant), float(magnitude)
        return cls(view.name, loss, matrix, view.rows[kept], scale, means, row_means, typical, *sizes)

    @property
    def loss_unit(self) -> float:
        """What turns a loss into the data's units. Its root does so for outlier thresholds."""
        return float(self.scale ** (self.family.degree or 0))

    @cached_property
    def precision(self) -> Array:
        """For each feature, one over the variance that the loss expects at its mean."""
        return 1 / self.family.variance(np.where(self.feature_means > 0, self.feature_means, 1.0))

    def loss_term(self, samples: Array, loadings: Array, weight: float, thresholds: Array | None) -> LossTerm:
        """The view as the shared solver takes it. The arguments are in units of `scale`."""
        fit = Predictor.of(self.family, np.empty((len(samples), 0)), loadings.astype(float) * self.scale)
        thresholds = None if thresholds is None else thresholds * self.loss_unit**0.5
        weights = np.full(len(loadings), weight / self.loss_unit)
        return LossTerm(self.matrix, samples, fit, weights, thresholds)

    def standardised(self, dtype: Any) -> StandardisedView:
        """The values in units of `scale`."""
        if dtype not in self._converted:
            # KL needs the fit at non-zero entries alone; other losses need it everywhere.
            below = SPARSE_BELOW if self.family.is_quadratic else float(self.family.is_linear_at_zero)
            self._converted[dtype] = StandardisedView.of(self.matrix, dtype, self.scale, sparse_below=below)
        return self._converted[dtype]


def _null_loss(loss: Family, scale: float, means: Array, block: Block) -> Partial:
    if not sparse.issparse(block):
        tiles = (dense(block[start:stop]) / scale for start, stop in tile_spans(block.shape))
        return Partial({"loss": sum(np.nansum(loss.divergence(x, means)) for x in tiles)})
    zeros = block.shape[0] - np.bincount(block.indices, minlength=len(means))
    at_zeros = zeros[zeros > 0] @ loss.divergence(np.zeros(1), means[zeros > 0])
    stored = loss.divergence(np.divide(block.data, scale, dtype=float), means[block.indices])
    return Partial({"loss": at_zeros + np.nansum(stored)})
