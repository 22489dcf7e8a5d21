"""Per-entry values for chosen rows and columns, and seeded subsamples that bound their size."""

from functools import partial
from typing import Any

import numpy as np

from factorcheck.core.numerics import NO_VARIANCE, ratio
from factorcheck.core.types import Array
from factorcheck.families import Family
from factorcheck.matrix.blocks import Partial
from factorcheck.stats.scan import FitBlock, scan
from factorcheck.stats.tables import FitSums

RESIDUAL_KINDS = ("signed", "absolute", "squared", "relative", "divergence", "pearson", "deviance")
#: A value this far below its feature's root mean square is too near zero to divide by.
NEAR_ZERO = 1e-8
#: The entries that a subsample may have, unless that would leave fewer than `MIN_SUBSAMPLE` rows.
SUBSAMPLE_CELLS = 2**24
MIN_SUBSAMPLE = 100


def entries(
    fit: FitSums,
    kind: str,
    rows: Array | None = None,
    columns: Array | None = None,
    *,
    outliers: str = "before",
    dtype: Any = np.float64,
    unit: Array | None = None,
) -> Array:
    """A dense matrix of one of `RESIDUAL_KINDS`, or of "fitted" values. NaN where missing or undefined.

    Rows and columns may come in any order, and the caller bounds their number. Values are divided by `unit`
    (one number, or one per chosen column) before they are narrowed to `dtype`.
    """
    moments = fit.summary.overall
    floor = (
        NEAR_ZERO * np.sqrt(ratio(moments.raw_ss, moments.count))[slice(None) if columns is None else columns]
    )
    distinct, order = np.unique(np.arange(fit.matrix.shape[0]) if rows is None else rows, return_inverse=True)
    if not len(order) or not len(floor):
        return np.empty((len(order), len(floor)), dtype)
    kernel = partial(_block_entries, kind, outliers == "after", floor, unit, dtype)
    chosen = fit.matrix.select(distinct, columns), fit.predictor.select(distinct, columns)
    values = scan(*chosen, {kind: kernel}, f"Reading {fit.name}")[kind].rows["values"]
    return values if np.array_equal(order, np.arange(len(order))) else values[order]


def _block_entries(
    kind: str, with_outliers: bool, floor: Array, unit: Array | None, dtype: Any, block: FitBlock
) -> Partial:
    values = np.empty(block.x.shape, dtype)
    for rows, x, eta in block.tiles(with_outliers):
        tile = _entry_values(kind, block.family, x, eta, floor)
        with np.errstate(over="ignore"):
            values[rows] = tile if unit is None else tile / unit
    if not block.family.is_quadratic:
        values[np.isinf(values)] = np.nan
    return Partial(rows={"values": values})


def _entry_values(kind: str, loss: Family, x: Array, eta: Array, floor: Array) -> Array:
    fitted = loss.mean(eta)
    if kind == "fitted":
        return np.where(np.isnan(x), np.nan, fitted)
    if kind == "divergence":
        return loss.divergence(x, eta)
    residual: Array = x - fitted
    # Rounding error would otherwise pass for a pattern wherever residuals are rescaled.
    residual[np.abs(residual) <= NO_VARIANCE**0.5 * np.abs(x)] = 0.0
    if kind == "absolute":
        return np.asarray(np.abs(residual))
    if kind == "squared":
        return np.asarray(np.square(residual))
    if kind == "relative":
        return ratio(residual * np.sign(x), np.where(np.abs(x) > floor, np.abs(x), 0.0))
    if kind == "signed" or loss.is_quadratic:
        return residual
    if kind == "pearson":
        return ratio(residual, np.sqrt(loss.variance(fitted)))
    with np.errstate(invalid="ignore"):
        return np.asarray(np.sign(residual) * np.sqrt(2 * loss.divergence(x, eta)))


def subsample(priority: Array, eligible: Array, width: int, cells: int = SUBSAMPLE_CELLS) -> Array:
    """The `eligible` positions, ascending, cut to those of lowest `priority` if they would exceed `cells`."""
    most = max(cells // max(width, 1), MIN_SUBSAMPLE)
    if len(eligible) <= most:
        return eligible
    return np.sort(eligible[np.argpartition(priority[eligible], most)[:most]])


def sample_priority(n_samples: int, seed: int) -> Array:
    """A random rank for each sample of a study, so that the subsamples of its views overlap."""
    return np.random.default_rng(seed).permutation(n_samples)
