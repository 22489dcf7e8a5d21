"""One view's loss at given loadings: the sums over a block from which scores and loadings are updated.

The gradient of the loss is `down - up`, and neither part is negative. A term goes to whichever worker holds
the block, so it carries small arrays only.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.nmf import kernels
from factorcheck.fit.nmf.views import NmfView
from factorcheck.matrix.standardised import StandardisedBlock
from factorcheck.matrix.stored import SparsityPattern

Sums = dict[Hashable, Any]

#: Under KL, the gaps' share of `down` is subtracted but for this much, which is added to `up` instead. The
#: gradient is the same, and `down` cannot cancel to rounding error where nearly all is missing.
_GAP_KEPT = 0.01


def gram_of(factors: Array) -> Array:
    """`factors.T @ factors` in float64, since the loss is read from it."""
    wide = factors.astype(float, copy=False)
    return np.asarray(wide.T @ wide)


def inner(one: Array, other: Array) -> float:
    """The sum of the entries' products, in float64."""
    return kernels.inner(one.reshape(-1), other.reshape(-1))


class Term(ABC):
    """`thresholds` are those of the view's outlier term, if it has one."""

    def __init__(self, view: NmfView, loadings: Array, thresholds: Array | None) -> None:
        self.family, self.constant, self.loadings = view.family, view.constant, loadings
        self.thresholds = None if thresholds is None else thresholds.astype(loadings.dtype)

    @abstractmethod
    def score_sums(self, rows: StandardisedBlock, scores: Array) -> tuple[Array, Array]:
        """`up` and `down` for the block's scores."""

    @abstractmethod
    def loading_sums(self, rows: StandardisedBlock, scores: Array) -> Sums:
        """The block's part of "up" for the loadings, and of what `loading_down` and `value` need."""

    def loading_down(self, sums: Sums) -> Array:
        """`down` for the loadings."""
        return np.asarray(sums["down"])

    def value(self, sums: Sums) -> float:
        """The view's loss."""
        return float(self.constant + sums["loss"])


class SquaredTerm(Term):
    """Gaps are filled with the current fit, which bounds the loss by that of a complete matrix."""

    def target(self, rows: StandardisedBlock, scores: Array) -> Array:
        """The filled data times the loadings."""
        product = rows.times(self.loadings)
        if rows.gaps is not None:
            rows.gaps.gather(rows.gaps.fits(scores, self.loadings), self.loadings, product)
        return product

    def score_sums(self, rows: StandardisedBlock, scores: Array) -> tuple[Array, Array]:
        return self.target(rows, scores), scores @ (self.loadings.T @ self.loadings)

    def loading_sums(self, rows: StandardisedBlock, scores: Array) -> Sums:
        up, added = rows.transposed_times(scores), 0.0
        if rows.gaps is not None:
            fill = rows.gaps.fits(scores, self.loadings)
            up, added = rows.gaps.scatter(fill, scores, up), inner(fill, fill) / 2
        return {"up": up, "gram": gram_of(scores), "loss": added}

    def loading_down(self, sums: Sums) -> Array:
        return np.asarray(self.loadings @ sums["gram"].astype(self.loadings.dtype))

    def value(self, sums: Sums) -> float:
        return self.bound(sums, self.loadings)

    def bound(self, sums: Sums, loadings: Array) -> float:
        """The loss under other loadings; an upper bound if anything was filled."""
        energy = float(np.vdot(sums["gram"], gram_of(loadings)))
        return super().value(sums) - inner(sums["up"], loadings) + energy / 2


class HuberTerm(SquaredTerm):
    """Squared error with an outlier term, which is taken off the data tile by tile."""

    def __init__(self, view: NmfView, loadings: Array, thresholds: Array | None) -> None:
        super().__init__(view, loadings, thresholds)
        # The data's own energy holds the outliers, so each sweep sums that of the cleaned data instead.
        self.constant = 0.0

    def target(self, rows: StandardisedBlock, scores: Array) -> Array:
        return np.concatenate([clean @ self.loadings for _, clean, _ in self._cleaned(rows, scores)])

    def loading_sums(self, rows: StandardisedBlock, scores: Array) -> Sums:
        up, loss = np.zeros_like(self.loadings), 0.0
        for span, clean, penalty in self._cleaned(rows, scores):
            up += clean.T @ scores[span]
            loss += penalty + inner(clean, clean) / 2
        return {"up": up, "gram": gram_of(scores), "loss": loss}

    def _cleaned(self, rows: StandardisedBlock, scores: Array) -> Iterator[tuple[slice, Array, float]]:
        assert self.thresholds is not None
        for span, x, gaps in rows.tiles():
            fit = scores[span] @ self.loadings.T
            residuals = x - fit
            residuals.put(gaps, 0)
            kept = np.minimum(np.maximum(residuals, -self.thresholds), self.thresholds)
            residuals -= kept
            fit += kept
            yield span, fit, inner(kept, residuals)


