"""Overdispersed counts, with the log link or none."""

from dataclasses import dataclass, field

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families.counts import Counts, count_divergence
from factorcheck.families.kullback_leibler import KULLBACK_LEIBLER
from factorcheck.families.links import IDENTITY, LOG, RECTIFIED


@dataclass(frozen=True, eq=False, kw_only=True)
class NegativeBinomial(Counts):
    """The variance is `mean + dispersion * mean²`. Features lie along the last axis of every array."""

    names, label = ("negative_binomial", "nb"), "negative binomial"
    links = (LOG, IDENTITY, RECTIFIED)
    feature_parameters = ("dispersion",)

    #: 0 is Poisson. Empty until a model or a fitter supplies it.
    dispersion: Array = field(default_factory=lambda: np.empty(0))

    @property
    def overdispersion(self) -> Array:
        return self.dispersion

    def divergence(self, x: Array, eta: Array) -> Array:
        return count_divergence(x, self.mean(eta), self.dispersion)

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 + self.dispersion * mean))

    def descent(self, x: Array, eta: Array) -> Array:
        mean = self.mean(eta)
        poisson = KULLBACK_LEIBLER.descent(x, mean) if self.link.is_identity else x - mean
        return np.asarray(poisson / (1 + self.dispersion * mean))

    def rising_gradient(self, fit: Array) -> Array:
        return np.asarray(1 / (1 + self.dispersion * fit), fit.dtype)

    def fit_dependent_loss(self, x: Array, fit: Array, rising: Array | None = None) -> Array:
        logs, size = np.log1p(self.dispersion * fit), np.where(self.dispersion > 0, self.dispersion, 1.0)
        return np.asarray(x * (logs - np.log(fit)) + np.where(self.dispersion > 0, logs / size, fit))

    @property
    def curved_at_zero(self) -> Array:
        return np.flatnonzero(self.dispersion)

    def count_parts(self, x: Array, fit: Array, columns: Array) -> tuple[Array, Array, float]:
        from factorcheck.families.identity_kernels import count_parts

        curvature = np.empty_like(fit)
        return fit, curvature, count_parts(x, fit, columns, self.dispersion.astype(fit.dtype), curvature)

    def zero_parts(self, fit: Array, with_loss: bool) -> tuple[Array, float]:
        from factorcheck.families.identity_kernels import zero_parts

        return fit, zero_parts(fit, self.dispersion.astype(fit.dtype), with_loss)

    def dispersion_sums(self, x: Array, fit: Array) -> Array:
        from factorcheck.families.identity_kernels import dispersion_sums

        sums = np.zeros((3, fit.shape[1]), fit.dtype)
        dispersion_sums(x, fit, self.dispersion.astype(fit.dtype), sums)
        return sums.astype(float)

    def stabilised(self, values: Array) -> Array:
        return np.asarray(2 * np.arcsinh(self._root * np.sqrt(values)) / self._root)

    def with_outlier_term(self, x: Array, eta: Array, thresholds: Array) -> Array:
        """Thresholds are on the variance-stabilising scale, and the term is never negative."""
        lowered = np.maximum(self.stabilised(x) - thresholds, 0)
        least = np.square(np.sinh(lowered * self._root / 2) / self._root)
        return np.asarray(np.fmax(eta, self.link(least)), eta.dtype)

    @property
    def _root(self) -> Array:
        """Of the dispersion; so near 0 for the Poisson that `stabilised` is twice the square root."""
        return np.asarray(np.sqrt(np.maximum(self.dispersion, 1e-30)))
