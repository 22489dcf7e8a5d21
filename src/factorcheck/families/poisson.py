"""Counts with the log or softplus link."""

from factorcheck.core.types import Array
from factorcheck.families.base import Family
from factorcheck.families.kullback_leibler import KULLBACK_LEIBLER
from factorcheck.families.links import LOG, SOFTPLUS


class Poisson(Family):
    names, label = ("poisson",), "Poisson"
    links = (LOG, SOFTPLUS)
    describes_counts = True

    def divergence(self, x: Array, eta: Array) -> Array:
        return KULLBACK_LEIBLER.divergence(x, self.mean(eta))

    def variance(self, mean: Array) -> Array:
        return mean
