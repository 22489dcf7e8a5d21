"""Looks up the expected loss of counts in the table of `families.counts`."""

import math

import numpy as np

from factorcheck.core.jit import exact_kernel, inlined
from factorcheck.core.types import Array
from factorcheck.families.counts import LOG_MEANS, STEP

_LOWEST = LOG_MEANS[0]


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
