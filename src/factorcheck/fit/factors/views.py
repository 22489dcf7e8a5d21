"""The data in standard units, and the two passes that each iteration makes over them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.factors import gaps, kernels
from factorcheck.fit.factors.packed import triangle
from factorcheck.fit.inputs import FitInput, FitView
from factorcheck.matrix.blocks import Blocks
from factorcheck.matrix.standardised import StandardisedView
from factorcheck.matrix.tiles import group_totals
from factorcheck.stats.moments import Summary

#: The least noise of any feature, as a part of its variance: an exact fit would weigh infinitely.
NOISE_FLOOR = 1e-4
#: The largest of n Gaussian values holds about 2 log(n) / n of their variance; twice that is still usual.
USUAL_REACH = 4
#: The noise of a feature that is all one entry: more than its variance, so that fitting it gains little.
LONE_NOISE = 2
#: Among a handful of samples any entry is usual, so the excess is taken as a part of no less than this.
LEAST_ROOM = 0.1
#: Each block returns sums for every feature, so few large blocks beat many small ones.
BLOCK_ENTRIES = 2**21


class ScoreSums(NamedTuple):
    """What the loadings need of the scores, centred over each feature's observed samples."""

    #: Factors x features: inner products with the data.
    cross: Array
    #: Packed second moments, and groups x factors of means: by feature, or once where nothing is missing.
    grams: Array
    means: Array


@dataclass(frozen=True, eq=False)
class GaussianView:
    """The rows of a view that hold data and its features that vary, with group means 0 and variance 1."""

    name: str
    data: StandardisedView
    #: The same blocks with their masks, if there are gaps.
    masked: Blocks | None
    #: For each row, its position among all samples.
    rows: Array
    #: For each feature, its position in the view, and its standard deviation in the data's units.
    columns: Array
    spread: Array
    #: Groups x features: the observed entries.
    counts: Array
    #: For each feature, the part of its variance that counts as noise however well it is fitted.
    least_noise: Array

    @classmethod
    def of(cls, view: FitView, groups: Array) -> "GaussianView":
        """`groups` holds the group number of each sample. Some feature of `view` must vary."""
        summary = view.summary
        kept, columns = np.flatnonzero(summary.row_count), np.flatnonzero(summary.total_ss)
        counts, means, unstored = (
            np.array([getattr(group, name)[columns] for group in summary.groups])
            for name in ("count", "mean", "unstored")
        )
        spread = np.sqrt(summary.total_ss[columns] / _degrees_of_freedom(counts))
        rows, matrix = view.rows[kept], view.matrix.select(kept, columns)
        data = StandardisedView.of(
            matrix,
            np.float32,
            spread,
            means=means,
            unstored=unstored,
            groups=groups[rows],
            block_entries=BLOCK_ENTRIES,
        )
        has_gaps = counts.sum() < len(kept) * len(columns)
        masked = data.blocks.map(gaps.MaskedBlock.of, data.groups) if has_gaps else None
        return cls(view.name, data, masked, rows, columns, spread, counts, _least_noise(summary, columns))

    @property
    def has_gaps(self) -> bool:
        """Whether any entry of these rows and features is missing."""
        return self.masked is not None

    @property
    def degrees_of_freedom(self) -> Array:
        """By feature. In standard units they are also its sum of squares."""
        return _degrees_of_freedom(self.counts)

    def cross(self, scores: Array) -> Array:
        """Factors x features: the inner products of all samples' `scores` with the centred data."""
        return np.ascontiguousarray(self.data.transposed_times(scores[self.rows]).T)

    def score_sums(self, scores: Array, covariances: Array, kinds: Array) -> ScoreSums:
        """The sums for scores whose packed `covariances` are, for each sample, the row that `kinds` names."""
        own, kinds, layout = scores[self.rows], kinds[self.rows], triangle(scores.shape[1])
        if self.masked is not None:
            sums = self.masked.fold(gaps.score_sums, own, covariances[kinds]).sums
            cross, grams = np.ascontiguousarray(self.data.centred(sums["cross"], own).T), sums["grams"]
            absent = np.zeros_like(cross)
            totals = np.array([sums.get(group, absent) for group in range(len(self.counts))])
        else:
            uncertainty = np.bincount(kinds, minlength=len(covariances)) @ covariances
            cross, grams = self.cross(scores), (layout.pack(own.T @ own) + uncertainty)[:, None]
            totals = group_totals(own, self.data.groups, len(self.counts))[:, :, None]
        means = totals / np.maximum(self.counts[:, None, : grams.shape[1]], 1)
        for total, mean in zip(totals, means, strict=True):
            kernels.centre_grams(grams, total, mean, layout.places)
        return ScoreSums(cross, grams, means)


@dataclass(frozen=True, eq=False)
class FactorInput:
    """The data, prepared once for any number of fits."""

    inputs: FitInput
    #: The views in which something varies.
    views: list[GaussianView]

    @classmethod
    def of(cls, inputs: FitInput) -> "FactorInput":
        """Laid out for the solver."""
        varying = [view for view in inputs.views.values() if view.summary.total_ss.any()]
        return cls(inputs, [GaussianView.of(view, inputs.codes) for view in varying])

    @cached_property
    def n_entries(self) -> float:
        """The observed entries of the features that vary."""
        return float(sum(view.counts.sum() for view in self.views))

    @cached_property
    def is_complete(self) -> bool:
        """Whether every sample with any data has all of them."""
        width = sum(len(view.columns) for view in self.views)
        return bool(self.n_entries == self.inputs.is_observed.sum() * width)

    @property
    def max_rank(self) -> int:
        """The most factors that are left to find once the means are fitted."""
        sizes = np.bincount(self.inputs.codes, self.inputs.is_observed)
        return min(int(_degrees_of_freedom(sizes)), sum(len(view.columns) for view in self.views))


def _least_noise(summary: Summary, columns: Array) -> Array:
    """More noise is assumed where one entry holds more of a feature's variance than Gaussian values would.

    Otherwise a feature found in a single sample would repay a whole factor for that sample.
    """
    by_group = [np.maximum(own.highest - own.mean, own.mean - own.lowest) for own in summary.groups]
    reach, count = np.max(by_group, axis=0), summary.overall.count[columns]
    usual = USUAL_REACH * np.log(count) / count
    excess = np.maximum(np.square(reach[columns]) / summary.total_ss[columns] - usual, 0)
    return np.asarray(NOISE_FLOOR + LONE_NOISE * np.square(excess / np.maximum(1 - usual, LEAST_ROOM)))


def _degrees_of_freedom(counts: Array) -> Array:
    return np.asarray(np.maximum(counts - 1, 0).sum(axis=0))
