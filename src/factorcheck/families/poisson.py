"""Counts with the log or softplus link."""

from factorcheck.core.types import Array
from factorcheck.families.counts import Counts
from factorcheck.families.kullback_leibler import KULLBACK_LEIBLER
from factorcheck.families.links import LOG, SOFTPLUS


class Poisson(Counts):
    names, label = ("poisson",), "Poisson"
    links = (LOG, SOFTPLUS)

    def divergence(self, x: Array, eta: Array) -> Array:
        return KULLBACK_LEIBLER.divergence(x, self.mean(eta))

    def variance(self, mean: Array) -> Array:
        return mean
