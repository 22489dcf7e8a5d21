"""One view's side of the fit: its loadings and their sparse priors, whatever its loss."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.factors import kernels
from factorcheck.fit.factors.known import ScoreSums
from factorcheck.fit.factors.linked_view import LinkedView
from factorcheck.fit.factors.packed import triangle
from factorcheck.fit.factors.views import NOISE_FLOOR, GaussianView

#: The variance of a slab, in standard units times samples, from which a factor can still return to a view.
NARROWEST_SLAB = 1e-4
#: Sweeps over the loadings and their priors for each pass over the data.
SWEEPS = 2
#: The part of the loadings first taken to be non-zero: low, as the weakest findable factors are sparse.
FIRST_INCLUSION = 0.1
#: The part of Newton's step that is taken along a direction which leaves the fit as it is.
STRIDE = 0.8


class ElboTerms(NamedTuple):
    """What a view adds to the ELBO after an update."""

    negative_elbo: float
    #: By factor, how much the ELBO would fall without it.
    gains: Array
    #: Entry (j, k): the ELBO's gradient and curvature when scores k gain a multiple of scores j.
    gradient: Array
    curvature: Array


class LoadingSums(NamedTuple):
    """What a sweep over the loadings finds, in squares that the noise precisions have not weighed."""

    #: By factor, the divergence of the posterior from the prior.
    divergence: Array
    #: The fall in squared error that all factors bring to each feature, and that each one adds to the others.
    explained: Array
    savings: Array
    gradient: Array
    curvature: Array
    #: By factor, the same when all of its loadings fall alike.
    common_gradient: Array
    common_curvature: Array

    def terms(self, negative_elbo: float, squares: Array, degrees_of_freedom: Array) -> ElboTerms:
        """Given each feature's residual `squares`, which would grow without a factor."""
        growth = np.maximum(1 + self.savings / squares, NOISE_FLOOR)
        gains = np.log(growth) @ degrees_of_freedom / 2 - self.divergence
        return ElboTerms(negative_elbo, gains, self.gradient, self.curvature)


class Loadings(ABC):
    """The posterior of a view's loadings, factors x features. A shallow copy is safe once it is rotated."""

    noise_precision: Array

    def __init__(self, view: GaussianView | LinkedView, means: Array) -> None:
        self.view, self.means, self.variances = view, means, np.zeros_like(means)
        #: Covariates x features; and groups x features: the intercepts, less the view's own means.
        self.coefficients = np.zeros((view.covariates.shape[1], len(view.columns)))
        self.offsets = np.zeros(view.counts.shape)

    @abstractmethod
    def update(self, scores: Array, covariances: Array, kinds: Array) -> ElboTerms:
        """Update the loadings, priors, noise and known terms. `kinds` names each sample's covariance."""

    @abstractmethod
    def natural_parameters(self, scores: Array) -> tuple[Array, Array]:
        """Near all samples' `scores`: each row's linear term, and the packed precision, by row with gaps."""

    @property
    @abstractmethod
    def uncertainty(self) -> Array:
        """By factor, the precision that doubt about an average feature's loading adds to a score."""

    @abstractmethod
    def pool_uncertainty(self, pooled: Array) -> None:
        """Give every feature this `uncertainty`, so that a model can hold it in a few numbers."""

    @abstractmethod
    def shares(self, scores: Array, kinds: Array) -> tuple[Array, float]:
        """Each factor's part of the view's variance or deviance, and that whole."""

    @property
    @abstractmethod
    def rounding(self) -> float:
        """The size of the terms whose rounding shows in the ELBO."""

    @property
    def standardised(self) -> Array:
        """The loadings of features with variance 1."""
        return self.means

    @property
    def energy(self) -> Array:
        """Factors x factors: the inner products of `standardised`."""
        return np.asarray(self.means @ self.means.T)

    @property
    def unit_precision(self) -> float:
        """One over the variance of a typical feature, in the units of the loadings."""
        return 1.0

    def trusted_part(self, steps: Array) -> Array:
        """For each row, how much of a step in its scores `natural_parameters` can vouch for."""
        return np.ones(len(steps))

    def follow(self, steps: Array) -> float:
        """Move whatever else the rows have along with these steps in their scores. Gives the longest move."""
        return 0.0

    def reset_priors(self) -> None:
        """Guess the priors from the loadings."""
        self.inclusion = np.full(len(self.means), FIRST_INCLUSION)
        self.slab_precision = self._bounded(self.inclusion, np.square(self.means).mean(axis=1))

    def forget(self) -> None:
        """Go back to zero loadings, under a broad prior that is the same for all factors."""
        rank = len(self.means)
        self.means = np.zeros_like(self.means)
        self.inclusion, self.slab_precision = np.ones(rank), np.full(rank, float(rank))

    def warm_up(self, scores: Array, kinds: Array) -> None:
        """Fit the first scores, which count as certain, from zero."""
        self.forget()
        self.update(scores, np.empty((kinds.max() + 1, 0)), kinds)

    def absorb(self, means: Array, slopes: Array) -> None:
        """Let the known terms take up what the scores lose: group `means`, and `slopes` on the covariates."""
        self.offsets = self.offsets + means @ self.means
        self.coefficients = self.coefficients + slopes @ self.means

    def rotate(self, rotation: Array, scales: Array, kept: Array) -> None:
        """Rotate the factors, rescale them and keep some. The priors follow the scale."""
        self.means = (scales[:, None] * rotation)[kept] @ self.means
        self.variances = self.variances[kept] * np.square(scales[kept, None])
        self.slab_precision = (self.slab_precision / np.square(scales))[kept]
        self.inclusion = self.inclusion[kept]

    def _sweep(self, sums: ScoreSums) -> LoadingSums:
        """Update the loadings and their priors."""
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
        self.variances = planes[kernels.VARIANCE].copy()
        divergence -= np.log(planes[kernels.NORMALISER]).sum(axis=1)
        gradient, curvature = self._rotation_derivatives(sums.grams, planes)
        explained = kernels.explained_squares(sums.cross, sums.grams, places, self.means, planes)
        common = planes[kernels.GRADIENT].sum(axis=1), planes[kernels.CURVATURE].sum(axis=1)
        return LoadingSums(divergence, explained, planes[kernels.SAVING], gradient, curvature, *common)

    def _rotation_derivatives(self, grams: Array, planes: Array) -> tuple[Array, Array]:
        places = triangle(len(self.means)).places
        # Entry (j, k) sums the scores' moment (j, k), then (j, j), times the uncertainty of loadings k.
        doubts = self.variances * self.noise_precision
        doubts = doubts if self.view.has_gaps else doubts.sum(axis=1, keepdims=True)
        gradient = planes[kernels.GRADIENT] @ self.means.T - kernels.paired_sums(grams, places, doubts)
        curvature = planes[kernels.CURVATURE] @ np.square(self.means).T + grams[places.diagonal()] @ doubts.T
        return gradient, curvature

    def _bounded(self, count: Array, energy: Array) -> Array:
        most = self.unit_precision * len(self.view.rows) / NARROWEST_SLAB
        return np.asarray(
            np.divide(count, energy, out=np.full(len(count), most), where=count < most * energy)
        )
