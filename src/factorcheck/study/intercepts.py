"""The intercepts that minimise a view's loss, with its scores and loadings fixed."""

import numpy as np

from factorcheck.core.types import Array
from factorcheck.linalg.solver import Constraints, solve_scores
from factorcheck.linalg.terms import TransposedTerm
from factorcheck.study.aligned import AlignedView

#: A feature of zeros alone (or ones alone) has no finite optimum; it is fitted this close to its bound.
NEAR_BOUND = 1e-12
#: A last Newton step this small leaves an error of about 1e-10.
LAST_STEP = 1e-5


def group_means(view: AlignedView) -> Array:
    """Groups x features."""
    return np.array([group.mean for group in view.summary.groups])


def best_intercepts(view: AlignedView) -> Array:
    """Groups x features."""
    intercepts = means = group_means(view)
    has_optimum = np.array([group.count > 0 for group in view.summary.groups])
    if not view.family.is_quadratic:
        highest = view.family.mean_range[1] - NEAR_BOUND
        has_optimum &= (means > 0) & (means < highest)
        reach = np.abs(view.loadings) @ np.abs(view.scores).max(axis=0)
        intercepts = view.family.link(np.clip(means, NEAR_BOUND, highest))
        intercepts += np.where(has_optimum, 0.0, np.where(means > 0, reach, -reach))
    known, free = view.with_fit(intercepts=np.zeros_like(means)), Constraints(False, np.zeros(1), np.zeros(1))
    for group in np.flatnonzero(has_optimum.any(axis=1)):
        columns = np.flatnonzero(has_optimum[group])
        own = known.select(np.flatnonzero(view.groups == group), columns)
        term = TransposedTerm.of(own.matrix, own.predictor, np.ones((len(own.rows), 1)))
        start = intercepts[group, columns, None]
        intercepts[group, columns] = solve_scores([term], len(columns), free, start, LAST_STEP).scores[:, 0]
    return intercepts
