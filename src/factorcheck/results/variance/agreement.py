"""Whether two views, each on its own, place the samples alike along a factor."""

from itertools import combinations

import numpy as np
import pandas as pd

from factorcheck.core.numerics import ratio, unit_columns
from factorcheck.core.types import Array
from factorcheck.matrix.blocks import gather
from factorcheck.study.aligned import AlignedView, Study
from factorcheck.study.subsample import sample_priority, subsample

#: A correlation over this many samples is known to about 0.015.
MOST_SAMPLES = 5000


def agreement_table(study: Study, present: Array, active: Array, seed: int = 0) -> pd.DataFrame:
    """By (factor, view, other). `present` and `active` are views x factors; absent factors give NaN."""
    priority = sample_priority(len(study.samples), seed)
    views = list(study.views.values())
    records = []
    for (first, view), (second, other) in combinations(enumerate(views), 2):
        rows, other_rows = study.common_rows(view, other)
        width = max(len(view.features), len(other.features))
        kept = subsample(
            priority[view.rows[rows]], np.arange(len(rows)), width, min(2**23, MOST_SAMPLES * width)
        )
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
    index = pd.MultiIndex(
        list(levels.values()), [table.pop(level).astype(int) for level in levels], names=list(levels)
    )
    return table.astype({"correlation": float}).set_axis(index)


def scores_from_view(view: AlignedView, rows: Array, present: Array) -> Array:
    """Least-squares scores of the `present` factors from this view's observed entries alone; others are 0.

    Features are weighted as the loss weighs them at their means. The model's own scores are never read.
    """
    summary = view.summary
    null_eta = view.family.link(summary.overall.mean)
    informative = summary.total_ss > 0
    root_weight = np.sqrt(np.where(informative, view.family.information(null_eta), 0.0))
    working = gather(view.matrix, rows)
    working -= np.array([group.mean for group in summary.groups])[view.groups[rows]]
    working *= np.nan_to_num(ratio(root_weight, view.family.link.slope(null_eta)))
    loadings = view.loadings[:, present] * root_weight[:, None]
    loadings = np.nan_to_num(ratio(loadings, np.linalg.norm(loadings, axis=0)))

    missing = np.isnan(working)
    working[missing] = 0.0
    gram, products = loadings.T @ loadings, working @ loadings
    solved = products @ np.linalg.pinv(gram, rcond=1e-10, hermitian=True)
    for row in np.flatnonzero(missing.any(axis=1)):
        unseen = loadings[missing[row]]
        solved[row] = np.linalg.pinv(gram - unseen.T @ unseen, rcond=1e-10, hermitian=True) @ products[row]
    scores = np.zeros((len(rows), len(present)))
    scores[:, present] = solved
    return scores
