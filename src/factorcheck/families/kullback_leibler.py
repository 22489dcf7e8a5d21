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

    def count_parts(self, x: Array, fit: Array, columns: Array) -> tuple[Array, Array, float]:
        from factorcheck.families.identity_kernels import count_parts

        curvature = np.empty_like(fit)
        return fit, curvature, count_parts(x, fit, columns, None, curvature)

    def zero_parts(self, fit: Array, with_loss: bool) -> tuple[Array, float]:
        return np.ones_like(fit), float(fit.sum(dtype=float)) if with_loss else 0.0

    def fit_dependent_loss(self, x: Array, fit: Array, rising: Array | None = None) -> Array:
        return np.asarray(fit - x * np.log(fit))


KULLBACK_LEIBLER = KullbackLeibler()
