"""The formula of the fit, `s * g(Z W' + C B' + b)`, for one view. Arrays only."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from factorcheck.core.types import Array, Block
from factorcheck.families import Family
from factorcheck.matrix.base import dense, slice_rows
from factorcheck.matrix.tiles import tile_spans

ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Predictor:
    """Some rows and features of a view's fit. Whatever needs fitted values gets them here."""

    family: Family
    #: Rows x factors, and features x factors.
    scores: Array
    loadings: Array
    #: Groups x features; one row when there are no groups.
    intercepts: Array
    #: For each row, the number of its group.
    groups: Array
    #: The fitted matrices of a model without scores and loadings.
    parts: tuple[Array, ...] = ()
    #: What a fit set aside, on the data's scale. It counts as fit only on request.
    outliers: Block | None = None
    #: `C` and `B`: rows x columns of known covariates, and features x those columns.
    covariates: Array | None = None
    coefficients: Array | None = None
    #: What multiplies the mean: `s` for each row, and a scale for each group and feature.
    size_factors: Array | None = None
    scales: Array | None = None
    #: For each row, the depth that the fit is judged from, if that is not its size factor or its total.
    depths: Array | None = None

    @classmethod
    def of(
        cls,
        family: Family,
        scores: Any,
        loadings: Any,
        intercepts: Any = None,
        groups: Any = None,
        **terms: Any,
    ) -> "Predictor":
        """From tables or arrays in any layout. By default there is one group, with intercepts of 0."""
        intercepts = np.zeros(len(loadings)) if intercepts is None else intercepts
        scores, loadings, intercepts = (
            np.ascontiguousarray(own, float) for own in (scores, loadings, np.atleast_2d(intercepts))
        )
        groups = np.zeros(len(scores), np.intp) if groups is None else np.asarray(groups, np.intp)
        return cls(family, scores, loadings, intercepts, groups, **terms)

    @property
    def n_components(self) -> int:
        """The factors, or the fitted matrices that stand in their place."""
        return len(self.parts) or self.scores.shape[1]

    @property
    def is_plain(self) -> bool:
        """Whether the fit is `g(Z W' + b)` alone, without covariates, size factors or scales."""
        return self.covariates is None and self.size_factors is None and self.scales is None

    @property
    def has_multipliers(self) -> bool:
        """Whether size factors or scales multiply the mean."""
        return self.size_factors is not None or self.scales is not None

    @property
    def known_depths(self) -> Array | None:
        """The rows' depths, unless those are their totals."""
        return self.size_factors if self.depths is None else self.depths

    def unscaled(self) -> "Predictor":
        """The same without them."""
        return replace(self, size_factors=None, scales=None)

    def multipliers(self) -> Array | None:
        """Their product, in a shape that broadcasts to rows x features."""
        sizes = None if self.size_factors is None else self.size_factors[:, None]
        if self.scales is None:
            return sizes
        return np.asarray(self.scales[self.groups] * (1.0 if sizes is None else sizes))

    def multipliers_at(self, entries: Block) -> Array | float:
        """The same at the stored entries of a CSR block."""
        counts = np.diff(entries.indptr)
        product = 1.0 if self.size_factors is None else np.repeat(self.size_factors, counts)
        if self.scales is None:
            return product
        return np.asarray(product * self.scales[np.repeat(self.groups, counts), entries.indices])

    @property
    def is_nonnegative(self) -> bool:
        """Whether no term of the fit is negative."""
        terms = self.scores, self.loadings, self.intercepts, self.covariates, self.coefficients
        return not self.parts and all(own.min(initial=0) >= 0 for own in terms if own is not None)

    @property
    def by_row(self) -> tuple[Block | None, ...]:
        """The terms that have a row for each sample, which the block loop cuts as it cuts the data."""
        sizes = self.size_factors, self.depths
        return self.scores, self.groups, self.outliers, self.covariates, *sizes, *self.parts

    def with_rows(self, *by_row: Any) -> "Predictor":
        """The same features, for other rows. The arguments are as `by_row` gives them."""
        scores, groups, outliers, covariates, size_factors, depths, *parts = by_row
        return replace(
            self,
            scores=scores,
            groups=groups,
            outliers=outliers,
            covariates=covariates,
            size_factors=size_factors,
            depths=depths,
            parts=tuple(parts),
        )

    def select(self, rows: Array | slice | None = None, columns: Array | None = None) -> "Predictor":
        """Some rows and features, in any order."""
        chosen = self if rows is None else self.with_rows(*(_take(own, rows) for own in self.by_row))
        if columns is None:
            return chosen
        return replace(
            chosen,
            family=self.family.select(columns),
            coefficients=_take(self.coefficients, columns),
            scales=None if self.scales is None else self.scales[:, columns],
            loadings=np.ascontiguousarray(self.loadings[columns]),
            intercepts=np.ascontiguousarray(self.intercepts[:, columns]),
            parts=tuple(part[:, columns] for part in chosen.parts),
            outliers=None if chosen.outliers is None else chosen.outliers[:, columns],
        )

    def eta(self, rows: Array | slice = ALL, with_outliers: bool = False) -> Array:
        """The fit of some rows on the link's scale, as a dense matrix. The caller bounds its size."""
        eta: Array = self.scores[rows] @ self.loadings.T
        groups = self.groups[rows]
        eta += self.intercepts[groups[:1] if (groups == groups[:1]).all() else groups]
        for part in self.parts:
            eta += part[rows]
        if self.covariates is not None and self.coefficients is not None:
            eta += self.covariates[rows] @ self.coefficients.T
        if self.size_factors is not None:
            eta = self.family.link.scaled(eta, self.size_factors[rows, None])
        if self.scales is not None:
            eta = self.family.link.scaled(eta, self.scales[groups])
        if with_outliers and self.outliers is not None:
            term = dense(_take(self.outliers, rows))
            eta = np.where(term == 0, eta, self.family.link(self.family.mean(eta) + term))
        return eta

    def mean(self, rows: Array | slice = ALL, with_outliers: bool = False) -> Array:
        """The fitted values of some rows, on the data's scale."""
        return self.family.mean(self.eta(rows, with_outliers))

    def eta_times(self, right: Array) -> Array:
        """The linear predictor times a features x columns matrix, without forming it if it is plain."""
        if not self.is_plain:
            spans = tile_spans((len(self.scores), len(self.loadings)))
            return np.concatenate([self.eta(slice(*span)) @ right for span in spans])
        product = self.scores @ (self.loadings.T @ right) + (self.intercepts @ right)[self.groups]
        return np.asarray(sum((part @ right for part in self.parts), product))

    def eta_at(self, rows: Array, columns: Array) -> Array:
        """The linear predictor at some entries, in memory that follows their number."""
        eta: Array = self.intercepts[self.groups[rows], columns]
        for scores, loadings in zip(self.scores.T.copy(), self.loadings.T.copy(), strict=True):
            eta += scores[rows] * loadings[columns]
        for part in self.parts:
            eta += part[rows, columns]
        if self.covariates is not None and self.coefficients is not None:
            for values, coefficients in zip(self.covariates.T, self.coefficients.T, strict=True):
                eta += values[rows] * coefficients[columns]
        if self.size_factors is not None:
            eta = self.family.link.scaled(eta, self.size_factors[rows])
        if self.scales is not None:
            eta = self.family.link.scaled(eta, self.scales[self.groups[rows], columns])
        return eta

    def eta_at_stored(self, entries: Block) -> Array:
        """The same at the stored entries of a CSR block, through a kernel."""
        from factorcheck.matrix.stored import SparsityPattern

        has_group_means = len(self.intercepts) > 1 and self.intercepts.any()
        if self.parts or not self.is_plain or has_group_means or not self.scores.size:
            return self.eta_at(
                np.repeat(np.arange(entries.shape[0]), np.diff(entries.indptr)), entries.indices
            )
        pattern = SparsityPattern.of(entries.indices, entries.indptr)
        return pattern.fits(self.scores, self.loadings, self.intercepts[0] if self.intercepts.any() else None)


def _take(term: Block | None, rows: Array | slice) -> Block | None:
    if term is None:
        return None
    return slice_rows(term, *rows.indices(term.shape[0])[:2]) if isinstance(rows, slice) else term[rows]
