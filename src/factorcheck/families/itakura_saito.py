"""The Itakura-Saito divergence: the gamma likelihood without a link."""

from dataclasses import dataclass

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families.beta import BetaDivergence


@dataclass(frozen=True, eq=False, kw_only=True)
class ItakuraSaito(BetaDivergence):
    names = ("is", "itakura-saito")
    label = "Itakura-Saito"

    beta: float = 0.0

    def rising_gradient(self, fit: Array) -> Array:
        return np.asarray(np.reciprocal(fit))

    def fit_dependent_loss(self, x: Array, fit: Array, rising: Array | None = None) -> Array:
        return np.asarray(x * (1 / fit if rising is None else rising) + np.log(fit))

    def stabilised(self, values: Array) -> Array:
        return np.asarray(np.log(values))

    def with_outlier_term(self, x: Array, eta: Array, thresholds: Array) -> Array:
        return np.asarray(np.fmax(eta, x * np.exp(-thresholds)))
