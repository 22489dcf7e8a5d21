"""A Gaussian view in standard units, and the two passes that each iteration makes over it."""

from dataclasses import dataclass

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.fit.factors import gaps
from factorcheck.fit.factors.known import KnownDesign, ScoreSums
from factorcheck.fit.factors.packed import triangle
from factorcheck.fit.inputs import FitView
from factorcheck.matrix.blocks import Blocks
from factorcheck.matrix.standardised import StandardisedView
from factorcheck.matrix.tiles import group_totals
from factorcheck.stats.moments import Summary

#: The least noise of any feature, as a part of its variance: an exact fit would weigh infinitely.
NOISE_FLOOR = 5e-5
#: The largest of n Gaussian values holds about 2 log(n) / n of their variance; twice that is still usual.
USUAL_REACH = 4
#: The noise of a feature that is all one entry: more than its variance, so that fitting it gains little.
LONE_NOISE = 2
#: Among a handful of samples any entry is usual, so the excess is taken as a part of no less than this.
LEAST_ROOM = 0.1
#: Each block returns sums for every feature, so few large blocks beat many small ones.
BLOCK_ENTRIES = 2**21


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
    #: By feature. In standard units they are also the sum of squares that the known terms leave.
    degrees_of_freedom: Array
    #: Rows x columns.
    covariates: Array

    @staticmethod
    def informative(view: FitView) -> Array:
        """The positions of the features that vary within groups."""
        return np.flatnonzero(view.summary.total_ss)

    @classmethod
    def of(cls, view: FitView, known: KnownDesign, columns: Array) -> "GaussianView":
        """Of the features at `columns`."""
        degrees = np.maximum(sum(np.maximum(group.count[columns] - 1, 0) for group in view.summary.groups), 1)
        squares = np.where(view.summary.total_ss > 0, view.summary.total_ss, 1.0)[columns]
        plain = cls._in_units(view, known, columns, np.sqrt(squares / degrees), degrees)
        if not known.columns.size:
            return plain
        kinds = np.zeros(len(known.codes), int)
        sums = plain.score_sums(np.empty((len(kinds), 0)), np.empty((1, 0)), kinds)
        left = np.maximum(1 - sums.covariate_squares / degrees, NOISE_FLOOR)
        degrees = np.maximum(degrees - np.count_nonzero(sums.inverses, axis=0), 1)
        del plain
        return cls._in_units(view, known, columns, np.sqrt(left * squares / degrees), degrees)

    @classmethod
    def _in_units(
        cls, view: FitView, known: KnownDesign, columns: Array, spread: Array, degrees: Array
    ) -> "GaussianView":
        summary, kept = view.summary, np.flatnonzero(view.summary.row_count)
        counts, means, unstored = (
            np.array([getattr(group, name)[columns] for group in summary.groups])
            for name in ("count", "mean", "unstored")
        )
        rows, matrix = view.rows[kept], view.matrix.select(kept, columns)
        data = StandardisedView.of(
            matrix,
            np.float32,
            spread,
            means=means,
            unstored=unstored,
            groups=known.codes[rows],
            block_entries=BLOCK_ENTRIES,
        )
        has_gaps = counts.sum() < len(kept) * len(columns)
        masked = data.blocks.map(gaps.MaskedBlock.of, data.groups) if has_gaps else None
        least_noise = _least_noise(summary, columns)
        return cls(
            view.name, data, masked, rows, columns, spread, counts, least_noise, degrees, known.columns[rows]
        )

    @property
    def has_gaps(self) -> bool:
        """Whether any entry of these rows and features is missing."""
        return self.masked is not None

    @property
    def gaussian(self) -> "GaussianView":
        """The view whose principal components start the fit."""
        return self

    def cross(self, scores: Array) -> Array:
        """Factors x features: the inner products of all samples' `scores` with the centred data."""
        return np.ascontiguousarray(self.data.transposed_times(scores[self.rows]).T)

    def score_sums(self, scores: Array, covariances: Array, kinds: Array) -> ScoreSums:
        """The sums for scores whose packed `covariances` are, for each sample, the row that `kinds` names."""
        own, kinds = np.hstack([scores[self.rows], self.covariates]), kinds[self.rows]
        if self.masked is not None:
            sums = self.masked.fold(gaps.score_sums, own, covariances[kinds]).sums
            cross, grams = np.ascontiguousarray(self.data.centred(sums["cross"], own).T), sums["grams"]
            absent = np.zeros_like(cross)
            totals = np.array([sums.get(group, absent) for group in range(len(self.counts))])
        else:
            cross = np.ascontiguousarray(self.data.transposed_times(own).T)
            grams = triangle(own.shape[1]).pack(own.T @ own)[:, None]
            grams[: covariances.shape[1], 0] += np.bincount(kinds, minlength=len(covariances)) @ covariances
            totals = group_totals(own, self.data.groups, len(self.counts))[:, :, None]
        counts = np.maximum(self.counts[:, : grams.shape[1]], 1)
        return ScoreSums.of(cross, grams, totals, counts, scores.shape[1])


def _least_noise(summary: Summary, columns: Array) -> Array:
    """More noise is assumed where one entry holds more of a feature's variance than Gaussian values would.

    Otherwise a feature found in a single sample would repay a whole factor for that sample.
    """
    by_group = [np.maximum(own.highest - own.mean, own.mean - own.lowest) for own in summary.groups]
    reach, count = np.max(by_group, axis=0), summary.overall.count[columns]
    usual = USUAL_REACH * np.log(count) / count
    excess = np.maximum(np.nan_to_num(ratio(np.square(reach), summary.total_ss))[columns] - usual, 0)
    return np.asarray(NOISE_FLOOR + LONE_NOISE * np.square(excess / np.maximum(1 - usual, LEAST_ROOM)))
