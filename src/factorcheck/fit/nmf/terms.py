"""One view's loss at given loadings: the sums over a block from which scores and loadings are updated.

The gradient of the loss is `down - up`, and neither part is negative. A term goes to whichever worker holds
the block, so it carries small arrays only.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from factorcheck.core.memory import aligned_zeros
from factorcheck.core.types import Array
from factorcheck.fit.nmf import kernels
from factorcheck.fit.nmf.views import NmfView, ViewFit
from factorcheck.matrix.base import Partial, combine
from factorcheck.matrix.standardised import StandardisedBlock
from factorcheck.matrix.stored import PANEL, SparsityPattern

Sums = dict[Hashable, Any]


class Rows(NamedTuple):
    """A block, and the number of each row's group."""

    block: StandardisedBlock
    groups: Array

    @property
    def gaps(self) -> SparsityPattern | None:
        """Where its entries are missing."""
        return self.block.gaps

    def only(self, rows: Array) -> "Rows":
        """A copy of some rows."""
        block = self.block
        stored, entries = (None, rows) if block.stored is None else block.stored.of_rows(rows)
        gaps = None if block.gaps is None else block.gaps.of_rows(rows)[0]
        shape = len(rows), block.shape[1]
        return Rows(
            replace(block, shape=shape, values=block.values[entries], stored=stored, gaps=gaps),
            self.groups[rows],
        )


def added(sums: Sums, more: Sums) -> Sums:
    """Name by name."""
    return sums | {name: sums[name] + own if name in sums else own for name, own in more.items()}


