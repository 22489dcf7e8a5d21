"""The loss of negative binomial counts, and its expectation from the table of `families.counts`."""

import math

import numpy as np

from factorcheck.core.jit import exact_kernel, inlined
from factorcheck.core.types import Array
from factorcheck.families.counts import LOG_MEANS, STEP
from factorcheck.families.kernels import kl_divergence, log64

_LOWEST = LOG_MEANS[0]
#: With fewer counts than this above 0, it pays to treat a row as zeros and mend the rest one by one.
FEW_COUNTS = 0.12


@inlined
def _divergence(x: float, mean: float, dispersion: float, size: float) -> float:
    # Both divergences keep their digits where `x` is near the mean.
    value = kl_divergence(x, mean) - kl_divergence(1 + dispersion * x, 1 + dispersion * mean) * size
    return 0.0 if value < 0 else value


@inlined
def _divergence_of_zero(mean: float, dispersion: float, size: float) -> float:
    spread = dispersion * mean
    # The second term makes `log1p` of the logarithm, to well within the rounding of the first.
    value = (log64(1 + spread) + (spread - ((1 + spread) - 1) if spread < 1e-2 else 0.0)) * size
    value = value if (dispersion > 0) & (mean < math.inf) else mean
    return value if mean >= 0 else math.nan


@exact_kernel
def divergences(x: Array, mean: Array, dispersion: Array) -> Array:
    """For rows x features. The loops are branch-free, to vectorise."""
    values, sizes = np.empty(x.shape), 1 / np.where(dispersion > 0, dispersion, 1.0)
    for row in range(len(x)):
        counts, means, own = x[row], mean[row], values[row]
        filled = 0
        for j in range(len(own)):
            filled += counts[j] != 0
        if filled > FEW_COUNTS * len(own):
            for j in range(len(own)):
                own[j] = _divergence(counts[j], means[j], dispersion[j], sizes[j])
            continue
        for j in range(len(own)):
            own[j] = _divergence_of_zero(means[j], dispersion[j], sizes[j])
        for j in range(len(own)):
            if counts[j] != 0:
                own[j] = _divergence(counts[j], means[j], dispersion[j], sizes[j])
    return values


@inlined
def _cubic_weights(at: float) -> tuple[float, float, float, float]:
    """Lagrange's, for knots at -1, 0, 1 and 2."""
    outer, inner = at * (at - 1) * (1 / 6), (at + 1) * (at - 2) * 0.5
    return -outer * (at - 2), inner * (at - 1), -inner * at, outer * (at + 1)


@exact_kernel
def expected_losses(mean: Array, table: Array, places: Array) -> Array:
    """For rows x features of means, and each feature's place among the table's rows."""
    values = np.empty(mean.shape)
    for row in range(len(mean)):
        for column in range(len(places)):
            own = mean[row, column]
            if not 0 < own < math.inf:
                values[row, column] = 0.0 if own == 0 else math.nan
                continue
            first, along = int(places[column]), (math.log(own) - _LOWEST) / STEP
            inside = min(max(along, 1.0), table.shape[1] - 3.0)
            knot = int(inside)
            a, b, c, d = _cubic_weights(inside - knot)
            total = max(inside - along, 0.0) * STEP  # A small mean's loss is `mean * (constant - log(mean))`.
            for offset, weight in enumerate(_cubic_weights(places[column] - first)):
                line = table[first - 1 + offset]
                total += weight * (
                    a * line[knot - 1] + b * line[knot] + c * line[knot + 1] + d * line[knot + 2]
                )
            values[row, column] = total * own / (1 + own)
    return values
