"""The beta-divergence of one entry: infinite where the fit rules `x` out, NaN for a negative fit."""

import math

import numpy as np

from factorcheck.core.jit import exact_kernel
from factorcheck.core.types import Array

#: Where `x` is within this fraction of the fit, the closed forms cancel and a series takes over.
NEAR = 1e-3


@exact_kernel
def _series(gap: float, beta: float) -> float:
    tail = 1 + (beta - 3) * gap / 4 * (1 + (beta - 4) * gap / 5)
    return gap * gap / 2 * (1 + (beta - 2) * gap / 3 * tail)


@exact_kernel
def kl_divergence(x: float, mean: float) -> float:
    """Beta = 1."""
    if x == 0 or mean <= 0:
        return math.nan if mean < 0 or math.isnan(x) else mean if x == 0 else math.inf
    if abs(x - mean) < NEAR * mean:
        return mean * _series((x - mean) / mean, 1.0)
    return x * math.log(x / mean) - (x - mean)


@exact_kernel
def beta_divergence(x: float, mean: float, beta: float) -> float:
    """Any beta but 2, which has no bounds."""
    if beta == 1:
        return kl_divergence(x, mean)
    if mean < 0 or math.isnan(x):
        return math.nan
    if x == 0:
        return math.pow(mean, beta) / beta
    if mean == 0:
        return math.inf if beta < 1 else math.pow(x, beta) / (beta * (beta - 1))
    gap = (x - mean) / mean
    if abs(gap) < NEAR:
        return math.pow(mean, beta) * _series(gap, beta)
    if beta == 0:
        return gap - math.log(x / mean)
    return (math.pow(x, beta) - math.pow(mean, beta) * (1 + beta * gap)) / (beta * (beta - 1))


@exact_kernel
def beta_divergences(x: Array, mean: Array, beta: float) -> Array:
    """`beta_divergence` along two flat arrays."""
    values = np.empty(len(x))
    for entry in range(len(x)):
        values[entry] = (
            kl_divergence(x[entry], mean[entry])
            if beta == 1
            else beta_divergence(x[entry], mean[entry], beta)
        )
    return values
