"""The thresholds of the outlier term, learned from the residuals."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from factorcheck.core.numerics import SD_PER_MAD
from factorcheck.core.types import Array, Block
from factorcheck.families import Family
from factorcheck.fit.inputs import FitView
from factorcheck.fit.nmf.views import NmfView, ViewFit
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.transformed import Transformed
from factorcheck.stats.moments import summarise
from factorcheck.study.subsample import evenly_spaced

#: The entries, and the rows, from which a view's noise is measured.
SAMPLE_ENTRIES, SAMPLE_ROWS = 2**22, 1000
#: Noise is taken to be at least this much of the typical value, so that exact data have no outliers.
LEAST_NOISE = 1e-3
#: A value this many interquartile ranges above its feature's upper quartile is capped at that quartile.
FENCE = 3


def robust_view(view: FitView, loss: Family, codes: Array) -> NmfView:
    """A view whose scale, weight and means come from capped values, so that outliers cannot sway them."""
    values = _sample(view.matrix, view.summary.row_total)[1]
    median = np.nanmedian(values)
    lower, upper = (np.nan_to_num(_quantiles(values, part), nan=median) for part in (0.25, 0.75))
    fences = upper + FENCE * np.where(upper > lower, upper - lower, upper)
    matrix = Transformed(view.matrix, partial(_cap, fences, upper))
    summary = summarise(matrix, view.name, view.features, codes[view.rows], len(view.summary.groups))
    capped = NmfView.of(replace(view, matrix=matrix, summary=summary), loss, codes)
    whole = NmfView.of(view, loss, codes, capped.scale)
    return replace(
        whole,
        feature_means=capped.feature_means,
        row_means=capped.row_means,
        feature_levels=capped.feature_levels,
        first_scales=capped.first_scales,
        capped=capped,
    )


@dataclass(frozen=True)
class NoiseGauge:
    """Measures a view's noise on some of its rows."""

    view: NmfView
    places: Array
    groups: Array
    values: Array

    @classmethod
    def of(cls, view: NmfView, places: Array) -> "NoiseGauge":
        """`places` are the positions of the view's rows among the scores."""
        rows, values = _sample(view.matrix, view.row_means)
        return cls(view, places[rows], view.groups[rows], values / view.scale)

    def noise(self, family: Family, scores: Array, fit: ViewFit) -> Array:
        """Each feature's robust standard deviation of residuals, or the view's if that is larger."""
        typical, means = (
            np.nanmedian(self.values),
            self.view.predictor(scores[self.places], fit, self.groups).eta(),
        )
        means = np.maximum(means, np.finfo(np.float32).tiny)
        sizes = np.abs(family.stabilised(self.values) - family.stabilised(means))
        least = LEAST_NOISE * typical / np.sqrt(family.variance(typical))
        overall = np.fmax(np.nanmedian(sizes), least)
        return np.asarray(SD_PER_MAD * np.fmax(_quantiles(sizes, 0.5), overall))


def _sample(matrix: Matrix, row_sizes: Array) -> tuple[Array, Array]:
    """Evenly spaced non-empty rows, and their values. Zeros become NaN: they would hide the noise."""
    rows, values = evenly_spaced(matrix, np.flatnonzero(row_sizes > 0), SAMPLE_ROWS, SAMPLE_ENTRIES)
    return rows, np.where(values > 0, values, np.nan)


def _cap(fences: Array, caps: Array, block: Block) -> Block:
    if not sparse.issparse(block):
        return np.where(block > fences, caps, block)
    values = np.where(block.data > fences[block.indices], caps[block.indices], block.data)
    return sparse.csr_array((values, block.indices, block.indptr), block.shape)


def _quantiles(values: Array, part: float) -> Array:
    """Of each column without its NaN; NaN if it has nothing else. Quicker than `nanquantile`, and silent."""
    places = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0) * part
    return np.asarray(np.sort(values, axis=0)[places.astype(int), np.arange(values.shape[1])])
