"""A weak pull on the samples that a view lacks, towards that view's feature means.

Without it the objective has no minimum. A factor that mostly serves the lacking view is free in those
samples, and takes ever larger scores there to fit something else through ever smaller loadings.
"""

from dataclasses import dataclass

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.nmf.terms import Sums, gram_of, inner
from factorcheck.fit.nmf.views import NmfView

#: The weight of a stand-in entry beside a real one, per unit of the fraction that the fit leaves unexplained.
#: So data that a model fits exactly are not pulled at all.
STRENGTH = 0.2


@dataclass(frozen=True)
class StandIn:
    """Half the squared distance of the fit from the feature means, in units of the loss's variance."""

    view: NmfView
    #: The positions of the absent samples among the scores.
    places: Array
    strength: float

    @property
    def weights(self) -> Array:
        """For each feature, as a column. The variance at its mean would pull a rare marker far too hard."""
        return self.strength / self.view.family.variance(self.view.feature_levels)[:, None]

    def on_scores(self, loadings: Array) -> tuple[Array, Array]:
        """The Gram matrix and the target that each absent sample's scores get."""
        weighted = self.weights * loadings
        return weighted.T @ loadings, self.view.feature_means @ weighted

    def added_to_squared(self, sums: Sums, scores: Array) -> Sums:
        """The sums for the loadings of a view with squared error, with the stand-ins as further rows."""
        up, gram, at_zero = self._on_loadings(scores)
        return {
            "up": sums["up"] + up,
            "gram": sums["gram"] + self.strength * gram,
            "loss": sums["loss"] + at_zero,
        }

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
