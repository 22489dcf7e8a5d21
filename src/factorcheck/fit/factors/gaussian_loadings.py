"""The loadings of a Gaussian view, with each feature's noise."""

from functools import partial

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.factors import gaps, kernels
from factorcheck.fit.factors.loadings import ElboTerms, Loadings
from factorcheck.fit.factors.packed import triangle
from factorcheck.fit.factors.views import GaussianView

#: The least part of a feature's variance first taken for noise: least squares overfits.
FIRST_NOISE = 0.1


class GaussianLoadings(Loadings):
    """In standard units. Their ELBO is relative to that of the known terms alone."""

    view: GaussianView

    def __init__(self, view: GaussianView, cross: Array) -> None:
        """Begin at least squares, given the inner products with white scores."""
        super().__init__(view, cross / view.counts.sum(axis=0))
        unexplained = 1 - np.square(cross).sum(axis=0) / (len(view.rows) * view.degrees_of_freedom)
        self.noise_precision = 1 / np.maximum(unexplained, FIRST_NOISE)
        self.reset_priors()

    def update(self, scores: Array, covariances: Array, kinds: Array) -> ElboTerms:
        sums = self.view.score_sums(scores, covariances, kinds)
        swept = self._sweep(sums)
        degrees, least_noise = self.view.degrees_of_freedom, self.view.least_noise
        squares = np.maximum(degrees - swept.explained, 0) + least_noise * degrees
        self.noise_precision = degrees / squares
        self.coefficients, self.offsets = sums.known_terms(self.means)
        negative_elbo = (
            swept.divergence.sum() - degrees @ np.log(self.noise_precision * (1 + least_noise)) / 2
        )
        return swept.terms(negative_elbo, squares, degrees)

    def natural_parameters(self, scores: Array) -> tuple[Array, Array]:
        layout, weighted = triangle(len(self.means)), self.means * self.noise_precision
        view, data = self.view, self.view.data
        if view.masked is not None:
            moments = np.zeros((len(layout.rows), len(view.columns)))
            moments[layout.diagonal] = self.variances * self.noise_precision
            kernels.second_moments(self.means * np.sqrt(self.noise_precision), moments)
            known = data.shifts, self.offsets, self.coefficients
            found = view.masked.fold(
                partial(gaps.natural_parameters, weighted.T, *known, moments.T), view.covariates
            ).rows
            return found["product"], found["moments"]
        precision = weighted @ self.means.T + np.diag(self.variances @ self.noise_precision)
        linear = data.times(weighted.T) - (self.offsets @ weighted.T)[data.groups]
        return linear - view.covariates @ (self.coefficients @ weighted.T), layout.pack(precision)

    @property
    def uncertainty(self) -> Array:
        return np.asarray(self.variances @ self.noise_precision / len(self.noise_precision))

    def pool_uncertainty(self, pooled: Array) -> None:
        self.variances = pooled[:, None] / self.noise_precision

    def shares(self, scores: Array, kinds: Array) -> tuple[Array, float]:
        sums = self.view.score_sums(scores, np.empty((kinds.max() + 1, 0)), kinds)
        weights = np.square(self.view.spread)
        parts = kernels.shares(sums.cross, sums.grams, triangle(len(self.means)).places, self.means)
        return parts @ weights, float(self.view.degrees_of_freedom @ weights)

    @property
    def rounding(self) -> float:
        return float(np.linalg.norm(self.view.degrees_of_freedom * self.noise_precision))
