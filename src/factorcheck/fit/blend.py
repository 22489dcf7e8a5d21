"""Imputed values as a blend of the fit and the feature means at the sample's depth.

A fit to few or noisy data predicts worse than those means. A shallow sample's means are lowered in full, but
a high depth can come of a few large values and counts only in part. Hidden entries set the shares.
"""

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.model.objective import Blend

#: In standard deviations, the most that one value counts for in a sample's depth.
LARGEST_DEVIATION = 6.0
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
    plain = np.maximum(1 + np.nan_to_num(ratio(gains, information)), 0)
    trust = information / (1 + information)
    return np.where(plain < 1, plain**trust, 1 + trust * (plain - 1))


def blended(blend: Blend, fit: Array, values: Array) -> Array:
    """The prediction for rows with these `values` and this `fit`."""
    means = np.array(blend.means)
    depth = depths(values, means, np.array(blend.spreads))
    least, beyond = np.outer(np.minimum(depth, 1), means), np.outer(np.maximum(depth - 1, 0), means)
    return np.asarray(least + blend.of_fit * (fit - least) + blend.of_depth * beyond)


def best_shares(wanted: Array, by_fit: Array, by_depth: Array) -> tuple[float, float]:
    """The shares of two predictions, of at most 1 in all. All three are differences from one baseline."""
    first, second = np.triu_indices(STEPS + 1)
    of_fit, of_depth = first / STEPS, (second - first) / STEPS
    # What an entry's squared error gains under each pair of shares is linear in these five products.
    products = np.array([by_fit * wanted, by_depth * wanted, by_fit**2, by_depth**2, by_fit * by_depth])
    multiples = np.array([-2 * of_fit, -2 * of_depth, of_fit**2, of_depth**2, 2 * of_fit * of_depth])
    variances = np.sum(multiples * (np.cov(products, bias=True) @ multiples), axis=0) / len(wanted)
    best = np.argmin(products.mean(axis=1) @ multiples + CAUTION * np.sqrt(np.maximum(variances, 0)))
    return float(of_fit[best]), float(of_depth[best])
