"""Thresholds and scores that a few faulty values do not move."""

import numpy as np
from scipy.special import ndtri

from factorcheck.core.numerics import SD_PER_MAD
from factorcheck.core.types import Array

#: The upper side is read where this many values lie beyond, and no lower than this quantile.
TAIL_VALUES, LOWEST_TAIL = 15, 0.75
LONGEST_TAIL = 1.4  # Times the bulk's SD.
SAME_SIZE = 1e-6  # Log sizes this close differ by rounding.
PER_BIN, MOST_BINS = 12, 24  # Enough values for a steady median, and bins for a smooth trend.
NOISE_SLOPES = -0.5, 1.0  # Log noise on log size: from logs of counts to a constant ratio.


def spread_of(deviations: Array) -> float:
    """The SD of values about a median of 0, from their bulk; from the upper side if that is wider."""
    bulk = np.median(np.abs(deviations)) * SD_PER_MAD
    level = max(1 - TAIL_VALUES / len(deviations), LOWEST_TAIL)
    # The cap keeps a large set of faulty values from passing for a long tail.
    return float(np.clip(np.quantile(deviations, level) / ndtri(level), bulk, LONGEST_TAIL * bulk))


def above_trend(values: Array, size: Array | None = None) -> Array:
    """Log `values` less the median of those of like log `size`."""
    bins = 0 if size is None else min(len(values) // PER_BIN, MOST_BINS)
    if size is None or bins < 2 or np.ptp(size) < SAME_SIZE:
        return np.asarray(values - np.median(values))
    members = np.array_split(np.argsort(size, kind="stable"), bins)
    across, up = (np.array([np.median(own[member]) for member in members]) for own in (size, values))
    # Past the outer bins the trend goes on, no more steeply than noise can grow with size.
    inner = max(bins // 4, 1)
    outer, within = [0, -1], [inner, -1 - inner]
    run = np.maximum(np.abs(across[outer] - across[within]), SAME_SIZE)
    slopes = (up[outer] - up[within]) * [-1, 1] / run
    beyond = size - np.clip(size, across[0], across[-1])
    slope = np.where(beyond < 0, *np.clip(slopes, *NOISE_SLOPES))
    rest = values - np.interp(size, across, up) - slope * beyond
    return np.asarray(rest - np.median(rest))


def worst_first(badness: Array, chosen: Array) -> Array:
    """The positions where `chosen` is true, by falling `badness`."""
    places = np.flatnonzero(chosen)
    return places[np.argsort(-badness[places], kind="stable")]
