"""One view's side of the fit: its loadings, their priors and its noise."""

from functools import partial
from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.factors import gaps, kernels
from factorcheck.fit.factors.packed import triangle
from factorcheck.fit.factors.views import NOISE_FLOOR, GaussianView, ScoreSums

#: The variance of a slab, in standard units times samples, from which a factor can still return to a view.
NARROWEST_SLAB = 1e-4
#: Sweeps over the loadings and their priors for each pass over the data.
SWEEPS = 2
#: The part of the loadings first taken to be non-zero: low, as the weakest findable factors are sparse.
FIRST_INCLUSION = 0.1
#: The least part of a feature's variance first taken for noise: least squares overfits.
FIRST_NOISE = 0.1


class ElboTerms(NamedTuple):
    """What a view adds to the ELBO after an update."""

    negative_elbo: float
    #: By factor, how much the ELBO would fall without it.
    gains: Array
    #: Entry (j, k): the ELBO's gradient and curvature when scores k gain a multiple of scores j.
    gradient: Array
    curvature: Array


class Loadings:
    """The posterior of a view's loadings, factors x features, in standard units."""

    def __init__(self, view: GaussianView, cross: Array) -> None:
        """Begin at least squares, given the inner products with white scores."""
        self.view, self.degrees_of_freedom = view, view.degrees_of_freedom
        self.means = cross / view.counts.sum(axis=0)
        self.variances = np.zeros_like(self.means)
        unexplained = 1 - np.square(cross).sum(axis=0) / (len(view.rows) * self.degrees_of_freedom)
        self.noise_precision = 1 / np.maximum(unexplained, FIRST_NOISE)
        self.reset_priors()
        #: Groups x features: the intercepts, less the observed means.
        self.offsets = np.zeros(view.counts.shape)

    def reset_priors(self) -> None:
        """Guess the priors from the loadings."""
        self.inclusion = np.full(len(self.means), FIRST_INCLUSION)
        self.slab_precision = self._bounded(self.inclusion, np.square(self.means).mean(axis=1))

    def forget(self) -> None:
        """Go back to zero loadings, under a broad prior that is the same for all factors."""
        rank = len(self.means)
        self.means[:] = 0
        self.inclusion, self.slab_precision = np.ones(rank), np.full(rank, float(rank))

    def update(self, sums: ScoreSums) -> ElboTerms:
        """Update the loadings, priors, noise and intercepts."""
        rank, width = self.means.shape
        places = triangle(rank).places
        planes = np.empty((kernels.N_PLANES, rank, width))
        for _ in range(SWEEPS):
            precisions = self.noise_precision, self.slab_precision
            included, determined, energy, divergence = kernels.sweep_loadings(
                sums.cross, sums.grams, places, *precisions, self.inclusion, self.means, planes
            )
            # MacKay's update, which unlike EM switches a factor off at a geometric rate.
            self.slab_precision = self._bounded(determined, energy)
            # The posterior mean under Jeffreys's prior.
            self.inclusion = (included + 0.5) / (width + 1)
        self.variances = planes[kernels.VARIANCE]
        divergence -= np.log(planes[kernels.NORMALISER]).sum(axis=1)
        gradient, curvature = self._rotation_derivatives(sums.grams, planes)
        explained = kernels.explained_squares(sums.cross, sums.grams, places, self.means, planes)
        degrees, least_noise = self.degrees_of_freedom, self.view.least_noise
        squares = np.maximum(degrees - explained, 0) + least_noise * degrees
        self.noise_precision = degrees / squares
        if self.view.has_gaps:
            self.offsets = -np.einsum("gkd,kd->gd", sums.means, self.means)
        else:
            self.offsets = -sums.means[:, :, 0] @ self.means
        negative_elbo = divergence.sum() - degrees @ np.log(self.noise_precision * (1 + least_noise)) / 2
        growth = np.maximum(1 + planes[kernels.SAVING] / squares, NOISE_FLOOR)
        return ElboTerms(negative_elbo, np.log(growth) @ degrees / 2 - divergence, gradient, curvature)

    def natural_parameters(self) -> tuple[Array, Array]:
        """For the scores: each row's linear term, and their packed precision, by row only with gaps."""
        layout, weighted = triangle(len(self.means)), self.means * self.noise_precision
        data = self.view.data
        if self.view.masked is not None:
            moments = np.zeros((len(self.degrees_of_freedom), len(layout.rows)))
            moments[:, layout.diagonal] = (self.variances * self.noise_precision).T
            whitened = self.means * np.sqrt(self.noise_precision)
            kernels.second_moments(np.ascontiguousarray(whitened.T), moments)
            kernel = partial(gaps.natural_parameters, weighted.T, data.shifts, self.offsets, moments)
            found = self.view.masked.fold(kernel).rows
            return found["product"], found["moments"]
        precision = weighted @ self.means.T + np.diag(self.variances @ self.noise_precision)
        linear = data.times(weighted.T) - (self.offsets @ weighted.T)[data.groups]
        return linear, layout.pack(precision)

    @property
    def uncertainty(self) -> Array:
        """By factor, the precision that doubt about an average feature's loading adds to a score."""
        return np.asarray(self.variances @ self.noise_precision / len(self.degrees_of_freedom))

    def pool_uncertainty(self) -> None:
        """Spread `uncertainty` evenly over the features, so that a model can hold it in a few numbers."""
        self.variances = self.uncertainty[:, None] / self.noise_precision

    def shares(self, sums: ScoreSums) -> Array:
        """Each factor's share of the view, in the data's units."""
        weights = np.square(self.view.spread)
        parts = kernels.shares(sums.cross, sums.grams, triangle(len(self.means)).places, self.means)
        return np.asarray(parts @ weights / (self.degrees_of_freedom @ weights))

    def rotate(self, rotation: Array, scales: Array, kept: Array) -> None:
        """Rotate the factors, rescale them and keep some. The priors follow the scale."""
        self.means = (scales[:, None] * rotation)[kept] @ self.means
        self.variances = self.variances[kept] * np.square(scales[kept, None])
        self.slab_precision = (self.slab_precision / np.square(scales))[kept]
        self.inclusion = self.inclusion[kept]

    def _rotation_derivatives(self, grams: Array, planes: Array) -> tuple[Array, Array]:
        places = triangle(len(self.means)).places
        # Entry (j, k) sums the scores' moment (j, k), then (j, j), times the uncertainty of loadings k.
        if self.view.has_gaps:
            table = grams @ (self.variances * self.noise_precision).T
        else:
            table = grams * (self.variances @ self.noise_precision)
        gradient = planes[kernels.GRADIENT] @ self.means.T - table[places, np.arange(len(places))]
        return gradient, planes[kernels.CURVATURE] @ np.square(self.means).T + table[places.diagonal()]

    def _bounded(self, count: Array, energy: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(np.fmin(count / energy, len(self.view.rows) / NARROWEST_SLAB))
