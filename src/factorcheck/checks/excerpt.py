"""Data and fit side by side, for a bounded number of samples and features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from factorcheck.core.types import Array
from factorcheck.results.residuals.panel import centre_observed
from factorcheck.study.subsample import Subsample

#: A fit this many SDs from the data is as wrong as any, and its square still fits in float32.
FARTHEST = 1e12
#: A feature whose centred squares, in its own SDs, add to less than this is constant in these rows.
CONSTANT = 1e-6
#: No entry counts for more than this many standard deviations where heavy tails would mislead.
CLIP = 4.0
#: A feature with fewer values other than 0 has no slope of its own.
LEAST_FILLED = 10
WILD_SAMPLE = 2  # Times the median size: larger samples are scaled down to it.


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Rows x features, in units of each feature's SD, centred within groups, and 0 where missing."""

    #: What it was made from, with the features that are constant in these rows.
    subsample: Subsample
    rows: Array
    columns: Array
    data: Array
    fit: Array
    observed: Array
    #: What centring removed, as groups x features.
    data_means: Array
    fit_means: Array
    #: Says what was left out; empty if nothing.
    remark: str

    @cached_property
    def count(self) -> Array:
        """The observed entries of each feature."""
        return np.asarray(self.observed.sum(axis=0))

    @property
    def filled(self) -> Array:
        """The entries of each feature that are neither missing nor 0."""
        return filled_entries(self.subsample)[np.searchsorted(self.subsample.columns, self.columns)]

    @cached_property
    def residual(self) -> Array:
        """The centred residuals."""
        return np.asarray(self.data - self.fit)

    def tamed(self) -> Array:
        """The data with wild samples and entries scaled down, as they would set the chance level."""
        sizes = np.sqrt(np.square(self.data).sum(axis=1) / np.maximum(self.observed.sum(axis=1), 1))
        weights = self.observed / np.maximum(sizes / (WILD_SAMPLE * np.median(sizes[sizes > 0])), 1)[:, None]
        values = self.data * weights
        values -= weights * (column_products(values, weights) / column_products(weights, weights))
        values *= np.sqrt(self.count.sum() / np.vdot(values, values))
        np.clip(values, -CLIP, CLIP, out=values)
        return np.asarray(values - values.mean(axis=0), np.float32)


def column_products(left: Array, right: Array) -> Array:
    """The inner product of each pair of matching columns."""
    return np.asarray(np.einsum("ij,ij->j", left, right))


def filled_entries(subsample: Subsample) -> Array:
    """By feature, the entries that are neither missing nor 0."""
    return np.asarray(np.count_nonzero(np.abs(subsample.data) > 0, axis=0))


def excerpt_of(subsample: Subsample) -> Excerpt | None:
    """Scale and centre a subsample, whose data may be a draw. None if no feature varies in its rows."""
    summary, rows, columns = subsample.view.summary, subsample.rows, subsample.columns
    spread = np.sqrt(summary.total_ss[columns] / np.maximum(summary.overall.count[columns], 1))
    spread[spread == 0] = 1  # Counts that are all 0 need not be so in a draw.
    observed, groups = subsample.observed, subsample.predictor.groups
    members = groups == np.unique(groups)[:, None]
    counts = np.maximum(members.astype(float) @ observed, 1)
    centred, means = [], []
    for values in (subsample.data, subsample.fit()):
        values = np.where(observed, np.clip(values, -FARTHEST * spread, FARTHEST * spread) / spread, 0.0)
        means.append(members @ values / counts)
        centred.append(centre_observed(values, ~observed, groups))
    kept = column_products(centred[0], centred[0]) > CONSTANT
    if not kept.any():
        return None
    is_part = subsample.omits_rows or len(columns) < np.count_nonzero(summary.total_ss)
    remark = f"From a subsample of {len(rows):,} samples and {len(columns):,} features." if is_part else ""
    data, fit, observed, data_means, fit_means = (own[:, kept] for own in (*centred, observed, *means))
    return Excerpt(subsample, rows, columns[kept], data, fit, observed, data_means, fit_means, remark)
