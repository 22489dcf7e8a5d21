"""The term of a view of counts, which visits few of its zeros."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.nmf import kernels
from factorcheck.fit.nmf.terms import Rows, Sums, Term, inner, outer_products
from factorcheck.fit.nmf.views import NmfView, ViewFit
from factorcheck.matrix.stored import SparsityPattern
from factorcheck.matrix.tiles import tile_spans

#: The gaps' share of `down` is subtracted but for this much, which is added to `up` instead. The gradient
#: is the same, and `down` cannot cancel to rounding error where nearly all is missing.
_GAP_KEPT = 0.01


class CountTerm(Term):
    """Every entry is costed as a zero, and the non-zero entries and the gaps are corrected.

    Without dispersion a zero costs its fit, which sums in closed form. Only the other features take tiles.
    """

    def __init__(self, view: NmfView, fit: ViewFit, thresholds: Array | None, rank: int) -> None:
        super().__init__(view, fit, thresholds, rank)
        self.curved = self.family.curved_at_zero
        self.curved_family, self.curved_loadings = self.family.select(self.curved), self.loadings[self.curved]
        #: Groups x features: the slope of a zero's cost, where that is constant.
        self.slopes = np.ones((1, len(self.loadings))) if self.scales is None else self.scales.astype(float)
        self.slopes[:, self.curved] = 0

    @cached_property
    def totals(self) -> Array:
        """Groups x factors: what a unit of each score costs at the features without dispersion."""
        return np.asarray(self.slopes @ self.loadings)

    def score_sums(self, rows: Rows, scores: Array) -> Sums:
        places, raising, curvature, _ = self._at_counts(rows, scores)
        up, down = places.times(raising, self.loadings), self.totals.astype(scores.dtype)[rows.groups]
        for span, lowering, _ in self._at_zeros(rows, scores, with_loss=False):
            down[span] += lowering @ self.curved_loadings
        if rows.gaps is not None:
            gaps = rows.gaps.times(self._at_gaps(rows, scores, with_loss=False)[0], self.loadings)
            up += _GAP_KEPT * gaps
            down -= (1 - _GAP_KEPT) * gaps
        sums: Sums = {"up": up, "down": down}
        if self.rank:
            sums["hessian"] = places.gather_panels(curvature, self.products)
        return sums

    def loading_sums(self, rows: Rows, scores: Array) -> Sums:
        n_features, n_groups = len(self.loadings), len(self.slopes)
        places, raising, curvature, loss = self._at_counts(rows, scores)
        totals = kernels.group_totals(scores, rows.groups, n_groups)
        sums: Sums = {"up": places.transposed_times(raising, scores, n_features), "totals": totals}
        if self.rank:
            sums["hessian"] = places.scatter_panels(curvature, outer_products(scores, self.rank), n_features)
        if self.scales is not None:
            sums["scale_up"] = self._by_group(places, raising, rows, scores)
            sums["scale_down"] = self.slopes * (totals @ self.loadings.T)
        sums["curved"] = np.zeros_like(self.curved_loadings)
        for span, lowering, own in self._at_zeros(rows, scores, with_loss=True):
            sums["curved"] += lowering.T @ scores[span]
            loss += own
            if self.scales is not None:
                lowering *= scores[span] @ self.curved_loadings.T
                sums["scale_down"][:, self.curved] += kernels.group_totals(
                    lowering, rows.groups[span], n_groups
                )
        if rows.gaps is not None:
            lowering, own = self._at_gaps(rows, scores, with_loss=True)
            sums["gaps"] = rows.gaps.transposed_times(lowering, scores, n_features)
            sums["up"] += _GAP_KEPT * sums["gaps"]
            loss -= own if len(self.curved) or self.scales is not None else inner(sums["gaps"], self.loadings)
            if self.scales is not None:
                gaps = self._by_group(rows.gaps, lowering, rows, scores)
                sums["scale_up"] += _GAP_KEPT * gaps
                sums["scale_down"] -= (1 - _GAP_KEPT) * gaps
        return sums | {"loss": loss + np.vdot(totals, self.totals)}

    def loading_down(self, sums: Sums) -> Array:
        down = (self.slopes.T @ sums["totals"]).astype(self.loadings.dtype)
        down[self.curved] = sums["curved"]
        return np.asarray(down - (1 - _GAP_KEPT) * sums["gaps"] if "gaps" in sums else down)

    def _at_counts(self, rows: Rows, scores: Array) -> tuple[SparsityPattern, Array, Array, float]:
        """The non-zero entries, what each adds to `up` and to the Hessian, and their part of the loss."""
        places, x = rows.block.stored, rows.block.values
        assert places is not None
        fits, loss = places.fits(scores, self.loadings), 0.0
        if self.scales is not None:
            scales = places.by_group(self.scales, rows.groups)
            fits *= scales
        if self.thresholds is not None:
            family, thresholds = self.family.select(places.columns), self.thresholds[places.columns]
            plain, fits = fits, family.with_outlier_term(x, fits, thresholds)
            loss, lift = inner(x / fits, fits - plain), fits / plain
        raising, curvature, own = self.family.count_parts(x, fits, places.columns)
        if self.thresholds is not None:
            curvature *= lift
        if self.scales is not None:
            raising *= scales
            curvature *= scales * scales
        return places, raising, curvature, loss + own

    def _at_zeros(self, rows: Rows, scores: Array, with_loss: bool) -> Iterator[tuple[slice, Array, float]]:
        """For each tile of the features with dispersion, the slope and the loss if all were zeros."""
        scales = None if self.scales is None else self.scales.take(self.curved, axis=1)
        for start, stop in tile_spans((len(scores), len(self.curved))) if len(self.curved) else ():
            span = slice(start, stop)
            fits = scores[span] @ self.curved_loadings.T
            if scales is not None:
                fits *= (own := scales[rows.groups[span]])
            slopes, loss = self.curved_family.zero_parts(fits, with_loss)
            yield span, slopes if scales is None else slopes * own, loss

    def _at_gaps(self, rows: Rows, scores: Array, with_loss: bool) -> tuple[Array, float]:
        """The same at the gaps. Without dispersion or scales the slopes are 1, and the loss is left out."""
        gaps = rows.gaps
        assert gaps is not None
        if not len(self.curved) and self.scales is None:
            return np.ones(len(gaps.columns), scores.dtype), 0.0
        scales = 1 if self.scales is None else gaps.by_group(self.scales, rows.groups)
        fits = scales * gaps.fits(scores, self.loadings)
        slopes, loss = self.family.select(gaps.columns).zero_parts(fits[None], with_loss)
        return scales * slopes[0], loss

    def _by_group(self, places: SparsityPattern, slopes: Array, rows: Rows, scores: Array) -> Array:
        """Groups x features: the sums of slopes with respect to the logarithms of the scales."""
        return places.group_totals(
            slopes * places.fits(scores, self.loadings), rows.groups, self.slopes.shape
        )
