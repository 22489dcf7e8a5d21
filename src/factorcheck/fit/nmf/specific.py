"""Which factors belong to one view alone."""

from functools import partial

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.views import NmfView


def allowed_loadings(problem: Problem, free: Factors) -> Array:
    """Views x factors. Each view takes as its own the factors of a free fit that the others need least."""
    from scipy.optimize import linear_sum_assignment

    held = np.array(list(map(partial(_variation, free.scores), problem.views, problem.places, free.loadings)))
    held *= problem.weights[:, None]
    own_share = np.nan_to_num(ratio(held, held.sum(axis=0)), nan=1.0)
    owners = np.repeat(np.arange(len(held)), list(problem.settings.specific_rank.values()))
    slots, factors = linear_sum_assignment(own_share[owners], maximize=True)
    allowed = np.ones(held.shape, bool)
    allowed[:, factors] = False
    allowed[owners[slots], factors] = True
    return allowed


def _variation(scores: Array, view: NmfView, places: Array, loadings: Array) -> Array:
    """What each factor varies by in a view. Its size would not do: it may only carry the view's baseline."""
    return np.asarray(
        len(places) * scores[places].var(axis=0, dtype=float) * (view.precision @ np.square(loadings))
    )
