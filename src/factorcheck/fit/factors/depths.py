"""Corrections to size factors that were taken from totals.

A total grows with depth, but also with whatever raises a sample's abundant features. All other features then
seem to fall together, and a factor that follows the totals would be spent on that. So each sample's log size
factor gets a correction, which is fitted like a score whose loadings are all 1.
"""

from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.factors import kernels
from factorcheck.fit.factors.packed import triangle

#: The precision of the corrections' normal prior: at first, at least, and where the totals are all but right.
FIRST_PRECISION, LEAST_PRECISION, MOST_PRECISION = 4.0, 0.25, 1e6
#: The longest step of a correction.
LONGEST_CHANGE = 1.0


class DepthCorrections(NamedTuple):
    """By row of a view, what is added to the log of the size factor."""

    logs: Array
    precision: float
    #: The precision of each, given the scores; and its step, `alone - slopes @ step`, when they take one.
    curvatures: Array
    alone: Array
    slopes: Array

    @classmethod
    def none(cls, n_rows: int, rank: int) -> "DepthCorrections":
        """Before any pass over the data."""
        zeros = np.zeros(n_rows)
        return cls(zeros, FIRST_PRECISION, np.full(n_rows, np.inf), zeros, np.zeros((n_rows, rank)))

    def covariances(self, of_scores: Array) -> Array:
        """By row, the correction's covariance with each score and with itself, given those of the scores."""
        with_scores = np.zeros((len(self.logs), self.slopes.shape[1]))
        if of_scores.size:
            places = triangle(self.slopes.shape[1]).places
            with_scores = -kernels.multiply_each(of_scores, np.arange(len(of_scores)), self.slopes, places)
        variances = 1 / self.curvatures - np.einsum("ik,ik->i", self.slopes, with_scores)
        return np.column_stack([with_scores, variances])

    def divergence(self, variances: Array) -> float:
        """What the ELBO pays for them."""
        energy = self.precision * (np.square(self.logs) + variances)
        return float((energy - 1 + np.log(self.curvatures / self.precision)).sum() / 2)

    def planned(self, descent: Array, information: Array, with_scores: Array) -> "DepthCorrections":
        """Given the descent along each, and its Hessian with itself and `with_scores`."""
        total = information + self.precision
        alone = (descent - self.precision * self.logs) / total
        return self._replace(curvatures=total, alone=alone, slopes=with_scores / total[:, None])

    def following(self, steps: Array) -> "DepthCorrections":
        """After these steps in the scores."""
        change = self.alone - np.einsum("ik,ik->i", self.slopes, steps)
        return self._replace(logs=self.logs + np.clip(change, -LONGEST_CHANGE, LONGEST_CHANGE))

    def with_learned_prior(self, variances: Array) -> "DepthCorrections":
        """By MacKay's update."""
        determined = np.maximum(1 - self.precision * variances, 0).sum()
        if not determined or not self.logs.any():
            return self
        energy = max(self.logs @ self.logs, determined / MOST_PRECISION)
        return self._replace(precision=float(max(determined / energy, LEAST_PRECISION)))
