"""Inner products of the centred components with each other, with the data and with the loss's secant.

With scores `z` centred in their group, `H A_k` at an observed entry is `(z_ik - zbar_jk) w_jk`, where
`zbar_j` is the mean of `z` over the rows in which feature `j` is observed. The kernels sum over `z_ik w_jk`;
the `zbar` terms, which vanish for complete data, are taken off once the pass is over.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from factorcheck.core.numerics import CANCELLATION
from factorcheck.core.types import Array
from factorcheck.matrix.blocks import Partial
from factorcheck.matrix.tiles import dense_tiles
from factorcheck.model.predictor import Predictor
from factorcheck.stats.moments import Summary
from factorcheck.stats.scan import FitBlock, Scanned, observed_divergence

_ENTRIES_AT_ONCE = 2048
#: With raw sums of squares up to this many times the centred ones, centring a product costs two digits.
SMALL_MEANS = 1e4


@dataclass(frozen=True)
class Centres:
    """What the first pass gives the second. Arrays have one row per sample group."""

    means: Array
    #: The means of the features that have no unstored zeros, else 0: what sparse data can be shifted by.
    shifts: Array
    #: A group's scores are centred as `(z - score_anchors) - score_shifts`, so that constants become 0.
    score_anchors: Array
    score_shifts: Array
    part_means: Array
    is_complete: bool
    #: Whether the means are small enough to be taken off after a product, at the cost of two digits at most.
    has_small_means: bool
    #: Whether the unstored zeros hold enough of the null loss to be summed by subtraction, or save much time.
    has_many_zeros: bool

    @classmethod
    def of(cls, predictor: Predictor, summary: Summary, part_totals: Scanned | None) -> "Centres":
        """The centres of a view's data, scores and fitted matrices."""
        means = np.array([group.mean for group in summary.groups])
        shifts = np.where([group.unstored == 0 for group in summary.groups], means, 0.0)
        anchors, offsets = np.zeros((2, len(means), predictor.scores.shape[1]))
        part_means = np.zeros((len(means), len(predictor.parts), means.shape[1]))
        for group in np.unique(predictor.groups[summary.row_count > 0]):
            scores = predictor.scores[(predictor.groups == group) & (summary.row_count > 0)]
            anchors[group] = scores[0]
            scores -= anchors[group]
            offsets[group] = scores.mean(axis=0)
            if part_totals is not None:
                counts = np.maximum(summary.groups[group].count, 1)
                part_means[group] = part_totals.groups[group]["parts"] / counts
        small = bool(summary.overall.raw_ss.sum() <= SMALL_MEANS * summary.total_ss.sum())
        zeros = bool(2 * summary.overall.unstored.sum() > summary.overall.count.sum())
        return cls(means, shifts, anchors, offsets, part_means, summary.is_complete, small, zeros or small)

    def scores(self, block: FitBlock) -> Array:
        """The block's scores, centred."""
        anchored: Array = block.predictor.scores - self.score_anchors[block.group]
        return np.asarray(anchored - self.score_shifts[block.group])


def sum_components(centres: Centres, loadings_gram: Array, block: FitBlock) -> Partial:
    """Everything that the variance tables need from a block."""
    if block.predictor.parts:
        return Partial(_part_products(centres, block))
    scores = centres.scores(block)
    sums: dict[Any, Any] = {"gram": (scores.T @ scores) * loadings_gram}
    if not centres.is_complete:
        sums["gram"], sums["score_sums"] = _observed_gram(block, scores, sums["gram"])
    if block.zeros_are_summable and not block.family.is_quadratic and centres.has_many_zeros:
        return Partial(sums | _stored_kl_sums(centres, block, scores))
    if block.family.link.is_identity:
        sums["data_cross"] = np.einsum("ik,ik->k", scores, _centred_product(centres, block))
    else:
        sums |= sum_fit_directly(centres, block).sums
    if not block.family.is_quadratic:
        sums |= _tile_secants(centres, block, scores)
    return Partial(sums)


def sum_fit_directly(centres: Centres, block: FitBlock) -> Partial:
    """Sums of the fit on the data's scale, entry by entry: for links, and where Gram matrices cancel."""
    means = centres.means[block.group]
    fit_sums, products = np.zeros(len(means)), np.zeros(3)
    for _, x, eta in block.tiles():
        missing = np.isnan(x)
        data, fit = np.where(missing, 0.0, x - means), np.where(missing, 0.0, block.family.mean(eta) - means)
        fit_sums += fit.sum(axis=0)
        products += np.vdot(fit, fit), np.vdot(data, fit), np.square(data - fit).sum()
    return Partial({"fit_sums": fit_sums, "fit_products": products})


def _centred_product(centres: Centres, block: FitBlock) -> Array:
    """`(H X) W`, with missing entries as 0."""
    if sparse.issparse(block.x):
        shifted, rest = _shifted_values(centres, block)
        return np.asarray(block.pattern.times(shifted, block.wide_loadings)[:, : len(rest)] - rest)
    means = centres.means[block.group]
    if centres.is_complete and centres.has_small_means:
        return np.asarray(block.x @ block.predictor.loadings - means @ block.predictor.loadings)
    product = np.empty(block.predictor.scores.shape)
    for rows, x in dense_tiles(block.x):
        centred = x - means
        if not centres.is_complete:
            centred = np.where(np.isnan(centred), 0.0, centred)
        np.matmul(centred, block.predictor.loadings, out=product[rows])
    return product


