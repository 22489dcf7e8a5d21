"""A predictor with covariates, size factors or scales, as one product for each sample group.

The factors come first among the components, then the covariates' columns. Under the identity link the size
factors go into the scores and the scales into the loadings, so that every shortcut for `Z W' + b` holds; the
intercepts then grow with the size factors, and are a last component. Under another link the components are
those inside the link.
"""

from dataclasses import replace

import numpy as np

from factorcheck.core.types import Array
from factorcheck.model.predictor import Predictor


def flat_scores(predictor: Predictor) -> Array:
    """Rows x components."""
    scores = predictor.scores
    if predictor.covariates is not None:
        scores = np.column_stack([scores, predictor.covariates])
    if predictor.size_factors is not None and predictor.family.link.is_identity:
        scores = np.column_stack([scores, np.ones(len(scores))]) * predictor.size_factors[:, None]
    return np.ascontiguousarray(scores)


def flattened(predictor: Predictor, group: int) -> Predictor:
    """The components of one group's rows. Under the identity link it gives the same fit."""
    if predictor.is_plain:
        return predictor
    loadings, intercepts = predictor.loadings, predictor.intercepts[group]
    if predictor.coefficients is not None:
        loadings = np.column_stack([loadings, predictor.coefficients])
    if predictor.family.link.is_identity:
        if predictor.size_factors is not None:
            loadings, intercepts = np.column_stack([loadings, intercepts]), np.zeros(len(intercepts))
        if predictor.scales is not None:
            loadings, intercepts = (
                loadings * predictor.scales[group, :, None],
                intercepts * predictor.scales[group],
            )
    return replace(
        predictor,
        scores=flat_scores(predictor),
        loadings=np.ascontiguousarray(loadings),
        intercepts=np.broadcast_to(intercepts, predictor.intercepts.shape),
        covariates=None,
        coefficients=None,
        size_factors=None,
        scales=None,
    )


def common_loadings(predictor: Predictor) -> Array | None:
    """The components' loadings, if they are the same in all groups."""
    is_scaled = predictor.size_factors is not None or predictor.scales is not None
    if is_scaled and predictor.family.link.is_identity and len(predictor.intercepts) > 1:
        return None
    return flattened(predictor.select(slice(0)), 0).loadings
