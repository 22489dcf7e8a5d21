"""Which factors belong to one view alone."""

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.fit.nmf.problem import Factors, Problem


def allowed_loadings(problem: Problem, free: Factors) -> Array:
    """Views x factors. Each view takes as its own the factors of a free fit that the other views need least."""
    from scipy.optimize import linear_sum_assignment

    # Variation, not size: a factor may carry another view's baseline without telling anything about it.
    held = np.array(
        [
            weight * _spread(free.scores[places]) * np.sum(np.square(own) * _precision(view), axis=0)
            for view, weight, places, own in zip(
                problem.views, problem.weights, problem.places, free.loadings, strict=True
            )
        ]
    )
    own_share = np.nan_to_num(ratio(held, held.sum(axis=0)), nan=1.0)
    owners = np.repeat(np.arange(len(held)), list(problem.settings.specific_rank.values()))
    slots, factors = linear_sum_assignment(own_share[owners], maximize=True)
    allowed = np.ones(held.shape, bool)
    allowed[:, factors] = False
    allowed[owners[slots], factors] = True
    return allowed


def _spread(scores: Array) -> Array:
    return np.asarray(len(scores) * scores.var(axis=0, dtype=float))


def _precision(view) -> Array:
    return np.nan_to_num(
        ratio(1.0, view.loss.variance(np.where(view.feature_means > 0, view.feature_means, 1)))
    )[:, None]
