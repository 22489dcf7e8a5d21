"""Each sample's fitted total, divided among the factors of a non-negative model."""

from collections.abc import Sequence

import numpy as np

from factorcheck.core.errors import InputError
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.model.predictor import Predictor


class NoUsagesError(InputError, AttributeError):
    """An AttributeError too, so that `hasattr` and editors can look at any model."""


def usage_shares(fits: Sequence[Predictor], unknown: Sequence[Array]) -> Array:
    """Samples x factors, over views with the same scores. A sample that is fitted as 0 has NaN.

    `unknown` holds each view's `Model.unknown_entries`, which count for nothing.
    """
    totals = np.zeros(fits[0].scores.shape)
    for fit, is_unknown in zip(fits, unknown, strict=True):
        if fit.parts or not fit.family.link.is_identity or min(fit.scores.min(), fit.loadings.min()) < 0:
            raise NoUsagesError(
                "Usages divide a sample's total among factors that add up to it, so they need non-negative "
                "scores and loadings without a link, as fit_nmf gives. Use this model's `scores`."
            )
        sums = ((~is_unknown * (1.0 if fit.scales is None else fit.scales)) @ fit.loadings)[fit.groups]
        totals += fit.scores * sums * (1.0 if fit.size_factors is None else fit.size_factors[:, None])
    return np.asarray(ratio(totals, totals.sum(axis=1, keepdims=True)))