def _shifted_values(centres: Centres, block: FitBlock) -> tuple[Array, Array]:
    """Stored values whose product with the loadings is `(H X) W` plus a constant row; and that row."""
    values, columns, _ = block.stored
    shifts = centres.shifts[block.group]
    rest = centres.means[block.group] - shifts
    values = values - shifts[columns] if shifts.any() else values
    if not centres.is_complete:
        values = np.where(np.isnan(values), rest[columns], values)
    return values, rest @ block.predictor.loadings


def _observed_gram(block: FitBlock, scores: Array, whole: Array) -> tuple[Array, Array]:
    """The Gram matrix over the observed entries, and each feature's sum of scores over them."""
    n_features = block.x.shape[1]
    if sparse.issparse(block.x):
        values, columns, pointers = block.stored
        gaps = np.flatnonzero(np.isnan(values))
        entries = (np.searchsorted(pointers, gaps, side="right") - 1) * n_features + columns[gaps]
    else:
        entries = np.flatnonzero(np.isnan(block.x))
    if 2 * len(entries) <= len(scores) * n_features:
        score_sums = np.zeros(block.predictor.loadings.shape)
        gram = whole - _gram_at(entries, scores, block.predictor.loadings, score_sums)
        if (np.diag(gram) >= CANCELLATION * np.diag(whole)).all():
            return gram, scores.sum(axis=0) - score_sums
    gram, score_sums = np.zeros_like(whole), np.zeros(block.predictor.loadings.shape)
    for rows, x in dense_tiles(block.x):
        gram += _gram_at(np.flatnonzero(~np.isnan(x)), scores[rows], block.predictor.loadings, score_sums)
    return gram, score_sums


def _gram_at(entries: Array, scores: Array, loadings: Array, score_sums: Array) -> Array:
    from factorcheck.stats.table_kernels import components_at

    rows, columns = np.divmod(entries, len(loadings))
    gram = np.zeros((scores.shape[1], scores.shape[1]))
    for start in range(0, len(entries), _ENTRIES_AT_ONCE):
        some = slice(start, start + _ENTRIES_AT_ONCE)
        components = components_at(rows[some], columns[some], scores, loadings, score_sums)
        gram += components.T @ components
    return gram


def sum_parts(block: FitBlock) -> Partial:
    """Column sums of a model's fitted matrices over the observed entries."""
    totals = np.zeros((len(block.predictor.parts), block.x.shape[1]))
    for rows, x in dense_tiles(block.x):
        totals += [np.where(np.isnan(x), 0.0, part[rows]).sum(axis=0) for part in block.predictor.parts]
    return Partial({"parts": totals})


def _part_products(centres: Centres, block: FitBlock) -> dict[Any, Any]:
    products = np.zeros((len(block.predictor.parts) + 1,) * 2)
    means = [centres.means[block.group], *centres.part_means[block.group]]
    for rows, x in dense_tiles(block.x):
        observed = ~np.isnan(x)
        terms = [x, *(part[rows] for part in block.predictor.parts)]
        centred = np.array([(term - mean)[observed] for term, mean in zip(terms, means, strict=True)])
        products += centred @ centred.T
    return {"gram": products[1:, 1:], "data_cross": products[0, 1:]}


def _tile_secants(centres: Centres, block: FitBlock, scores: Array) -> dict[Any, Any]:
    """`deviances` holds the sums of the loss, the null loss and the entries whose loss is undefined."""
    null_eta = block.family.link(centres.means[block.group])
    cross, by_feature, totals = np.zeros(scores.shape[1]), np.zeros(len(null_eta)), np.zeros(3)
    for rows, x, eta in block.tiles():
        loss = observed_divergence(block.family, x, eta)
        null_loss = observed_divergence(block.family, x, null_eta)
        with np.errstate(invalid="ignore"):
            slopes = block.family.secant(x, eta, null_eta, null_loss - loss)
        # Besides missing and undefined entries: an all-zero feature fitted as 0, where beta < 1 is steep.
        slopes[~np.isfinite(slopes)] = 0.0
        cross += np.einsum("ik,ik->k", scores[rows], slopes @ block.predictor.loadings)
        by_feature += slopes.sum(axis=0)
        totals += loss.sum(), null_loss.sum(), np.count_nonzero(~np.isfinite(loss))
    return {"secant_cross": cross, "secant_sums": by_feature, "deviances": totals}


def _stored_kl_sums(centres: Centres, block: FitBlock, scores: Array) -> dict[Any, Any]:
    """Under KL the secant is -1 at every zero, and adding 1 everywhere changes no product with `H A_k`."""
    from factorcheck.core.vectors import padded, shape_tag
    from factorcheck.stats.stored_kernels import kl_sweep

    means = centres.means[block.group]
    shifted, rest = _shifted_values(centres, block)
    values, columns, _ = block.stored
    predictor, intercepts = block.predictor, block.intercepts
    wide, tag = padded(predictor.scores, float), shape_tag(block.wide_loadings.shape[1])
    fit, loss, slopes, products, totals = kl_sweep(
        values, *block.pattern, shifted, means, wide, block.wide_loadings, intercepts, tag
    )
    block.remember(fit, loss)
    whole_fit = predictor.scores.sum(axis=0) @ predictor.loadings.sum(axis=0) + len(scores) * intercepts.sum()
    stored_loss, null_loss, undefined, stored_fit, stored_means = totals
    data_product, secant_product = products[:, :, : scores.shape[1]]
    deviance = stored_loss + max(whole_fit - stored_fit, 0.0)
    null_deviance = null_loss + len(scores) * means.sum() - stored_means
    return {
        "data_cross": np.einsum("ik,ik->k", scores, data_product - rest),
        "secant_cross": np.einsum("ik,ik->k", scores, secant_product),
        "secant_sums": 0.0 if centres.is_complete else np.bincount(columns, slopes, len(means)),
        "deviances": np.array([deviance, null_deviance, undefined]),
    }
