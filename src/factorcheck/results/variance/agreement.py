"""Whether two views, each on its own, place the samples alike along a factor."""

from itertools import combinations

import numpy as np
import pandas as pd

from factorcheck.core.numerics import ratio, unit_columns
from factorcheck.core.types import Array
from factorcheck.families import SQUARED_ERROR
from factorcheck.linalg.solver import Constraints, solve_scores
from factorcheck.linalg.terms import LossTerm
from factorcheck.model.predictor import Predictor
from factorcheck.study.aligned import AlignedView, Study
from factorcheck.study.intercepts import group_means
from factorcheck.study.subsample import Sampler

#: A correlation over this many samples is known to about 0.015.
MOST_SAMPLES = 5000
#: Wide views get fewer samples, so that the time is bounded.
MOST_ENTRIES = 2**23
#: On loadings of length 1, this picks the shortest scores where several fit equally well, and no more.
RIDGE = 1e-10


def agreement_table(study: Study, present: Array, active: Array) -> pd.DataFrame:
    """By (factor, view, other). `present` and `active` are views x factors; absent factors give NaN."""
    sampler, views = Sampler(study), list(study.views.values())
    records = []
    for (first, view), (second, other) in combinations(enumerate(views), 2):
        rows, other_rows = study.common_rows(view, other)
        width = max(len(view.features), len(other.features))
        kept = np.searchsorted(rows, sampler.rows(view, min(MOST_ENTRIES // width, MOST_SAMPLES), rows))
        correlation = np.full(len(study.factors), np.nan)
        if len(kept) > 2 and not study.model.parts:
            groups = view.groups[rows[kept]]
            own = unit_columns(scores_from_view(view, rows[kept], present[first]), groups)
            theirs = unit_columns(scores_from_view(other, other_rows[kept], present[second]), groups)
            correlation = (own * theirs).sum(axis=0)
        for k in range(len(study.factors)):
            both = bool(active[first, k] and active[second, k])
            records.append((k, first, second, correlation[k], len(kept), both))
    levels = {"factor": study.factors, "view": list(study.views), "other": list(study.views)}
    table = pd.DataFrame(sorted(records), columns=[*levels, "correlation", "n_samples", "active_in_both"])
    # Codes in the model's own order keep the index sorted, which pandas needs to look rows up quietly.
    codes = [table.pop(level).astype(int) for level in levels]
    index = pd.MultiIndex(list(levels.values()), codes, names=list(levels))
    return table.astype({"correlation": float}).set_axis(index)


def scores_from_view(view: AlignedView, rows: Array, present: Array) -> Array:
    """Least-squares scores of the `present` factors from this view's observed entries alone; others are 0.

    Features are weighted as the loss weighs them at their means. The model's own scores are never read.
    """
    summary, scores = view.summary, np.zeros((len(rows), len(present)))
    if not (rank := int(present.sum())):
        return scores
    null_eta = view.family.link(summary.overall.mean)
    slopes = np.where(summary.total_ss > 0, view.family.link.slope(null_eta), 0.0)
    weights = np.where(slopes > 0, np.nan_to_num(ratio(view.family.information(null_eta), slopes**2)), 0.0)
    loadings = view.loadings[:, present] * slopes[:, None]
    loadings = np.nan_to_num(ratio(loadings, np.sqrt(weights @ loadings**2)))
    order = np.argsort(rows)
    linearised = Predictor.of(SQUARED_ERROR, scores, loadings, group_means(view), view.groups[rows[order]])
    term = LossTerm(view.matrix.select(rows[order]), order, linearised, weights)
    ridge = Constraints(False, np.zeros(rank), np.full(rank, RIDGE))
    scores[:, present] = solve_scores([term], len(rows), ridge).scores
    return scores
