"""The order of a fit's factors."""

from collections.abc import Mapping

import numpy as np

from factorcheck.align.study import AlignedView
from factorcheck.core.losses import Loss
from factorcheck.core.types import Array
from factorcheck.fit.inputs import FitInput
from factorcheck.passes.tables import group_energies
from factorcheck.variance.shares import factor_terms, pool


def share_order(
    inputs: FitInput, scores: Array, loadings: Mapping[str, Array], losses: Mapping[str, Loss], weighting: str
) -> Array:
    """The factors of a fit without intercepts, by falling headline share, pooled as `decompose` pools it."""
    terms = []
    for name, view in inputs.views.items():
        columns, groups = np.arange(len(view.features)), np.zeros(len(view.rows), np.intp)
        aligned = AlignedView(
            name, view.matrix, view.rows, view.features, columns, columns,
            scores[view.rows], loadings[name], np.zeros((1, len(columns))), groups, losses[name],
        )  # fmt: skip
        aligned.memo["summary"] = view.summary
        terms.append(factor_terms(group_energies(aligned)[0]))
    return np.argsort(-pool(terms)[weighting]["deviance_share"], kind="stable")
