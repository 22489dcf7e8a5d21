"""The loss of negative binomial counts, and its expectation from the table of `families.counts`."""

import math

import numpy as np

from factorcheck.core.jit import exact_kernel, inlined, kernel
from factorcheck.core.types import Array
from factorcheck.families.counts import LOG_MEANS, POISSON_BITS, POISSON_OCTAVES, STEP
from factorcheck.families.kernels import kl_divergence, log64

_LOWEST = LOG_MEANS[0]
_LEAST_MEAN, _GREATEST_MEAN = (2.0**power for power in POISSON_OCTAVES)
_LEAST_BITS, _SPARE_BITS = int(np.float64(_LEAST_MEAN).view(np.int64)), 52 - POISSON_BITS
_SPARE_MASK, _SPARE_UNIT = 2**_SPARE_BITS - 1, 0.5**_SPARE_BITS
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


@kernel
def expected_losses(mean: Array, table: Array, places: Array) -> Array:
    """For rows x features of means, and each feature's place among the table's rows."""
    values, width, knots = np.empty(mean.shape), np.uint64(table.shape[1]), table.ravel()
    starts, weights = np.empty(len(places), np.uint64), np.empty((len(places), 4))
    for j in range(len(places)):
        starts[j], weights[j] = (int(places[j]) - 1) * table.shape[1], _cubic_weights(places[j] % 1)
    first, across = np.empty(len(places), np.uint64), np.empty((4, len(places)))
    for row in range(len(mean)):
        means, own = mean[row], values[row]
        for j in range(len(own)):  # The look-up has a loop of its own, so that the others vectorise.
            along = (log64(means[j]) - _LOWEST) / STEP
            inside = min(along if along > 1 else 1.0, table.shape[1] - 3.0)
            first[j] = starts[j] + np.uint64(np.int32(inside) - 1)
            across[0, j], across[1, j], across[2, j], across[3, j] = _cubic_weights(inside - np.int32(inside))
            own[j] = (
                max(inside - along, 0.0) * STEP
            )  # A small mean's loss is `mean * (constant - log(mean))`.
        for j in range(len(own)):
            a = b = c = d = 0.0
            for line in range(4):
                at, weight = first[j] + np.uint64(line) * width, weights[j, line]
                a += weight * knots[at]
                b += weight * knots[at + np.uint64(1)]
                c += weight * knots[at + np.uint64(2)]
                d += weight * knots[at + np.uint64(3)]
            own[j] += a * across[0, j] + b * across[1, j] + c * across[2, j] + d * across[3, j]
        for j in range(len(own)):
            own[j] = own[j] * means[j] / (1 + means[j]) if means[j] >= 0 else math.nan
    return values


@kernel
def expected_poisson_losses(mean: Array, table: Array) -> Array:
    """For a flat array. A float's leading bits rise with its logarithm, which spares taking it."""
    values = np.empty(len(mean))
    for j in range(len(mean)):
        inside = min(mean[j] if mean[j] > _LEAST_MEAN else _LEAST_MEAN, _GREATEST_MEAN)
        bits = np.float64(inside).view(np.int64) - _LEAST_BITS
        knot, part = np.uint64(bits >> _SPARE_BITS), (bits & _SPARE_MASK) * _SPARE_UNIT
        value = table[knot] + part * (table[knot + np.uint64(1)] - table[knot])
        value = value if mean[j] > _LEAST_MEAN else value * (mean[j] * (1 / _LEAST_MEAN))
        values[j] = value if mean[j] >= 0 else math.nan
    return values
