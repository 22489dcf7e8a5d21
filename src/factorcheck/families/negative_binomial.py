"""Overdispersed counts, with the log link or none."""

from dataclasses import dataclass, field

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families.counts import Counts, count_divergence
from factorcheck.families.kullback_leibler import KULLBACK_LEIBLER
from factorcheck.families.links import IDENTITY, LOG


@dataclass(frozen=True, eq=False, kw_only=True)
class NegativeBinomial(Counts):
    """The variance is `mean + dispersion * mean²`. Features lie along the last axis of every array."""

    names, label = ("negative_binomial", "nb"), "negative binomial"
    links = (LOG, IDENTITY)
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
