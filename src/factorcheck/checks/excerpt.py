"""Data and fit side by side, for a bounded number of samples and features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from factorcheck.core.types import Array
from factorcheck.results.residuals.panel import centre_observed
from factorcheck.study.aligned import AlignedView
from factorcheck.study.subsample import Sampler

MOST_ROWS, MOST_CELLS = 1000, 2**19
#: A fit this many SDs from the data is as wrong as any, and its square still fits in float32.
FARTHEST = 1e12
#: A feature whose centred squares, in its own SDs, add to less than this is constant in these rows.
CONSTANT = 1e-6


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Rows x features, in units of each feature's SD, centred within groups, and 0 where missing."""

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

    @cached_property
    def residual(self) -> Array:
        """The centred residuals."""
        return np.asarray(self.data - self.fit)


def column_products(left: Array, right: Array) -> Array:
    """The inner product of each pair of matching columns."""
    return np.asarray(np.einsum("ij,ij->j", left, right))


def take_excerpt(sampler: Sampler, view: AlignedView, rng: np.random.Generator) -> Excerpt | None:
    """Scale and centre a subsample, in one pass. None if no feature varies in its rows."""
    varying = np.flatnonzero(view.summary.total_ss)
    if not len(varying):
        return None
    rows = sampler.rows(view, MOST_ROWS)
    columns = np.sort(rng.permutation(varying)[: MOST_CELLS // len(rows)])
    summary, subsample = view.summary, sampler.take(view, rows, columns)
    spread = np.sqrt(summary.total_ss[columns] / summary.overall.count[columns])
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
    is_part = subsample.omits_rows or len(columns) < len(varying)
    remark = f"From a subsample of {len(rows):,} samples and {len(columns):,} features." if is_part else ""
    data, fit, observed, data_means, fit_means = (own[:, kept] for own in (*centred, observed, *means))
    return Excerpt(rows, columns[kept], data, fit, observed, data_means, fit_means, remark)
