"""The order of a fit's factors."""

from collections.abc import Mapping

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families import Family
from factorcheck.fit.inputs import FitInput
from factorcheck.model.predictor import Predictor
from factorcheck.results.variance.shares import factor_terms, pool


def share_order(
    inputs: FitInput,
    scores: Array,
    loadings: Mapping[str, Array],
    losses: Mapping[str, Family],
    weighting: str,
) -> Array:
    """The factors of a fit without intercepts, by falling headline share, pooled as `decompose` pools it."""
    terms = [
        factor_terms(view.sums(Predictor.of(losses[name], scores, loadings[name])).energies[0])
        for name, view in inputs.views.items()
    ]
    return np.argsort(-pool(terms)[weighting]["deviance_share"], kind="stable")
