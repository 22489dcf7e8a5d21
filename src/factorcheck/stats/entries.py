"""Residuals and fitted values, entry by entry."""

from typing import Any

import numpy as np

from factorcheck.core.numerics import NO_VARIANCE, ratio
from factorcheck.core.types import Array
from factorcheck.families import Family
from factorcheck.matrix.blocks import Partial
from factorcheck.stats.scan import FitBlock

RESIDUAL_KINDS = ("signed", "absolute", "squared", "relative", "divergence", "pearson", "deviance")
#: A value this far below its feature's root mean square is too near zero to divide by.
NEAR_ZERO = 1e-8


def block_entries(
    kind: str, with_outliers: bool, sizes: Array, unit: Array | None, dtype: Any, block: FitBlock
) -> Partial:
    """A kernel for one of `RESIDUAL_KINDS`, or "fitted". `sizes` are the features' root mean squares."""
    values = np.empty(block.x.shape, dtype)
    for rows, x, eta in block.tiles(with_outliers):
        tile = _entry_values(kind, block.family, x, eta, NEAR_ZERO * sizes)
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
