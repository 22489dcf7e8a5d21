"""The beta-divergence of one entry."""

import math

import numpy as np

from factorcheck.core.jit import exact_kernel
from factorcheck.core.types import Array


@exact_kernel
def beta_divergence(x: float, mean: float, beta: float) -> float:
    """Infinite where the fit rules `x` out, NaN for a negative fit. Not for beta = 2, which has no bounds."""
    if mean < 0 or math.isnan(x):
        return math.nan
    if x == 0:
        return mean if beta == 1 else math.pow(mean, beta) / beta
    if mean == 0:
        return math.inf if beta <= 1 else math.pow(x, beta) / (beta * (beta - 1))
    gap = (x - mean) / mean
    if abs(gap) < 1e-3:  # The closed forms cancel here; the series does not.
        tail = 1 + (beta - 3) * gap / 4 * (1 + (beta - 4) * gap / 5)
        scaled = gap * gap / 2 * (1 + (beta - 2) * gap / 3 * tail)
        return scaled * math.pow(mean, beta)
    if beta == 1:
        return x * math.log(x / mean) - (x - mean)
    if beta == 0:
        return gap - math.log(x / mean)
    return (math.pow(x, beta) - math.pow(mean, beta) * (1 + beta * gap)) / (beta * (beta - 1))


@exact_kernel
def beta_divergences(x: Array, mean: Array, beta: float) -> Array:
    """`beta_divergence` along two flat arrays."""
    values = np.empty(len(x))
    for entry in range(len(x)):
        values[entry] = beta_divergence(x[entry], mean[entry], beta)
    return values
