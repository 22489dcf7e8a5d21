"""Residuals in bins of the fitted value."""

from functools import partial

import numpy as np
import pandas as pd

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.matrix.blocks import Partial
from factorcheck.results.residuals.panel import ResidualSource
from factorcheck.stats.scan import FitBlock
from factorcheck.study.aligned import AlignedView

#: Every entry is binned up to this many; and the edges are quantiles of about this many.
BINNED_CELLS, EDGE_CELLS = 2**25, 2**18


def by_fitted(source: ResidualSource, view: AlignedView, bins: int) -> pd.DataFrame:
    """One row for each bin that holds entries. The bins hold about equal numbers."""
    sample = source.within(view, EDGE_CELLS).entries("fitted")
    sample = sample[~np.isnan(sample)]
    sample = sample[:: max(len(sample) // EDGE_CELLS, 1) | 1] if len(sample) else np.zeros(1)
    edges = np.unique(np.quantile(sample, np.linspace(0, 1, bins + 1)[1:-1]))
    binned = source.within(view, BINNED_CELLS)
    # A view without observations has no rows to scan, and gives empty bins.
    scanned = (binned if len(binned.rows) else view.sums).scan(partial(_bin, edges, binned.with_outliers))
    count, fitted, residual, squared = scanned.total("bins")
    mean = ratio(residual, count)
    columns = {
        "lower": np.append(np.nanmin(scanned.rows["range"], initial=sample.min()), edges),
        "upper": np.append(edges, np.nanmax(scanned.rows["range"], initial=sample.max())),
        "fitted": ratio(fitted, count),
        "count": count.astype(np.int64),
        "mean": mean,
        "sd": np.sqrt(np.maximum(ratio(squared, count) - np.square(mean), 0.0)),
    }
    table = pd.DataFrame(columns)[count > 0].reset_index(drop=True).rename_axis("bin")
    return source.tag(table, n_samples=len(binned.rows), is_subsample=binned.omits_rows)


def _bin(edges: Array, with_outliers: bool, block: FitBlock) -> Partial:
    from factorcheck.stats.table_kernels import add_to_bins

    sums, extremes = np.zeros((len(edges) + 1, 4)), np.empty((block.x.shape[0], 2))
    for rows, x, eta in block.tiles(with_outliers):
        add_to_bins(x, block.family.mean(eta), edges, sums, extremes[rows])
    return Partial({"bins": sums.T}, {"range": extremes})
