"""Squared error: the Gaussian likelihood."""

import math
from dataclasses import dataclass

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families.base import Family
from factorcheck.families.beta import BetaDivergence


@dataclass(frozen=True, eq=False, kw_only=True)
class SquaredError(BetaDivergence):
    names = ("squared", "frobenius", "gaussian")
    label, measure = "squared error", "variance"
    mean_range = (-math.inf, math.inf)
    is_quadratic = True

    beta: float = 2.0

    def divergence(self, x: Array, eta: Array) -> Array:
        return np.asarray(np.square(x - eta) / 2)

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    with_outlier_term = Family.with_outlier_term


SQUARED_ERROR = SquaredError()
