"""Imputed values as a blend of the fit, the feature means at the sample's depth, and the plain means.

A fit to few or noisy data predicts worse than either of the simpler two. Hidden entries set the shares.
"""

import numpy as np

from factorcheck.core.types import Array
from factorcheck.model.objective import Blend

#: In standard deviations, the most that one value counts for in a sample's depth.
LARGEST_DEVIATION = 6.0
#: The shares are sought in this many steps from 0 to 1.
STEPS = 20
#: A gain over the means counts less this many of its standard errors: a few entries often hold all of it.
CAUTION = 1.0


def depths(values: Array, means: Array, spreads: Array) -> Array:
    """Each row's multiple of the means, by weighted regression with a prior at 1. NaN is missing."""
    precision = np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0)
    deviations, slopes = np.minimum((values - means) * precision, LARGEST_DEVIATION), means * precision
    is_seen = ~np.isnan(deviations)
    return np.asarray(1 + np.where(is_seen, deviations, 0) @ slopes / (1 + is_seen @ np.square(slopes)))


def blended(blend: Blend, fit: Array, values: Array) -> Array:
    """The prediction for rows with these `values` and this `fit`."""
    means = np.array(blend.means)
    beyond = depths(values, means, np.array(blend.spreads)) - 1
    return np.asarray(means + blend.of_fit * (fit - means) + blend.of_depth * np.outer(beyond, means))


def best_shares(wanted: Array, by_fit: Array, by_depth: Array) -> tuple[float, float]:
    """The shares of two predictions, of at most 1 in all. All three are differences from the means."""
    first, second = np.triu_indices(STEPS + 1)
    of_fit, of_depth = first / STEPS, (second - first) / STEPS
    # What an entry's squared error gains under each pair of shares is linear in these five products.
    products = np.array([by_fit * wanted, by_depth * wanted, by_fit**2, by_depth**2, by_fit * by_depth])
    multiples = np.array([-2 * of_fit, -2 * of_depth, of_fit**2, of_depth**2, 2 * of_fit * of_depth])
    variances = np.sum(multiples * (np.cov(products, bias=True) @ multiples), axis=0) / len(wanted)
    best = np.argmin(products.mean(axis=1) @ multiples + CAUTION * np.sqrt(np.maximum(variances, 0)))
    return float(of_fit[best]), float(of_depth[best])
