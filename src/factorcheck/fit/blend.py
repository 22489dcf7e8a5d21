"""Imputed values as a blend of the fit, the feature means at the sample's depth, and the plain means.

A fit to few or noisy data predicts worse than either of the simpler two. Hidden entries set the shares.
"""

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.model.objective import Blend

#: In standard deviations, the most that one value counts for in a sample's depth.
LARGEST_DEVIATION = 6.0
#: The plain means are lowered to this multiple of a shallow sample's depth. A sample whose largest value is
#: missing looks shallow too, so they are not lowered all the way.
DEPTH_MARGIN = 2.0
#: The shares are sought in this many steps from 0 to 1.
STEPS = 20
#: A gain over the means counts less this many of its standard errors: a few entries often hold all of it.
CAUTION = 1.0


def depths(values: Array, means: Array, spreads: Array) -> Array:
    """Each row's multiple of the means, by weighted regression with a prior at 1. NaN is missing.

    Below 1 the prior acts on the log, since a shallow sample is as much less noisy as it is shallow.
    """
    precision = np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0)
    deviations, slopes = np.minimum((values - means) * precision, LARGEST_DEVIATION), means * precision
    is_seen = ~np.isnan(deviations)
    gains, information = np.where(is_seen, deviations, 0) @ slopes, is_seen @ np.square(slopes)
    plain, trust = 1 + np.nan_to_num(ratio(gains, information)), information / (1 + information)
    # A sample that lacks the usual features but is rich in others is not shallow.
    by_total = np.nan_to_num(ratio(np.where(is_seen, values, 0).sum(axis=1), is_seen @ means), nan=1.0)
    low = np.clip(np.maximum(plain, by_total), 0, 1) ** trust
    return np.asarray(np.where(plain < 1, low, 1 + trust * (plain - 1)))


def depth_levels(depth: Array) -> tuple[Array, Array, Array]:
    """As multiples of the means: what stands for the plain ones, and what a low and a high depth add."""
    plain = np.minimum(DEPTH_MARGIN * depth, 1)
    return plain, np.minimum(depth, 1) - plain, np.maximum(depth - 1, 0)


def blended(blend: Blend, fit: Array, values: Array) -> Array:
    """The prediction for rows with these `values` and this `fit`."""
    means = np.array(blend.means)
    plain, low, high = depth_levels(depths(values, means, np.array(blend.spreads)))
    levels = (1 - blend.of_fit) * plain + blend.of_low_depth * low + blend.of_high_depth * high
    return np.asarray(blend.of_fit * fit + np.outer(levels, means))


def best_shares(wanted: Array, predictions: Array) -> Array:
    """Of the fit, a low depth and a high one. All are differences from the plain means.

    An entry has only one kind of depth, so either may have all that the fit leaves.
    """
    steps = np.indices((STEPS + 1,) * 3).reshape(3, -1)
    shares = steps[:, steps[0] + steps[1:].max(axis=0) <= STEPS] / STEPS
    # What an entry's squared error gains under each set of shares is linear in these products.
    one, other = np.triu_indices(len(predictions))
    products = np.vstack([predictions * wanted, predictions[one] * predictions[other]])
    multiples = np.vstack([-2 * shares, (1 + (one != other))[:, None] * shares[one] * shares[other]])
    variances = np.sum(multiples * (np.cov(products, bias=True) @ multiples), axis=0) / len(wanted)
    costs = products.mean(axis=1) @ multiples + CAUTION * np.sqrt(np.maximum(variances, 0))
    return np.asarray(shares[:, np.argmin(costs)])
