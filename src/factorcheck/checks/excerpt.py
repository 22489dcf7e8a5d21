"""Data and fit side by side, for a bounded number of samples and features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from factorcheck.core.types import Array
from factorcheck.matrix.blocks import Partial
from factorcheck.results.residuals.panel import centre_observed
from factorcheck.stats.entries import subsample
from factorcheck.stats.scan import FitBlock
from factorcheck.study.aligned import AlignedView

MOST_ROWS, MOST_CELLS = 1000, 2**19
#: A fit this many SDs from the data is as wrong as any, and its square still fits in float32.
FARTHEST = 1e12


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


def take_excerpt(view: AlignedView, priority: Array, rng: np.random.Generator) -> Excerpt | None:
    """One pass over the chosen rows. None if no feature varies."""
    summary = view.summary
    present, varying = np.flatnonzero(summary.row_count), np.flatnonzero(summary.total_ss)
    if not len(varying):
        return None
    rows = subsample(priority[view.rows], present, 1, MOST_ROWS)
    columns = np.sort(rng.permutation(varying)[: MOST_CELLS // len(rows)])
    is_part = len(rows) < len(present) or len(columns) < len(varying)
    found = view.select(rows, columns).scan(_data_and_fit).rows
    spread = np.sqrt(summary.total_ss[columns] / summary.overall.count[columns])
    observed, groups = ~np.isnan(found["data"]), view.groups[rows]
    members = groups == np.unique(groups)[:, None]
    counts = np.maximum(members.astype(float) @ observed, 1)
    centred, means = [], []
    for values in (found["data"], found["fit"]):
        values = np.where(observed, np.clip(values, -FARTHEST * spread, FARTHEST * spread) / spread, 0.0)
        means.append(members @ values / counts)
        centred.append(centre_observed(values, ~observed, groups))
    kept = column_products(centred[0], centred[0]) > 1e-6
    if not kept.any():
        return None
    remark = f"From a subsample of {len(rows):,} samples and {len(columns):,} features." * is_part
    data, fit, observed, data_means, fit_means = (own[:, kept] for own in (*centred, observed, *means))
    return Excerpt(rows, columns[kept], data, fit, observed, data_means, fit_means, remark)


def _data_and_fit(block: FitBlock) -> Partial:
    data, fit = np.empty(block.x.shape), np.empty(block.x.shape)
    for rows, x, eta in block.tiles():
        data[rows], fit[rows] = x, block.family.mean(eta)
    return Partial(rows={"data": data, "fit": fit})
