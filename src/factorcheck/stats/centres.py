"""What the first pass gives the second: the centres of the data, of the scores and of fitted matrices."""

from dataclasses import dataclass

import numpy as np

from factorcheck.core.types import Array
from factorcheck.model.predictor import Predictor
from factorcheck.stats.depth import DepthBaseline
from factorcheck.stats.flat import flat_scores
from factorcheck.stats.moments import Summary
from factorcheck.stats.scan import FitBlock, Scanned

#: With raw sums of squares up to this many times the centred ones, centring a product costs two digits.
SMALL_MEANS = 1e4


@dataclass(frozen=True)
class Centres:
    """Arrays have one row per sample group."""

    means: Array
    #: The means of the features that have no unstored zeros, else 0: what sparse data can be shifted by.
    shifts: Array
    #: A group's scores are centred as `(z - score_anchors) - score_shifts`, so that constants become 0.
    score_anchors: Array
    score_shifts: Array
    part_means: Array
    is_complete: bool
    #: Whether the means are small enough to be taken off after a product, at the cost of two digits at most.
    has_small_means: bool
    #: Whether the unstored zeros hold enough of the null loss to be summed by subtraction, or save much time.
    has_many_zeros: bool
    depth: DepthBaseline | None

    @classmethod
    def of(
        cls, predictor: Predictor, summary: Summary, part_totals: Scanned | None, depth: DepthBaseline | None
    ) -> "Centres":
        """The centres of a view's data, scores and fitted matrices."""
        means = np.array([group.mean for group in summary.groups])
        shifts = np.where([group.unstored == 0 for group in summary.groups], means, 0.0)
        all_scores = flat_scores(predictor)
        anchors, offsets = np.zeros((2, len(means), all_scores.shape[1]))
        part_means = np.zeros((len(means), len(predictor.parts), means.shape[1]))
        for group in np.unique(predictor.groups[summary.row_count > 0]):
            scores = all_scores[(predictor.groups == group) & (summary.row_count > 0)]
            anchors[group] = scores[0]
            scores -= anchors[group]
            offsets[group] = scores.mean(axis=0)
            if part_totals is not None:
                counts = np.maximum(summary.groups[group].count, 1)
                part_means[group] = part_totals.groups[group]["parts"] / counts
        small = bool(summary.overall.raw_ss.sum() <= SMALL_MEANS * summary.total_ss.sum())
        zeros = bool(2 * summary.overall.unstored.sum() > summary.overall.count.sum())
        return cls(
            means, shifts, anchors, offsets, part_means, summary.is_complete, small, zeros or small, depth
        )

    def scores(self, block: FitBlock) -> Array:
        """The block's scores, centred."""
        anchored: Array = block.flat.scores - self.score_anchors[block.group]
        return np.asarray(anchored - self.score_shifts[block.group])