class KlTerm(Term):
    """Needs the fit at the non-zero entries and the gaps alone."""

    def __init__(self, view: NmfView, loadings: Array, thresholds: Array | None) -> None:
        super().__init__(view, loadings, thresholds)
        self.totals = kernels.column_totals(loadings)

    def score_sums(self, rows: StandardisedBlock, scores: Array) -> tuple[Array, Array]:
        places, fits, _ = self._fits(rows, scores)
        up = places.times(np.divide(rows.values, fits, out=fits), self.loadings)
        down = np.broadcast_to(self.totals.astype(scores.dtype), scores.shape)
        if rows.gaps is None:
            return up, down
        ones = np.ones(len(rows.gaps.columns), scores.dtype)
        gaps = rows.gaps.times(ones, self.loadings)
        return up + _GAP_KEPT * gaps, down - (1 - _GAP_KEPT) * gaps

    def loading_sums(self, rows: StandardisedBlock, scores: Array) -> Sums:
        places, fits, loss = self._fits(rows, scores)
        if fits.dtype == np.float32:
            loss -= kernels.divide_and_sum_logs(rows.values, fits)
        else:
            loss -= inner(rows.values, np.log(fits))
            np.divide(rows.values, fits, out=fits)
        up = places.transposed_times(fits, scores, len(self.loadings))
        sums: Sums = {"up": up, "totals": kernels.column_totals(scores)}
        loss += sums["totals"] @ self.totals
        if rows.gaps is not None:
            ones = np.ones(len(rows.gaps.columns), scores.dtype)
            sums["gaps"] = rows.gaps.transposed_times(ones, scores, len(self.loadings))
            loss -= inner(sums["gaps"], self.loadings)
            up += _GAP_KEPT * sums["gaps"]
        return sums | {"loss": loss}

    def loading_down(self, sums: Sums) -> Array:
        down = np.broadcast_to(sums["totals"].astype(self.loadings.dtype), self.loadings.shape)
        return np.asarray(down - (1 - _GAP_KEPT) * sums["gaps"]) if "gaps" in sums else down

    def _fits(self, rows: StandardisedBlock, scores: Array) -> tuple[SparsityPattern, Array, float]:
        """The non-zero entries, the fit there with any outlier term, and what that term adds to the loss."""
        assert rows.stored is not None
        plain = rows.stored.fits(scores, self.loadings)
        if self.thresholds is None:
            return rows.stored, plain, 0.0
        fits = self.family.with_outlier_term(rows.values, plain, self.thresholds[rows.stored.columns])
        return rows.stored, fits, inner(rows.values / fits, fits - plain)


class TiledTerm(Term):
    """Any family, through dense tiles."""

    def score_sums(self, rows: StandardisedBlock, scores: Array) -> tuple[Array, Array]:
        up, down = np.empty_like(scores), np.empty_like(scores)
        for span, raising, lowering, _ in self._gradient_parts(rows, scores, with_loss=False):
            up[span], down[span] = raising @ self.loadings, lowering @ self.loadings
        return up, down

    def loading_sums(self, rows: StandardisedBlock, scores: Array) -> Sums:
        up, down, total = np.zeros_like(self.loadings), np.zeros_like(self.loadings), 0.0
        for span, raising, lowering, loss in self._gradient_parts(rows, scores, with_loss=True):
            up += raising.T @ scores[span]
            down += lowering.T @ scores[span]
            total += loss
        return {"up": up, "down": down, "loss": total}

    def _gradient_parts(
        self, rows: StandardisedBlock, scores: Array, with_loss: bool
    ) -> Iterator[tuple[slice, Array, Array, float]]:
        for span, x, gaps in rows.tiles():
            fit = plain = scores[span] @ self.loadings.T
            plain += np.finfo(plain.dtype).tiny
            if self.thresholds is not None:
                fit = self.family.with_outlier_term(x, plain, self.thresholds)
            fit.put(gaps, 1)
            lowering = self.family.rising_gradient(fit)
            lowering.put(gaps, 0)
            raising, loss = x / fit * lowering, 0.0
            if with_loss:
                losses = self.family.fit_dependent_loss(x, fit, lowering)
                losses.put(gaps, 0)
                loss = float(losses.sum(dtype=float))
                loss += 0.0 if fit is plain else inner(raising - lowering, fit - plain)
            yield span, raising, lowering, loss


def term_for(view: NmfView, loadings: Array, thresholds: Array | None) -> Term:
    """The quickest term for the view's loss."""
    if view.family.is_quadratic:
        return (SquaredTerm if thresholds is None else HuberTerm)(view, loadings, thresholds)
    return (KlTerm if view.family.is_linear_at_zero else TiledTerm)(view, loadings, thresholds)
