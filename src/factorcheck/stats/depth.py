"""The baseline that knows each sample's depth and each feature's rate, and nothing else."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from factorcheck.core.numerics import centre_within, ratio
from factorcheck.core.types import Array
from factorcheck.matrix.blocks import Partial
from factorcheck.matrix.tiles import dense_tiles
from factorcheck.model.predictor import Predictor
from factorcheck.stats.flat import flat_scores
from factorcheck.stats.moments import Summary
from factorcheck.stats.scan import FitBlock, Kernel, Scanned


def has_depth(predictor: Predictor) -> bool:
    """Whether the view's samples have a depth: their size factor or, for counts, their total."""
    return predictor.size_factors is not None or predictor.family.describes_counts


@dataclass(frozen=True)
class DepthBaseline:
    """The fit `depth_i * rate_j`. Arrays have one row for each sample group."""

    rates: Array
    #: The rates of all groups together; None if there is one group.
    pooled_rates: Array | None
    #: The mean score of each component over the samples with any depth; per unit of depth without a link.
    score_means: Array
    #: For each component, how far fitted size factors follow it. That counts as a part of its loadings.
    size_slopes: Array

    @classmethod
    def of(
        cls, predictor: Predictor, summary: Summary, scan: Callable[[Kernel], Scanned]
    ) -> tuple["DepthBaseline", dict[int, Array]]:
        """With it, by group, features x components: how far each feature's gaps move `score_means`."""
        depths = summary.row_total if predictor.known_depths is None else predictor.known_depths
        terms = _row_terms(predictor, np.where(summary.row_count > 0, depths, 0.0))
        whole = np.array(
            [terms[predictor.groups == group].sum(axis=0) for group in range(len(summary.groups))]
        )
        score_means = whole[:, 2:] / np.maximum(whole[:, 1:2], 1)
        totals = np.array([group.count * group.mean for group in summary.groups])
        observed_depths, drifts = np.tile(whole[:, :1], totals.shape[1]), {}
        if summary.has_scattered_gaps:
            for group, sums in scan(_sum_observed).groups.items():
                own = sums["observed"]
                observed_depths[group] = own[:, 0]
                drifts[group] = np.nan_to_num(ratio(own[:, 2:], own[:, 1:2]) - score_means[group])
        pooled = np.nan_to_num(ratio(totals.sum(axis=0), observed_depths.sum(axis=0)))
        rates = np.nan_to_num(ratio(totals, observed_depths))
        return cls(
            rates, pooled if len(rates) > 1 else None, score_means, _size_slopes(predictor, terms)
        ), drifts

    def scores(self, block: FitBlock) -> tuple[Array, Array]:
        """The block's centred scores, and what multiplies the mean that was taken off each row."""
        levers = block.depths if block.family.link.is_identity else np.ones(len(block.depths))
        return block.flat.scores - np.outer(levers, self.score_means[block.group]), levers


def _size_slopes(predictor: Predictor, terms: Array) -> Array:
    """The regression of the size factors' corrections on the components, within groups."""
    sizes = predictor.size_factors
    if sizes is None or predictor.depths is None or not (used := terms[:, 0] * sizes > 0).any():
        return np.zeros(terms.shape[1] - 2)
    corrections = np.log(sizes[used] / terms[used, 0])
    centred = centre_within(np.column_stack([corrections, terms[used, 2:]]), predictor.groups[used])
    return np.asarray(np.linalg.lstsq(centred[:, 1:], centred[:, 0])[0])


def _row_terms(predictor: Predictor, depths: Array) -> Array:
    """Rows x (the depth, 1, each component's score); all 0 for a row without depth."""
    scores = flat_scores(predictor)
    if predictor.family.link.is_identity:
        scores = ratio(scores, depths[:, None])
    return np.where(depths[:, None] > 0, np.column_stack([depths, np.ones(len(depths)), scores]), 0.0)


def _sum_observed(block: FitBlock) -> Partial:
    terms = _row_terms(block.predictor, block.depths)
    if sparse.issparse(block.x):
        gaps = block.stored_gaps
        terms[gaps.sum(axis=1) == block.x.shape[1]] = 0.0
        return Partial({"observed": terms.sum(axis=0) - gaps.T @ terms})
    return Partial({"observed": sum((~np.isnan(x)).T @ terms[rows] for rows, x in dense_tiles(block.x))})
