"""The order of a fit's factors."""

from collections.abc import Mapping

import numpy as np

from factorcheck.core.losses import Loss
from factorcheck.core.types import Array
from factorcheck.fit.inputs import FitInput
from factorcheck.passes.tables import group_energies
from factorcheck.variance.shares import factor_terms, pool


def share_order(
    inputs: FitInput, scores: Array, loadings: Mapping[str, Array], losses: Mapping[str, Loss], weighting: str
) -> Array:
    """The factors of a fit without intercepts, by falling headline share, pooled as `decompose` pools it."""
    terms, groups = [], np.zeros(len(scores), np.intp)
    for name, view in inputs.views.items():
        aligned = view.aligned(
            scores, loadings[name], np.zeros((1, len(view.features))), groups, losses[name]
        )
        terms.append(factor_terms(group_energies(aligned)[0]))
    return np.argsort(-pool(terms)[weighting]["deviance_share"], kind="stable")
