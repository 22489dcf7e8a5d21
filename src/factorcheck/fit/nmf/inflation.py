"""Counts too erratic for the negative binomial.

With a large dispersion, too high a fit costs next to nothing. Where most features are absent from some
samples and abundant in others, as microbes are, the fit then swells to many times the data.
"""

import numpy as np

from factorcheck.core.notes import Note
from factorcheck.fit.nmf.problem import Factors, Problem

#: Under KL the fit's total is the data's, and a sound negative binomial fit is within a few percent of that.
MOST_INFLATION = 1.5


def inflated_views(problem: Problem, factors: Factors) -> dict[str, float]:
    """The views with a dispersion whose fit is far above their data, with the ratio of the totals."""
    ratios = {}
    for number, view in enumerate(problem.views):
        if len(view.family.curved_at_zero):
            scores, (loadings, scales) = factors.scores[problem.places[number]], factors.of_view(number)
            sizes = loadings.sum(axis=0) if scales is None else (scales @ loadings)[view.groups]
            ratios[view.name] = float(np.sum(scores * sizes) / len(scores) / view.moments.mean.sum())
    return {name: ratio for name, ratio in ratios.items() if ratio > MOST_INFLATION}


def inflation_note(view: str, ratio: float, was_refitted: bool) -> Note:
    """Why "auto" took KL after all or, if the caller named the loss, a warning."""
    cause = (
        f"The counts are too erratic for the negative binomial, whose fit totals {ratio:,.1f} times the data."
    )
    if was_refitted:
        return Note(view, "loss", f"{cause} KL was used instead.")
    return Note(view, "loss", f'{cause} Use loss="kl".', "warning")