def packed_width(rank: int) -> int:
    """The length of a row that holds a lower triangle."""
    return -(-rank * (rank + 1) // 2 // PANEL) * PANEL


def outer_products(factors: Array, rank: int) -> Array:
    """Each row's packed outer product, in panels. A Hessian is a weighted sum of these."""
    products = aligned_zeros((packed_width(rank) // PANEL, len(factors), PANEL), factors.dtype)
    kernels.outer_products(factors, rank, products)
    return products


def packed(gram: Array, rank: int) -> Array:
    """One matrix in the same layout."""
    lower, row = gram[:rank, :rank][np.tri(rank, dtype=bool)], np.zeros(packed_width(rank), gram.dtype)
    row[: len(lower)] = lower
    return row


def gram_of(factors: Array) -> Array:
    """`factors.T @ factors` in float64, since the loss is read from it."""
    wide = factors.astype(float, copy=False)
    return np.asarray(wide.T @ wide)


def inner(one: Array, other: Array) -> float:
    """The sum of the entries' products, in float64."""
    return kernels.inner(one.reshape(-1), other.reshape(-1))


class Term(ABC):
    """`thresholds` are those of the view's outlier term. Unless `rank` is 0, the sums hold Hessians."""

    def __init__(self, view: NmfView, fit: ViewFit, thresholds: Array | None, rank: int) -> None:
        self.family, self.constant, self.rank = view.family, view.constant, rank
        self.loadings, self.scales = fit
        self.thresholds = None if thresholds is None else thresholds.astype(self.loadings.dtype)

    @cached_property
    def products(self) -> Array:
        """The outer products of the loadings."""
        return outer_products(self.loadings, self.rank)

    @abstractmethod
    def score_sums(self, rows: Rows, scores: Array) -> Sums:
        """For the block's scores: "up", "down" and "hessian"."""

    @abstractmethod
    def loading_sums(self, rows: Rows, scores: Array) -> Sums:
        """The block's part of the "loss", of "up" and "hessian" for the loadings, and of `loading_down`.

        With scales, also "scale_up" and "scale_down": the gradient with respect to their logarithms.
        """

    def loading_down(self, sums: Sums) -> Array:
        """`down` for the loadings."""
        return np.asarray(sums["down"])


class SquaredTerm(Term):
    """Gaps are filled with the current fit, which bounds the loss by that of a complete matrix.

    The prior at gaps moves each such value by the part `pull` of its way to the feature's mean.
    """

    def __init__(
        self, view: NmfView, fit: ViewFit, thresholds: Array | None, rank: int, pull: float = 0.0
    ) -> None:
        super().__init__(view, fit, thresholds, rank)
        self.pull, self.means = float(pull), view.feature_means.astype(self.loadings.dtype)

    def target(self, rows: Rows, scores: Array) -> Array:
        """The filled data times the loadings."""
        product = rows.block.times(self.loadings)
        if rows.gaps is not None:
            fill = rows.gaps.fits((1 - self.pull) * scores, self.loadings, self.pull * self.means)
            rows.gaps.gather(fill, self.loadings, product)
        return product

    def score_sums(self, rows: Rows, scores: Array) -> Sums:
        gram = self.loadings.T @ self.loadings
        sums: Sums = {"up": self.target(rows, scores), "down": scores @ gram}
        return sums | {"hessian": np.tile(packed(gram, self.rank), (len(scores), 1))} if self.rank else sums

    def loading_sums(self, rows: Rows, scores: Array) -> Sums:
        up, added = rows.block.transposed_times(scores), 0.0
        if rows.gaps is not None:
            fill = rows.gaps.fits(scores, self.loadings)
            added = self._pull_to_means(fill, rows.gaps.columns) + inner(fill, fill) / 2
            up = rows.gaps.scatter(fill, scores, up)
        return {"up": up, "gram": gram_of(scores), "loss": added}

    def _pull_to_means(self, fill: Array, columns: Array) -> float:
        """In place. Gives what the prior costs beyond the squared error of the values so moved."""
        distances = self.means.take(columns) - fill
        fill += self.pull * distances
        return self.pull * (1 - self.pull) * inner(distances, distances) / 2

    def bound(self, sums: Sums, loadings: Array) -> float:
        """The loss under other loadings; an upper bound if anything was filled."""
        energy = float(np.vdot(sums["gram"], gram_of(loadings)))
        return float(self.constant + sums["loss"]) - inner(sums["up"], loadings) + energy / 2


class HuberTerm(SquaredTerm):
    """Squared error with an outlier term, which is taken off the data tile by tile."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # The data's own energy holds the outliers, so each sweep sums that of the cleaned data instead.
        self.constant = 0.0

    def target(self, rows: Rows, scores: Array) -> Array:
        return np.concatenate([clean @ self.loadings for _, clean, _ in self._cleaned(rows, scores)])

    def loading_sums(self, rows: Rows, scores: Array) -> Sums:
        up, loss = np.zeros_like(self.loadings), 0.0
        for span, clean, penalty in self._cleaned(rows, scores):
            up += clean.T @ scores[span]
            loss += penalty + inner(clean, clean) / 2
        return {"up": up, "gram": gram_of(scores), "loss": loss}

    def _cleaned(self, rows: Rows, scores: Array) -> Iterator[tuple[slice, Array, float]]:
        assert self.thresholds is not None
        for span, x, gaps in rows.block.tiles():
            fit = scores[span] @ self.loadings.T
            residuals = x - fit
            residuals.put(gaps, 0)
            kept = np.minimum(np.maximum(residuals, -self.thresholds), self.thresholds)
            residuals -= kept
            fit += kept
            fill = fit.take(gaps)
            at_gaps = self._pull_to_means(fill, gaps % fit.shape[1])
            fit.put(gaps, fill)
            yield span, fit, inner(kept, residuals) + at_gaps


class _Tile(NamedTuple):
    """What each entry of a tile adds to `up`, to `down` and to the Hessians; and their loss."""

    span: slice
    raising: Array
    lowering: Array
    curvature: Array
    loss: float


class TiledTerm(Term):
    """Any family, through dense tiles."""

    def score_sums(self, rows: Rows, scores: Array) -> Sums:
        sums: Sums = {"up": np.empty_like(scores), "down": np.empty_like(scores)}
        if self.rank:
            sums["hessian"] = np.empty((len(scores), packed_width(self.rank)), scores.dtype)
        for span, raising, lowering, curvature, _ in self._tiles(rows, scores, with_loss=False):
            sums["up"][span], sums["down"][span] = raising @ self.loadings, lowering @ self.loadings
            if self.rank:
                sums["hessian"][span] = np.hstack([*(curvature @ self.products)])
        return sums

    def loading_sums(self, rows: Rows, scores: Array) -> Sums:
        tiles = self._tiles(rows, scores, with_loss=True)
        return combine(
            self._tile_sums(tile, scores[tile.span], rows.groups[tile.span]) for tile in tiles
        ).sums

    def _tile_sums(self, tile: _Tile, scores: Array, groups: Array) -> Partial:
        sums: Sums = {"up": tile.raising.T @ scores, "down": tile.lowering.T @ scores, "loss": tile.loss}
        if self.rank:
            sums["hessian"] = np.hstack([*(tile.curvature.T @ outer_products(scores, self.rank))])
        if self.scales is not None:
            fit = scores @ self.loadings.T
            sums["scale_up"] = kernels.group_totals(tile.raising * fit, groups, len(self.scales))
            sums["scale_down"] = kernels.group_totals(tile.lowering * fit, groups, len(self.scales))
        return Partial(sums)

    def _tiles(self, rows: Rows, scores: Array, with_loss: bool) -> Iterator[_Tile]:
        # From squared error to KL this mixture is the second derivative. Beyond, it is never negative.
        bend = float(np.clip(self.family.variance_power, 0, 1))
        for span, x, gaps in rows.block.tiles():
            fit = plain = scores[span] @ self.loadings.T
            if self.scales is not None:
                plain *= (scales := self.scales[rows.groups[span]])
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
            curvature = np.empty(0)
            if self.rank:
                curvature = (raising if bend == 1 else lowering + bend * (raising - lowering)) / plain
            if self.scales is not None:
                raising, lowering = raising * scales, lowering * scales
                curvature = curvature * scales * scales if self.rank else curvature
            yield _Tile(span, raising, lowering, curvature, loss)
