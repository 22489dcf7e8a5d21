"""Tests of association between columns of results and one covariate. Arrays in, arrays out."""

import numpy as np
import pandas as pd
import scipy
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


class SplitPlot:
    """Tests numbers, or category codes, where the rows of one unit are not independent.

    A unit's rows that agree in the covariate form a cell, and count once. The units' means and the deviations
    from them are tested apart. If both can be, the smaller p is doubled. The two contrasts may point opposite
    ways, so each column of ranks is described by the one that gave its p.
    """

    def __init__(self, ranks: Array, covariate: Array, units: Array, is_categorical: bool) -> None:
        pairs, self._cells = np.unique(np.column_stack([units, covariate]), axis=0, return_inverse=True)
        owners, design = pairs[:, 0].astype(np.intp), pairs[:, 1:]
        design = (design == np.unique(design)).astype(float) if is_categorical else design
        self._ranks, self._owners, self._design = ranks, owners, design
        self._sizes, self._scale = np.bincount(self._cells), np.abs(design).max()
        cell_means, design_means = level_means(ranks, self._cells), level_means(design, owners)
        self._deviations = cell_means - level_means(cell_means, owners)[owners]
        self._design_deviations = design - design_means[owners]
        # Over rows: among a unit's cells, one rare row would make half of its mean, and so an outlier of it.
        self._means, self._design_means = level_means(ranks, units), self._by_unit(self._sizes)
        within = self._test(self._deviations, self._design_deviations, len(design_means))
        between = np.full(len(within), np.nan)
        if not (design_means == design_means[0]).all():
            means, across = (own - own.mean(axis=0) for own in (self._means, self._design_means))
            between = self._test(means, across, 1)
        least = np.fmin(between, within)
        self.p: Array = np.minimum(np.where(np.isnan(between + within), 1, 2) * least, 1)
        self.is_within: Array = within == least

    def eta_squared(self, values: Array) -> Array:
        """The fraction of the rows' variance that the contrast holds, of what the other one leaves."""
        between, within = np.square(self._partial_correlations(values, self._sizes))
        return np.asarray(np.where(self.is_within, within, between))

    def correlation(self) -> Array:
        """Of the ranks with the contrast, given the other one. Rows weigh as in the test, for its sign."""
        of_unit = self._sizes / np.bincount(self._owners, self._sizes)[self._owners]
        between = self._partial_correlations(self._ranks, of_unit)[0]
        within = self._partial_correlations(self._ranks, np.ones(len(of_unit)))[1]
        return np.asarray(np.where(self.is_within, within, between))

    def standings(self) -> Array:
        """Categories x columns: how high each lies in the contrast; NaN if it takes no part."""
        between = self._design_means.T @ self._means / self._design_means.sum(axis=0)[:, None]
        within = np.linalg.lstsq(self._design_deviations, self._deviations, NO_DIRECTION)[0]
        within[~self._design_deviations.any(axis=0)] = np.nan
        return np.asarray(np.where(self.is_within, within, between))

    def _by_unit(self, weights: Array) -> Array:
        """The design's mean in each unit, with a weight for each cell."""
        totals = level_means(self._design * weights[:, None], self._owners)
        return np.asarray(totals / level_means(weights[:, None], self._owners))

    def _explained(self, values: Array, design: Array) -> Array:
        basis, lengths, _ = np.linalg.svd(design, full_matrices=False)
        return np.asarray(basis[:, lengths > NO_DIRECTION * self._scale * np.sqrt(len(design))].T @ values)

    def _test(self, values: Array, design: Array, n_means: int) -> Array:
        along = self._explained(values, design)
        explained = ratio(np.square(along).sum(axis=0), np.square(values).sum(axis=0))
        return f_test(explained, len(along), len(values) - n_means - len(along))

    def _partial_correlations(self, values: Array, weights: Array) -> Array:
        """With the design's part between units and its part within them. Only numbers give them a sign."""
        by_row, root = (weights / self._sizes)[self._cells], np.sqrt(weights)[:, None]
        centred = values - np.average(values, 0, by_row)
        total = variation(by_row @ np.square(centred), by_row @ np.square(values))
        means, of_unit = root * level_means(centred, self._cells), self._by_unit(weights)[self._owners]
        parts = root * (of_unit - np.average(of_unit, 0, weights)), root * (self._design - of_unit)
        held = np.array([np.square(self._explained(means, part)).sum(axis=0) for part in parts])
        sizes = np.sqrt(np.minimum(ratio(held, total - held[::-1]), 1))
        return np.asarray(np.copysign(sizes, [part[:, 0] @ means for part in parts]))


def q_by_family(p: Array, families: Array) -> Array:
    """The least false discovery rate at which Benjamini and Bogomolov's (2014) two steps report each test.

    Families are chosen by Benjamini-Hochberg on their Simes p-values. Their tests are then adjusted within
    the family, at the rate times the fraction of families chosen. So no family's true hits carry a null one
    past the rate, as they do in one adjustment over all tests.
    """
    if not len(p):
        return np.zeros(0)
    within = pd.Series(p).groupby(families).transform(scipy.stats.false_discovery_control)
    simes = np.sort(within.groupby(families).min())
    # Either the families at least as sure as a test are enough for it, or the next one must be chosen too.
    chosen = np.searchsorted(simes, within, side="right")
    with_next = np.append(scipy.stats.false_discovery_control(simes), 1)[chosen]
    return np.asarray(np.minimum(within.to_numpy() * len(simes) / chosen, with_next))


def nested_test(values: Array, design_levels: Array, units: Array) -> Array:
    """The p-value of `units` beyond the levels that they are nested in."""
    left = values - level_means(values, design_levels)[design_levels]
    n_units = units.max() + 1
    return f_test(eta_squared(left, units), n_units - design_levels.max() - 1, len(units) - n_units)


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
