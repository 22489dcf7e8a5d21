"""The beta-divergence of one entry: infinite where the fit rules `x` out, NaN for a negative fit."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from factorcheck.core.jit import exact_kernel, inlined
from factorcheck.core.types import Array

#: Where `x` is within this fraction of the fit, the closed forms cancel and a series takes over.
NEAR = 1e-3


def _logarithm(real: Any, whole: Any, n_terms: int) -> Callable[[float], float]:
    """The logarithm of a positive number, to rounding. Unlike a call to libm, it lets a loop vectorise.

    Splitting off the exponent leaves a number within a factor of root 2 from 1, where a short series does.
    """
    digits, root_half, log_2 = np.finfo(real).nmant, real(0.5**0.5).view(whole), real(math.log(2))
    series = tuple(real(2 / power) for power in range(2 * n_terms - 1, 0, -2))

    def log(value: float) -> Any:
        bits = real(value).view(whole)
        exponent = whole(whole(bits - root_half) >> digits)
        mantissa = whole(bits - (exponent << digits)).view(real)
        half, total = (mantissa - real(1)) / (mantissa + real(1)), real(0)
        for coefficient in series:
            total = total * (half * half) + coefficient
        return real(np.int32(exponent)) * log_2 + half * total

    return inlined(log)


log32, log64 = _logarithm(np.float32, np.int32, 5), _logarithm(np.float64, np.int64, 11)


@inlined
def _series(gap: float, beta: float) -> float:
    tail = 1 + (beta - 3) / 4 * gap * (1 + (beta - 4) / 5 * gap)
    return gap * gap / 2 * (1 + (beta - 2) / 3 * gap * tail)


@inlined
def kl_divergence(x: float, mean: float) -> float:
    """Beta = 1, without branches."""
    gap = (x - mean) / mean
    near, far = mean * _series(gap, 1.0), x * log64(x / mean) - (x - mean)
    value = near if abs(gap) < NEAR else far
    value = math.inf if (mean == 0) & (x > 0) else value
    value = mean if x == 0 else value
    return math.nan if mean < 0 else value


@exact_kernel
def beta_divergence(x: float, mean: float, beta: float) -> float:
    """Any beta but 1 and 2."""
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
    """The divergences along two flat arrays."""
    values = np.empty(len(x))
    if beta == 1:
        for entry in range(len(x)):
            values[entry] = kl_divergence(x[entry], mean[entry])
    else:
        for entry in range(len(x)):
            values[entry] = beta_divergence(x[entry], mean[entry], beta)
    return values
