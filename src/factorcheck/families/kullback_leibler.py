"""The generalised Kullback-Leibler divergence: the Poisson likelihood without a link."""

from dataclasses import dataclass

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families.beta import BetaDivergence
from factorcheck.families.counts import Counts


@dataclass(frozen=True, eq=False, kw_only=True)
class KullbackLeibler(BetaDivergence, Counts):
    names = ("kl", "kullback-leibler")
    label = "Kullback-Leibler"
    is_linear_at_zero = True

    beta: float = 1.0

    def fit_dependent_loss(self, x: Array, fit: Array, rising: Array | None = None) -> Array:
        return np.asarray(fit - x * np.log(fit))


KULLBACK_LEIBLER = KullbackLeibler()
