"""0/1 data with the logit link."""

import numpy as np
from scipy.special import entr

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array
from factorcheck.families.base import Family
from factorcheck.families.links import LOGIT, SOFTPLUS


class Bernoulli(Family):
    names, label = ("bernoulli",), "Bernoulli"
    links = (LOGIT,)
    mean_range = (0.0, 1.0)
    fixes_distribution = True

    def check_range(self, view: str, lowest: float, highest: float) -> None:
        if lowest < 0 or highest > 1:
            raise InputError(
                f"View {view!r} has values from {lowest:g} to {highest:g}, but the Bernoulli loss needs 0 "
                "and 1. Pass the uncentred 0/1 table, or choose another loss."
            )

    def divergence(self, x: Array, eta: Array) -> Array:
        if not (x * (1 - x) > 0).any():  # Pure 0/1 data, as nearly all are, take half the work.
            return SOFTPLUS.inverse((1 - 2 * x) * eta)
        with np.errstate(invalid="ignore"):
            ones = np.where(x == 0, 0.0, x * SOFTPLUS.inverse(-eta))
            zeros = np.where(x == 1, 0.0, (1 - x) * SOFTPLUS.inverse(eta))
        return np.asarray(np.maximum(ones + zeros - entr(x) - entr(1 - x), 0.0))

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        return np.where(np.isnan(mean), np.nan, rng.random(np.shape(mean)) < mean)

    def cumulative(self, x: Array, mean: Array) -> Array:
        return np.where(np.isnan(x + mean), np.nan, np.where(x < 0, 0.0, np.where(x < 1, 1 - mean, 1.0)))

    def expected_loss(self, mean: Array) -> Array:
        return np.asarray(entr(mean) + entr(1 - mean))

    def descent(self, x: Array, eta: Array) -> Array:
        return np.asarray(x - self.mean(eta))

    def information(self, eta: Array) -> Array:
        return self.link.slope(eta)

    def newton_terms(self, x: Array, eta: Array, sums: Array | None = None) -> None:
        from factorcheck.families.newton_kernels import logistic_terms_and_sums

        logistic_terms_and_sums(x, eta, np.zeros((1, len(x))) if sums is None else sums)
