"""Arithmetic in which an undefined value is NaN and 'zero' is a relative test."""

import numpy as np
from numpy.typing import ArrayLike

from factorcheck.core.types import Array

#: A sum of squares this far below its uncentred value is rounding error (about 45 ulp in the values).
NO_VARIANCE = 1e-28
#: A difference this far below its terms has lost too many digits, and is recomputed directly.
CANCELLATION = 1e-5
#: The standard deviation of a normal distribution over its median absolute deviation.
SD_PER_MAD = 1.4826


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Array:
    """The quotient where the denominator is positive, NaN elsewhere."""
    top, bottom = np.broadcast_arrays(np.asarray(numerator, float), np.asarray(denominator, float))
    quotient: Array = np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)
    return quotient


def variation(centred_ss: ArrayLike, raw_ss: ArrayLike) -> Array:
    """The centred sum of squares, or 0 where it is only rounding error."""
    return np.where(np.asarray(centred_ss) > NO_VARIANCE * np.asarray(raw_ss), centred_ss, 0.0)


def centre_within(values: Array, groups: Array) -> Array:
    """Columns centred within each group of rows. A column that is constant in a group becomes exactly 0."""
    present = np.unique(groups)
    if len(present) == 1:
        centred: Array = np.subtract(values, values[0], dtype=float)
        centred -= centred.mean(axis=0)
        return centred
    centred = np.empty(np.shape(values))
    for group in present:
        centred[groups == group] = centre_within(values[groups == group], present[:1])
    return centred


def unit_columns(values: Array, groups: Array) -> Array:
    """Centred columns of length 1, whose inner products are correlations. NaN for a constant column."""
    centred = centre_within(values, groups)
    spread = variation(*(np.einsum("i...,i...->...", own, own, dtype=float) for own in (centred, values)))
    centred *= ratio(1.0, np.sqrt(spread))
    return centred


def evenly_spaced(count: int, most: int) -> Array:
    """Up to `most` of `count` positions, from the first to the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))
