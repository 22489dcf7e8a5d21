"""Weak priors: the fit of unobserved entries is drawn towards their features' means, and scales to 1."""

from dataclasses import dataclass

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.nmf.terms import Sums, Term, added, gram_of, inner, outer_products, packed
from factorcheck.fit.nmf.views import NmfView
from factorcheck.matrix.stored import SparsityPattern

#: The weight of a prior beside an observed entry, per unit of the fraction that the fit leaves unexplained.
#: So data that a model fits exactly get no prior at all.
PRIOR_WEIGHT = 0.2
#: The prior on a group's scales, over the noise: one over the variance that it expects of their logarithms.
SCALE_PRIOR = 4.0
#: Even an exact fit keeps a trace of the priors on scales and at gaps, lest they reach 0 or run away.
LEAST_PRIOR = 1e-9


@dataclass(frozen=True)
class AbsentSamplePrior:
    """Half the squared distance of the fit from the feature means, in units of the loss's variance.

    Without it the objective has no minimum. A factor that mostly serves a view is free in the samples which
    that view lacks, and takes ever larger scores there to fit something else through ever smaller loadings.
    """

    view: NmfView
    #: The positions of the absent samples among the scores.
    places: Array
    strength: float

    @property
    def weights(self) -> Array:
        """For each feature, as a column. The variance at its mean would hold a rare marker too tightly."""
        return self.strength / self.view.family.variance(self.view.feature_levels)[:, None]

    def on_scores(self, loadings: Array) -> tuple[Array, Array]:
        """The Gram matrix and the target that each absent sample's scores get."""
        weighted = self.weights * loadings
        return weighted.T @ loadings, self.view.feature_means @ weighted

    def added_to_squared(self, sums: Sums, scores: Array) -> Sums:
        """The sums for the loadings of a view with squared error, with the means as further rows."""
        up, gram, at_zero = self._on_loadings(scores)
        gram = sums["gram"] + self.strength * gram
        return {"up": sums["up"] + up, "gram": gram, "loss": sums["loss"] + at_zero}

    def added_to_others(self, sums: Sums, scores: Array, term: Term) -> Sums:
        """The loadings' "up", "down" and any "hessian", and the "loss", of any other view, likewise."""
        up, gram, at_zero = self._on_loadings(scores)
        down = (self.weights * (term.loadings @ gram)).astype(up.dtype)
        own: Sums = {"up": up, "down": down, "loss": at_zero + inner(down / 2 - up, term.loadings)}
        if term.rank:
            own["hessian"] = (self.weights * packed(gram, term.rank)).astype(up.dtype)
        return added(sums, own)

    def _on_loadings(self, scores: Array) -> tuple[Array, Array, float]:
        own, means = scores[self.places], self.view.feature_means[:, None]
        up = (self.weights * means * own.sum(axis=0, dtype=float)).astype(scores.dtype)
        return up, gram_of(own), len(own) * float(np.sum(self.weights * np.square(means))) / 2


@dataclass(frozen=True)
class PriorAtGaps:
    """Adds `weights * (fit - means) ** 2 / 2` at a block's gaps to the sums of a term.

    Where the entry that a factor rests on in some sample is missing, that score is free, and the prediction
    could be off by any amount. A `SquaredTerm` holds this prior itself.
    """

    term: Term
    weights: Array
    means: Array

    def add_to_scores(self, sums: Sums, gaps: SparsityPattern, scores: Array) -> Sums:
        """To "up", "down" and any "hessian"."""
        term = self.term
        _, weights, raising, lowering = self._gradient_parts(gaps, scores)
        gaps.gather(raising, term.loadings, sums["up"])
        gaps.gather(lowering, term.loadings, sums["down"])
        return added(sums, {"hessian": gaps.gather_panels(weights, term.products)}) if term.rank else sums

    def add_to_loadings(self, sums: Sums, gaps: SparsityPattern, scores: Array) -> Sums:
        """Likewise. Its part of `down` goes by the name "prior"."""
        term, n_features = self.term, len(self.means)
        fits, weights, raising, lowering = self._gradient_parts(gaps, scores)
        loss = inner(raising - lowering, self.means[gaps.columns] - fits) / 2
        gaps.scatter(raising, scores, sums["up"])
        own: Sums = {"loss": loss, "prior": gaps.transposed_times(lowering, scores, n_features)}
        if term.rank:
            own["hessian"] = gaps.scatter_panels(weights, outer_products(scores, term.rank), n_features)
        return added(sums, own)

    def _gradient_parts(self, gaps: SparsityPattern, scores: Array) -> tuple[Array, Array, Array, Array]:
        fits, weights = gaps.fits(scores, self.term.loadings), self.weights.take(gaps.columns)
        return fits, weights, (self.weights * self.means).take(gaps.columns), weights * fits


@dataclass(frozen=True)
class ScalePrior:
    """`strength * (scale - 1 - log(scale))`: a gamma prior, like that many counts which fit a scale of 1."""

    strength: float

    @classmethod
    def of(cls, view: NmfView, prior_weight: float) -> "ScalePrior":
        """It follows the noise, which is the mean deviance of an entry."""
        noise = prior_weight / PRIOR_WEIGHT * 2 * view.null_loss / view.moments.count.sum()
        return cls(max(SCALE_PRIOR * float(noise), LEAST_PRIOR))

    def loss(self, scales: Array) -> float:
        """Its part of the view's loss."""
        wide = scales.astype(float)
        return self.strength * float(np.sum(wide - 1 - np.log(wide)))

    def moved(self, scales: Array, up: Array, down: Array, power: float) -> Array:
        """After a multiplicative update, given the two parts of the gradient for their logarithms."""
        ratios = (up + self.strength) / (down + self.strength * scales)
        return np.asarray(scales * ratios**power, scales.dtype)
