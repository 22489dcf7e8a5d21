"""Sums of the residuals by feature and by sample."""

from dataclasses import replace

import numpy as np

from factorcheck.core.numerics import CANCELLATION
from factorcheck.core.types import Array
from factorcheck.matrix.blocks import Partial
from factorcheck.stats.scan import FitBlock

#: The columns of the sums.
SQUARED, ABSOLUTE, SIGNED, POSITIVE, DIVERGENCE = range(5)
_FIT, _FIT_SQUARED, _STORED = range(5, 8)


def sum_residuals(with_outliers: bool, block: FitBlock) -> Partial:
    """Features x sums, rows x sums, and the number of entries whose loss is not finite."""
    skips_zeros = block.zeros_are_summable and not with_outliers
    by_feature, by_row, undefined = _from_stored(block) if skips_zeros else _from_tiles(block, with_outliers)
    return Partial({"features": by_feature, "undefined": undefined}, {"samples": by_row})


def _from_tiles(block: FitBlock, with_outliers: bool = False) -> tuple[Array, Array, int]:
    from factorcheck.stats.table_kernels import add_residuals

    by_feature, by_row = np.zeros((5, block.x.shape[1])), np.zeros((block.x.shape[0], 5))
    undefined = 0
    for rows, tile in block.shared_tiles(with_outliers):
        if not block.family.is_quadratic:
            by_feature[DIVERGENCE] += tile.loss.sum(axis=0)
            by_row[rows, DIVERGENCE] = tile.loss.sum(axis=1)
            if not np.isfinite(by_row[rows, DIVERGENCE]).all():
                undefined += int(np.count_nonzero(~np.isfinite(tile.loss)))
        add_residuals(tile.x, tile.mean, by_feature, by_row[rows])
    if block.family.is_quadratic:
        by_feature[DIVERGENCE], by_row[:, DIVERGENCE] = by_feature[SQUARED] / 2, by_row[:, SQUARED] / 2
    return by_feature.T, by_row, undefined


def _from_stored(block: FitBlock) -> tuple[Array, Array, int]:
    """At a zero the residual is minus the fit, so the zeros hold the whole fit less its stored part."""
    from factorcheck.stats.table_kernels import add_stored_residuals

    n_rows, n_features = block.x.shape
    by_feature, by_row = np.zeros((n_features, 8)), np.zeros((n_rows, 8))
    add_stored_residuals(*block.stored, block.stored_fit, block.stored_divergence, by_feature, by_row)
    scores = np.column_stack([block.flat.scores, np.ones(n_rows)])
    loadings = np.column_stack([block.flat.loadings, block.intercepts])

    shaky = _add_zeros(by_row, scores, loadings, block.family.is_quadratic)
    if len(shaky):
        by_row[shaky, :5] = _from_tiles(block.take_rows(shaky))[1]
    shaky = _add_zeros(by_feature, loadings, scores, block.family.is_quadratic)
    if len(shaky):
        narrow = replace(
            block, x=block.x[:, shaky], predictor=block.predictor.select(None, shaky), common_loadings=None
        )
        by_feature[shaky, :5] = _from_tiles(narrow)[0]
    return by_feature[:, :5], by_row[:, :5], int(np.count_nonzero(~np.isfinite(block.stored_divergence)))


def _add_zeros(sums: Array, own: Array, across: Array, is_squared: bool) -> Array:
    """Add the unstored zeros to the sums of one axis. Returns where that lost too many digits."""
    has_zeros = sums[:, _STORED] < len(across)
    whole_squared = np.einsum("ik,ik->i", own @ (across.T @ across), own)
    fit = np.maximum(own @ across.sum(axis=0) - sums[:, _FIT], 0.0) * has_zeros
    fit_squared = np.maximum(whole_squared - sums[:, _FIT_SQUARED], 0.0) * has_zeros
    sums[:, SQUARED] += fit_squared
    sums[:, ABSOLUTE] += fit
    sums[:, SIGNED] -= fit
    sums[:, DIVERGENCE] += fit_squared / 2 if is_squared else fit
    return np.flatnonzero(has_zeros & (sums[:, SQUARED] < CANCELLATION * whole_squared))
