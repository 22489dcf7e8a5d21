"""Counts too erratic for the negative binomial.

With a large dispersion, too high a fit costs next to nothing. Where most features are absent from some
samples and abundant in others, as microbes are, the fit then swells to many times the data. With
many groups the total can still be right, while most features are far off.
"""

import numpy as np

from factorcheck.core.notes import Note
from factorcheck.core.types import Array
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.matrix.tiles import group_totals

#: Under KL the fit's total is the data's, and a sound negative binomial fit is within a few percent of that.
MOST_INFLATION = 1.5
#: The factor by which the typical feature's total may be off beyond that. Even draws with a dispersion of 5
#: stay under 1.3.
MOST_SCATTER = 1.4


def inflated_views(problem: Problem, factors: Factors) -> dict[str, str]:
    """The views with a dispersion whose fit is far from their data's totals, and in words how far."""
    found = {}
    for number, view in enumerate(problem.views):
        if len(view.family.curved_at_zero):
            fitted, means = _fitted_means(problem, factors, number), view.moments.mean
            is_seen = (means > 0) & (fitted > 0)
            logs = np.log(fitted[is_seen] / means[is_seen])
            if (inflation := fitted.sum() / means.sum()) > MOST_INFLATION:
                found[view.name] = f"totals {inflation:,.1f} times the data"
            elif (scatter := np.exp(np.median(np.abs(logs - np.median(logs))))) > MOST_SCATTER:
                found[view.name] = f"misses a typical feature's total by a factor of {scatter:,.1f}"
    return found


def _fitted_means(problem: Problem, factors: Factors, number: int) -> Array:
    """By feature."""
    view, (loadings, scales) = problem.views[number], factors.of_view(number)
    scores = factors.scores[problem.places[number]]
    if scales is None:
        return np.asarray(loadings @ scores.mean(axis=0, dtype=float))
    sums = group_totals(scores.astype(float), view.groups, len(scales))
    return np.asarray((scales * (sums @ loadings.T)).sum(axis=0) / len(scores))


def inflation_note(view: str, how_far: str, was_refitted: bool) -> Note:
    """Why "auto" took KL after all or, if the caller named the loss, a warning."""
    cause = f"The counts are too erratic for the negative binomial, whose fit {how_far}."
    if was_refitted:
        return Note(view, "loss", f"{cause} KL was used instead.")
    return Note(view, "loss", f'{cause} Use loss="kl".', "warning")
