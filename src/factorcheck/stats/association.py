"""Tests of association between columns of results and one covariate. Arrays in, arrays out."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betainc, ndtr

from factorcheck.core.numerics import ratio, variation
from factorcheck.core.types import Array

#: A direction of a centred design with less than this of the design's size is rounding error.
NO_DIRECTION = 1e-8
#: Newton's method on a Cox model: its steps, the longest in log hazard ratios per SD, and the last.
COX_STEPS, COX_LONGEST_STEP, COX_TOLERANCE = 30, 1.0, 1e-8


def ranks_of(values: Array) -> Array:
    """By column, with ties averaged."""
    return np.asarray(pd.DataFrame(values).rank())


def level_means(values: Array, codes: Array) -> Array:
    """The mean row of each level. `codes` number the levels from 0, without gaps."""
    members = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
    return np.asarray((members @ values) / np.bincount(codes)[:, None])


def spearman(ranks: Array, other_ranks: Array) -> Array:
    """The correlation of each column of ranks with other ranks."""
    left, right = ranks - ranks.mean(axis=0), other_ranks - other_ranks.mean()
    return np.asarray(
        np.clip(ratio(right @ left, np.linalg.norm(left, axis=0) * np.linalg.norm(right)), -1, 1)
    )


def eta_squared(values: Array, codes: Array) -> Array:
    """The fraction of each column's variance that lies between the levels."""
    centred = values - values[0]
    centred -= centred.mean(axis=0)
    total = variation(np.square(centred).sum(axis=0), np.square(values).sum(axis=0))
    return np.asarray(
        np.minimum(ratio(np.bincount(codes) @ np.square(level_means(centred, codes)), total), 1)
    )


def f_test(explained: Array, used: int, left: int) -> Array:
    """The p-value of a fraction of variance, given the degrees of freedom that were used and are left."""
    if min(used, left) < 1:
        return np.full(len(explained), np.nan)
    return np.asarray(betainc(left / 2, used / 2, np.clip(1 - explained, 0, 1)))


def clustered_test(values: Array, covariate: Array, units: Array, is_categorical: bool) -> Array:
    """The p-value of numbers, or of category codes, where the rows of one unit are not independent.

    A unit's rows that agree in the covariate count once, by their mean. The units' means and the deviations
    from them are then tested apart, as in a split-plot analysis. If both can be, the smaller p is doubled.
    """
    pairs, cells = np.unique(np.column_stack([units, covariate]), axis=0, return_inverse=True)
    owners, design = pairs[:, 0].astype(np.intp), pairs[:, 1:]
    design = (design == np.unique(design)).astype(float) if is_categorical else design
    size, cell_means, design_means = (
        np.abs(design).max(),
        level_means(values, cells),
        level_means(design, owners),
    )
    deviations = cell_means - level_means(cell_means, owners)[owners]
    within = _regression_test(deviations, design - design_means[owners], len(design_means), size)
    if (design_means == design_means[0]).all():
        return within
    # Over rows: among a unit's cells, one rare row would make half of its mean, and so an outlier of it.
    means, design_means = level_means(values, units), level_means(design[cells], units)
    between = _regression_test(means - means.mean(axis=0), design_means - design_means.mean(axis=0), 1, size)
    return np.asarray(np.minimum(np.where(np.isnan(between + within), 1, 2) * np.fmin(between, within), 1))


def nested_test(values: Array, design_levels: Array, units: Array) -> Array:
    """The p-value of `units` beyond the levels that they are nested in."""
    left = values - level_means(values, design_levels)[design_levels]
    n_units = units.max() + 1
    return f_test(eta_squared(left, units), n_units - design_levels.max() - 1, len(units) - n_units)


def _regression_test(values: Array, design: Array, n_means: int, size: float) -> Array:
    basis, lengths, _ = np.linalg.svd(design, full_matrices=False)
    basis = basis[:, lengths > NO_DIRECTION * size * np.sqrt(len(design))]
    explained = ratio(np.square(basis.T @ values).sum(axis=0), np.square(values).sum(axis=0))
    return f_test(explained, basis.shape[1], len(values) - n_means - basis.shape[1])


def cox(values: Array, times: Array, events: Array) -> tuple[Array, Array]:
    """For each column alone: the log hazard ratio per SD, and its Wald p-value. Ties follow Efron.

    Both are NaN where the estimate runs off to infinity.
    """
    order = np.argsort(-times, kind="stable")
    z, events = ratio(values - values.mean(axis=0), values.std(axis=0, ddof=1))[order], events[order]
    moment = np.unique(-times[order], return_inverse=True)[1]
    at_risk = np.searchsorted(moment, moment[events], side="right") - 1
    ties = np.unique(moment[events], return_inverse=True)[1]
    # Of the events that share a time, this many have left the risk set by each one's turn.
    gone = (np.arange(len(ties)) - np.searchsorted(ties, ties))[:, None]
    beta = np.zeros(z.shape[1])
    for _ in range(COX_STEPS):
        eta = z * beta
        hazard = np.exp(eta - eta.max(axis=0))
        total, first, second = (
            np.cumsum(terms, axis=0)[at_risk] - gone * level_means(terms[events], ties)[ties]
            for terms in (hazard, hazard * z, hazard * z * z)
        )
        mean = ratio(first, total)
        information = (ratio(second, total) - mean * mean).sum(axis=0)
        step = ratio((z[events] - mean).sum(axis=0), information).clip(-COX_LONGEST_STEP, COX_LONGEST_STEP)
        beta += step
        if not (np.abs(step) > COX_TOLERANCE).any():
            break
    beta[np.abs(step) > COX_TOLERANCE] = np.nan
    return beta, 2 * ndtr(-np.abs(beta) * np.sqrt(np.maximum(information, 0)))
