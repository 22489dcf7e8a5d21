"""How strong the prior at a view's gaps has to be, for the fit to predict them no worse than the means do."""

from dataclasses import dataclass

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.views import NmfView, ViewFit
from factorcheck.study.subsample import evenly_spaced

#: The entries, and the rows, from which the noise is measured.
SAMPLE_ENTRIES, SAMPLE_ROWS = 2**19, 500
#: Where the fit's error variance is this part of the signal's, the prior weighs as an observation does.
#: Below, it falls with the square, so that a well-determined fit is left alone.
HOPELESS = 0.25
#: A model of complete data keeps no weaker prior than this, which would only blur its projections.
NEGLIGIBLE = 0.02


@dataclass(frozen=True)
class GapGauge:
    """Measures, on some rows, how much of a view's fit is noise."""

    rows: Array
    places: Array
    groups: Array
    values: Array

    @classmethod
    def of(cls, view: NmfView, places: Array) -> "GapGauge":
        """`places` are the positions of the view's rows among the scores."""
        rows, values = evenly_spaced(view.matrix, np.arange(len(places)), SAMPLE_ROWS, SAMPLE_ENTRIES)
        return cls(rows, places[rows], view.groups[rows], values / view.scale)

    def fit(self, view: NmfView, scores: Array, fit: ViewFit) -> Array:
        """Of these rows."""
        return view.predictor(scores[self.places], fit, self.groups).eta()

    def strength(self, view: NmfView, scores: Array, fit: ViewFit, rank: int) -> float:
        """At most 1. It grows with the odds of noise to signal, and with the numbers fitted for each entry.

        Every feature counts alike, or a few loud ones that have factors of their own would hide the noise.
        """
        means = self.fit(view, scores, fit)
        left, null = (
            np.nansum(view.family.divergence(self.values, own), axis=0) for own in (means, view.feature_means)
        )
        varies = null > 0
        unexplained = float(np.minimum(left[varies] / null[varies], 1).mean()) if varies.any() else 0.0
        error, limit = view.leverage(rank) * unexplained, HOPELESS * (1 - unexplained)
        return 1.0 if error >= limit else (error / limit) ** 2


def strengths_for_new_gaps(problem: Problem, factors: Factors) -> dict[str, float]:
    """For complete views whose fit is too noisy to fill the gaps of new samples unaided."""
    strengths, rank = {}, factors.scores.shape[1]
    for number, view in enumerate(problem.views):
        if not view.has_gaps:
            gauge = GapGauge.of(view.capped or view, problem.places[number])
            strengths[view.name] = gauge.strength(view, factors.scores, factors.of_view(number), rank)
    return {name: own for name, own in strengths.items() if own >= NEGLIGIBLE}
