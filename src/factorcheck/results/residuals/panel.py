"""Dense residuals of bounded size, for the questions that sums by feature and by sample cannot answer."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.results.residuals.quantile import quantile_residuals
from factorcheck.stats.residual_sums import SQUARED
from factorcheck.study.aligned import AlignedView
from factorcheck.study.subsample import Sampler, Subsample

Table = TypeVar("Table")
#: Mean squares that are only rounding error: of residuals in float32, and of a constant one once centred.
UNDERFLOW, CONSTANT = 1e-60, 1e-10


@dataclass(frozen=True)
class Panel:
    """Pearson residuals of all features of a view, for all its observed samples or a seeded subsample."""

    view: AlignedView
    #: The view's rows that are held, ascending.
    rows: Array
    #: Their positions in `Study.samples`.
    places: Array
    #: Rows x features in float32, each feature with a mean square of 1 (or all 0), and 0 where missing.
    values: Array
    #: Rows x features; None if nothing is missing.
    missing: Array | None
    is_subsample: bool

    @classmethod
    def of(cls, subsample: Subsample, rmse: Array) -> "Panel":
        """The features' `rmse` keeps the residuals within the range of float32."""
        view = subsample.view
        spread = np.sqrt(view.family.variance(view.summary.overall.mean))
        unit = rmse / np.where(np.isfinite(spread) & (spread > 0), spread, 1.0)
        values = subsample.entries("pearson", np.float32, unit)
        missing = zero_missing(values)
        # The residuals of a constant feature are its fit. Scaled up, all-zero ones would move together.
        values[:, view.summary.total_ss[subsample.columns] == 0] = 0
        if view.summary.lowest == 0 and subsample.omits_rows:  # So would those that are 0 in all these rows.
            values[:, values.max(axis=0) <= 0] = 0
        values = _to_unit_mean_square(values, missing, UNDERFLOW)
        return cls(view, subsample.rows, subsample.places, values, missing, subsample.omits_rows)

    def centred(self) -> Array:
        """The noise-scaled residuals: a copy with mean 0 within groups and a mean square of 1."""
        values = centre_observed(self.values.copy(), self.missing, self.view.groups[self.rows])
        return _to_unit_mean_square(values, self.missing, CONSTANT)


@dataclass(frozen=True, eq=False)
class ResidualSource(Sampler):
    """A study's residuals, on request."""

    _panels: dict[str, Panel] = field(default_factory=dict, repr=False)

    def entries(
        self, view: AlignedView, kind: str, rows: Array, columns: Array | None = None, **narrowing: Any
    ) -> Array:
        """`Subsample.entries` or "quantile" residuals, for rows in any order."""
        distinct, order = np.unique(rows, return_inverse=True)
        taken = self.take(view, distinct, columns)
        values = quantile_residuals(self, taken) if kind == "quantile" else taken.entries(kind, **narrowing)
        return values if np.array_equal(distinct, rows) else values[order]

    def rmse(self, view: AlignedView) -> Array:
        """Each feature's RMSE, or the largest where it is 0: a unit that suits float32."""
        squared = view.sums.residuals(self.outliers).total("features")[:, SQUARED]
        rmse = np.sqrt(squared / np.maximum(view.summary.overall.count, 1))
        return np.where(rmse > 0, rmse, rmse.max() or 1.0)

    def panel(self, view: AlignedView) -> Panel:
        """The view's panel, made once."""
        if view.name not in self._panels:
            self._panels[view.name] = Panel.of(self.within(view), self.rmse(view))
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


def _to_unit_mean_square(values: Array, missing: Array | None, floor: float) -> Array:
    count = len(values) - (0 if missing is None else missing.sum(axis=0))
    mean_square = np.einsum("ij,ij->j", values, values, dtype=float) / np.maximum(count, 1)
    values *= np.where(mean_square > floor, ratio(1.0, np.sqrt(mean_square)), 0.0).astype(values.dtype)
    return values
