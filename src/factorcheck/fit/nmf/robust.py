"""The thresholds of the outlier term, learned from the residuals, and the term itself."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from factorcheck.core.losses import BetaLoss
from factorcheck.core.types import Array, Block
from factorcheck.fit.nmf.views import ScaledView
from factorcheck.fit.outliers import stabilised, tolerated
from factorcheck.passes.tiles import tile_spans
from factorcheck.storage.blocks import Blocks, Partial, gather
from factorcheck.storage.matrix import dense, slice_rows

#: The entries, and the rows, from which a view's noise is measured.
SAMPLE_ENTRIES, SAMPLE_ROWS = 2**22, 1000
#: The standard deviation of normal noise over its median absolute value.
NORMAL_SPREAD = 1.4826
#: Noise is taken to be at least this much of the typical value, so that exact data have no outliers.
LEAST_NOISE = 1e-3


@dataclass(frozen=True)
class NoiseGauge:
    """Evenly spaced rows of a view. Zeros are set to NaN: in sparse data they would hide the noise."""

    view: ScaledView
    places: Array
    values: Array

    @classmethod
    def of(cls, view: ScaledView, places: Array) -> "NoiseGauge":
        """`places` are the positions of the view's rows among the scores."""
        rows = np.flatnonzero(view.row_means > 0)
        count = max(min(len(rows), SAMPLE_ROWS, SAMPLE_ENTRIES // view.matrix.shape[1]), 1)
        rows = rows[np.arange(count) * len(rows) // count]
        values = gather(view.matrix, rows) / view.scale
        return cls(view, places[rows], np.where(values > 0, values, np.nan))

    def typical_means(self) -> Array:
        """Feature means in which no entry counts for more than a few times the median."""
        caps = 3 * np.nan_to_num(_column_medians(self.values), nan=np.nanmedian(self.values))
        capped = np.nansum(np.minimum(self.values, caps), axis=0) / len(self.values)
        return np.where(capped > 0, capped, np.minimum(self.view.feature_means, caps / len(self.values)))

    def noise(self, scores: Array, loadings: Array) -> Array:
        """Each feature's robust standard deviation of residuals, or the view's if that is larger."""
        beta = self.view.loss.beta
        fit = np.maximum(scores[self.places].astype(float) @ loadings.T, np.finfo(np.float32).tiny)
        sizes = np.abs(stabilised(self.values, beta) - stabilised(fit, beta))
        least = LEAST_NOISE * np.nanmedian(self.values) ** (beta / 2)
        return np.asarray(NORMAL_SPREAD * np.fmax(_column_medians(sizes), max(np.nanmedian(sizes), least)))


def outlier_term(view: ScaledView, scores: Array, loadings: Array, thresholds: Array) -> Block:
    """The term as CSR along the view's rows. All arguments and the result are in the data's units."""
    kernel = partial(_block_term, view.loss, loadings, thresholds)
    return Blocks.of(view.matrix).fold(kernel, scores, label=f"Finding outliers in {view.name}").rows["term"]


def _block_term(loss: BetaLoss, loadings: Array, thresholds: Array, block: Block, scores: Array) -> Partial:
    pieces = []
    for start, stop in tile_spans(block.shape):
        fit = scores[start:stop] @ loadings.T
        pieces.append(
            sparse.csr_array(tolerated(loss, dense(slice_rows(block, start, stop)), fit, thresholds) - fit)
        )
    return Partial(rows={"term": sparse.vstack(pieces, format="csr")})


def _column_medians(values: Array) -> Array:
    """The lower medians without NaN; NaN for a column of nothing else. Quicker than `nanmedian`, and silent."""
    middle = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0) // 2
    return np.asarray(np.sort(values, axis=0)[middle, np.arange(values.shape[1])])
