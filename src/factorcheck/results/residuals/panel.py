"""Dense residuals of bounded size, for the questions that sums by feature and by sample cannot answer."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.stats.entries import SUBSAMPLE_CELLS, entries, sample_priority, subsample
from factorcheck.stats.residual_sums import SQUARED
from factorcheck.study.aligned import AlignedView, Study

Table = TypeVar("Table")


@dataclass(frozen=True)
class Panel:
    """Pearson residuals of all features of a view, for all its observed samples or a seeded subsample."""

    view: AlignedView
    #: The view's rows that are held, ascending.
    rows: Array
    #: Rows x features in float32, each feature with a mean square of 1 (or all 0), and 0 where missing.
    values: Array
    #: Rows x features; None if nothing is missing.
    missing: Array | None
    is_subsample: bool

    def centred(self) -> Array:
        """The noise-scaled residuals: a copy with mean 0 within groups and a mean square of 1."""
        values = centre_observed(self.values.copy(), self.missing, self.view.groups[self.rows])
        # What centring leaves of a constant residual is rounding error.
        return _to_unit_mean_square(values, self.missing, floor=1e-10)


@dataclass(frozen=True, eq=False)
class ResidualSource:
    """A study's residuals, on request."""

    study: Study
    outliers: str
    seed: int
    _panels: dict[str, Panel] = field(default_factory=dict, repr=False)

    @cached_property
    def priority(self) -> Array:
        """Subsamples take the study's samples in this order, so that those of different views overlap."""
        return sample_priority(len(self.study.samples), self.seed)

    def entries(
        self,
        view: AlignedView,
        kind: str,
        rows: Array | None = None,
        columns: Array | None = None,
        **narrowing: Any,
    ) -> Array:
        """See `stats.entries.entries`."""
        return entries(view.sums, kind, rows, columns, outliers=self.outliers, **narrowing)

    def observed_rows(self, view: AlignedView, cells: int = SUBSAMPLE_CELLS) -> tuple[Array, bool]:
        """As many of the view's observed rows as fit in `cells`; and whether that is a subsample."""
        observed = np.flatnonzero(view.summary.row_count)
        rows = subsample(self.priority[view.rows], observed, len(view.features), cells)
        return rows, len(rows) < len(observed)

    def rmse(self, view: AlignedView) -> Array:
        """Each feature's RMSE, or the largest where it is 0: a unit that suits float32."""
        squared = view.sums.residuals(self.outliers).total("features")[:, SQUARED]
        rmse = np.sqrt(squared / np.maximum(view.summary.overall.count, 1))
        return np.where(rmse > 0, rmse, rmse.max() or 1.0)

    def panel(self, view: AlignedView) -> Panel:
        """The view's panel, made once."""
        if view.name not in self._panels:
            rows, is_subsample = self.observed_rows(view)
            spread = np.sqrt(view.family.variance(view.summary.overall.mean))
            unit = self.rmse(view) / np.where(np.isfinite(spread) & (spread > 0), spread, 1.0)
            values = self.entries(view, "pearson", rows, dtype=np.float32, unit=unit)
            missing = zero_missing(values)
            self._panels[view.name] = Panel(
                view, rows, _to_unit_mean_square(values, missing), missing, is_subsample
            )
        return self._panels[view.name]

    def tag(self, table: Table, **attrs: Any) -> Table:
        """A table that says which residuals it describes."""
        table.attrs.update(outliers=self.outliers, **attrs)  # type: ignore[attr-defined]
        return table


def zero_missing(values: Array) -> Array | None:
    """Set NaN to 0 in place, and say where it was; None if nowhere."""
    missing = np.isnan(values)
    if not missing.any():
        return None
    values[missing] = 0
    return np.asarray(missing)


def centre_observed(values: Array, missing: Array | None, groups: Array) -> Array:
    """Centre each column in place, within groups, over the entries that are not missing; those stay 0."""
    present = np.unique(groups)
    for group in present:
        rows = slice(None) if len(present) == 1 else groups == group
        count = np.count_nonzero(groups == group) - (0 if missing is None else missing[rows].sum(axis=0))
        values[rows] -= (values[rows].sum(axis=0, dtype=float) / np.maximum(count, 1)).astype(values.dtype)
    if missing is not None:
        values[missing] = 0
    return values


def _to_unit_mean_square(values: Array, missing: Array | None, floor: float = 1e-60) -> Array:
    count = len(values) - (0 if missing is None else missing.sum(axis=0))
    mean_square = np.einsum("ij,ij->j", values, values, dtype=float) / np.maximum(count, 1)
    values *= np.where(mean_square > floor, ratio(1.0, np.sqrt(mean_square)), 0.0).astype(values.dtype)
    return values
