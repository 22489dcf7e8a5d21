"""The loss that a model expects of each feature and each sample, where its family fixes a distribution.

Unlike the loss itself, it has no shortcut over the zeros of a sparse view. A large one is therefore sampled:
the loss per unit of fit varies little, and the totals of the fit are known exactly.
"""

from dataclasses import dataclass

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.blocks import Partial
from factorcheck.matrix.tiles import tile_spans
from factorcheck.model.predictor import Predictor
from factorcheck.stats.moments import Summary
from factorcheck.stats.scan import FitBlock, Scanned

#: Up to this many entries, all are visited: it takes about a tenth of a second.
EXACT_ENTRIES = 2**26
#: Beyond, a sample is judged by about this many features, and a feature by at least this many samples.
SAMPLED_FEATURES, SAMPLED_ROWS = 1024, 4096
#: A very wide view has fewer rows sampled, down to `FEWEST_ROWS`, to keep within this many entries.
SAMPLED_ENTRIES, FEWEST_ROWS = 2**27, 1024


@dataclass(frozen=True)
class SampledEntries:
    """Some features of all rows, and all features of every `stride`-th row."""

    columns: Array
    #: How many features each of `columns` stands for; 0 for those that stand for themselves alone.
    weights: Array
    stride: int

    @classmethod
    def of(cls, matrix: Matrix, predictor: Predictor, summary: Summary) -> "SampledEntries | None":
        """None where every entry is visited, here or by the other sums."""
        n, p = matrix.shape
        skips_zeros = matrix.is_sparse and predictor.is_nonnegative and predictor.family.is_linear_at_zero
        if (
            not skips_zeros
            or n * p <= EXACT_ENTRIES
            or p <= 2 * SAMPLED_FEATURES
            or summary.has_scattered_gaps
        ):
            return None
        order = np.argsort(summary.overall.mean, kind="stable")
        # The root gives the rare features, which differ most between samples, more than their share.
        sizes = np.sqrt(summary.overall.mean[order]) + np.finfo(float).tiny
        chances = np.minimum(sizes / sizes.sum() * SAMPLED_FEATURES, 1.0)
        chances[-SAMPLED_FEATURES // 4 :] = 1.0
        taken = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
        weights = np.where(chances[taken] < 1, 1 / chances[taken], 0.0)
        n_rows = min(SAMPLED_ROWS, max(SAMPLED_ENTRIES // p, FEWEST_ROWS))
        return cls(order[taken], weights, max(min(p // SAMPLED_FEATURES, n // n_rows), 1))


def sum_expected(with_outliers: bool, sampled: SampledEntries | None, block: FitBlock) -> Partial:
    """For `expected_losses`."""
    n_rows, n_features = block.x.shape
    by_feature, by_row = np.zeros(n_features), np.empty(n_rows)
    if with_outliers or not block.zeros_are_summable:
        for rows, tile in block.shared_tiles(with_outliers):
            values = block.family.expected_loss(tile.mean)
            if tile.gaps is not None:
                values[tile.gaps] = 0.0
            by_feature += values.sum(axis=0)
            by_row[rows] = values.sum(axis=1)
        return Partial({"expected": by_feature}, {"expected": by_row})
    values, columns, pointers = block.stored
    gaps = np.flatnonzero(np.isnan(values))
    gap_rows = np.searchsorted(pointers, gaps, side="right") - 1
    if sampled is not None:
        return _from_sample(block.flat, sampled, np.flatnonzero(np.bincount(gap_rows, minlength=n_rows) == 0))
    for start, stop in tile_spans(block.x.shape):
        values = block.family.expected_loss(block.flat.mean(slice(start, stop)))
        own = slice(*np.searchsorted(gap_rows, [start, stop]))
        values[gap_rows[own] - start, columns[gaps[own]]] = 0.0
        by_feature += values.sum(axis=0)
        by_row[start:stop] = values.sum(axis=1)
    return Partial({"expected": by_feature}, {"expected": by_row})


def _from_sample(fit: Predictor, sampled: SampledEntries, observed: Array) -> Partial:
    intercepts, family = fit.intercepts[fit.groups[0]], fit.family
    narrow, by_row = fit.select(None, sampled.columns), np.empty(len(fit.scores))
    totals = fit.scores @ fit.loadings.sum(axis=0) + intercepts.sum()
    weights = np.column_stack([sampled.weights == 0, sampled.weights])
    for span in tile_spans((len(by_row), len(weights))):
        mean = narrow.mean(rows := slice(*span))
        (loss, rest_loss), (held, rest) = (family.expected_loss(mean) @ weights).T, (mean @ weights).T
        by_row[rows] = loss + np.maximum(totals[rows] - held, 0.0) * np.nan_to_num(ratio(rest_loss, rest))
    by_feature, short = np.zeros((3, len(intercepts))), fit.select(observed[:: sampled.stride])
    for span in tile_spans((len(short.scores), len(intercepts))):
        mean = short.mean(slice(*span))
        by_feature[:2] += family.expected_loss(mean).sum(axis=0), mean.sum(axis=0)
    by_feature[2] = fit.loadings @ fit.scores[observed].sum(axis=0) + len(observed) * intercepts
    return Partial({"expected": by_feature}, {"expected": by_row})


def expected_losses(sums: Scanned) -> tuple[Array, Array]:
    """By feature and by row."""
    by_feature = sums.total("expected")
    if by_feature.ndim == 2:
        by_feature = ratio(by_feature[0], by_feature[1]) * by_feature[2]
    return by_feature, sums.rows["expected"]
