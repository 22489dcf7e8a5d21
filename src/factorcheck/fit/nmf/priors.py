"""Weak Gaussian priors that draw the fit of unobserved entries towards their features' means."""

from dataclasses import dataclass

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.nmf.terms import SquaredTerm, Sums, Term, gram_of, inner
from factorcheck.fit.nmf.views import NmfView
from factorcheck.matrix.stored import SparsityPattern

#: The weight of a prior beside an observed entry, per unit of the fraction that the fit leaves unexplained.
#: So data that a model fits exactly get no prior at all.
PRIOR_WEIGHT = 0.2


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

    def added_to_ratio(
        self, up: Array, down: Array, loss: float, scores: Array, loadings: Array
    ) -> tuple[Array, Array, float]:
        """The two parts of the loadings' gradient and the loss of any other view, likewise."""
        own_up, gram, at_zero = self._on_loadings(scores)
        own_down = (self.weights * (loadings @ gram)).astype(loadings.dtype)
        return up + own_up, down + own_down, loss + at_zero + inner(own_down / 2 - own_up, loadings)

    def _on_loadings(self, scores: Array) -> tuple[Array, Array, float]:
        own, means = scores[self.places], self.view.feature_means[:, None]
        up = (self.weights * means * own.sum(axis=0, dtype=float)).astype(scores.dtype)
        return up, gram_of(own), len(own) * float(np.sum(self.weights * np.square(means))) / 2


@dataclass(frozen=True)
class GapPrior:
    """Adds `weights * (fit - means) ** 2 / 2` at a block's gaps to the sums of a term, in a trial fit.

    Hiding the entry that a factor rests on in some sample frees that score, and its prediction can then be
    off by any amount. That says nothing of the rank, since the final fit sees the entry.
    """

    term: Term
    weights: Array
    means: Array

    def add_to_scores(self, parts: list[Array], gaps: SparsityPattern, scores: Array) -> list[Array]:
        """`up`, and `down` if it is among the parts."""
        loadings = self.term.loadings
        _, raising, lowering, _ = self._gradient_parts(gaps, scores)
        if isinstance(self.term, SquaredTerm):
            return [gaps.gather(raising - lowering, loadings, parts[0]), *parts[1:]]
        return [gaps.gather(raising, loadings, parts[0]), gaps.gather(lowering, loadings, parts[1].copy())]

    def add_to_loadings(self, sums: Sums, gaps: SparsityPattern, scores: Array) -> Sums:
        """Under squared error the prior moves the value that fills each gap."""
        fits, raising, lowering, loss = self._gradient_parts(gaps, scores)
        if isinstance(self.term, SquaredTerm):
            moves = raising - lowering
            gaps.scatter(moves, scores, sums["up"])
            return sums | {"loss": sums["loss"] + loss + inner(fits, moves)}
        gaps.scatter(raising, scores, sums["up"])
        down = gaps.scatter(lowering, scores, np.zeros_like(sums["up"]))
        return sums | {"loss": sums["loss"] + loss, "prior": down}

    def _gradient_parts(self, gaps: SparsityPattern, scores: Array) -> tuple[Array, Array, Array, float]:
        fits = gaps.fits(scores, self.term.loadings)
        weights, means = self.weights[gaps.columns], self.means[gaps.columns]
        raising, lowering = weights * means, weights * fits
        return fits, raising, lowering, inner(raising - lowering, means - fits) / 2
