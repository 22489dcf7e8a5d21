"""Inner products of the centred components with each other, with the data and with the loss's secant.

With scores `z` centred in their group, `H A_k` at an observed entry is `(z_ik - zbar_jk) w_jk`, where
`zbar_j` is the mean of `z` over the rows in which feature `j` is observed. The kernels sum over `z_ik w_jk`;
the `zbar` terms, which vanish for complete data, are taken off once the pass is over.
"""

from typing import Any

import numpy as np
from scipy import sparse

from factorcheck.core.numerics import CANCELLATION
from factorcheck.core.types import Array
from factorcheck.matrix.blocks import Partial, combine
from factorcheck.matrix.tiles import dense_tiles
from factorcheck.stats.centres import Centres
from factorcheck.stats.scan import FitBlock
from factorcheck.stats.secants import stored_secants, tile_secants

_ENTRIES_AT_ONCE = 2048


def sum_components(centres: Centres, loadings_gram: Array | None, block: FitBlock) -> Partial:
    """Everything that the variance tables need from a block. `loadings_gram` is None if groups differ."""
    if block.predictor.parts:
        return Partial(_part_products(centres, block))
    scores, family = centres.scores(block), block.family
    sums: dict[Any, Any] = {}
    if family.link.is_identity:
        loadings = block.flat.loadings
        sums["gram"] = (scores.T @ scores) * (
            loadings.T @ loadings if loadings_gram is None else loadings_gram
        )
    if not centres.is_complete and family.link.is_identity:
        sums["gram"], sums["score_sums"] = _observed_gram(block, scores, sums["gram"])
    elif not centres.is_complete:
        sums["score_sums"] = sum((~np.isnan(x)).T @ scores[rows] for rows, x in dense_tiles(block.x))
    if block.zeros_are_summable and not family.is_quadratic and centres.has_many_zeros:
        shifted, rest = _shifted_values(centres, block)
        secants, product = stored_secants(centres, block, shifted)
        return Partial(sums | secants | {"data_cross": np.einsum("ik,ik->k", scores, product - rest)})
    if family.link.is_identity:
        sums["data_cross"] = np.einsum("ik,ik->k", scores, _centred_product(centres, block))
    else:
        sums |= sum_fit_directly(centres, block).sums
    if not family.is_quadratic or centres.depth is not None:
        sums |= combine(Partial(tile_secants(centres, own)) for own in block.by_tile()).sums
    return Partial(sums)


def sum_fit_directly(centres: Centres, block: FitBlock) -> Partial:
    """Sums of the fit on the data's scale, entry by entry: for links, and where Gram matrices cancel."""
    from factorcheck.stats.table_kernels import add_fit_products

    means = centres.means[block.group]
    fit_sums, products = np.zeros(len(means)), np.zeros(3)
    for own in block.by_tile():
        add_fit_products(own.tile.x, own.tile.mean, means, fit_sums, products)
    return Partial({"fit_sums": fit_sums, "fit_products": products})


def _centred_product(centres: Centres, block: FitBlock) -> Array:
    """`(H X) W`, with missing entries as 0."""
    if sparse.issparse(block.x):
        shifted, rest = _shifted_values(centres, block)
        return np.asarray(block.pattern.times(shifted, block.wide_loadings)[:, : len(rest)] - rest)
    means = centres.means[block.group]
    if centres.is_complete and centres.has_small_means:
        # BLAS is a quarter faster with the few factors as rows.
        return np.asarray((block.flat.loadings.T @ block.x.T).T - means @ block.flat.loadings)
    product = np.empty(block.flat.scores.shape)
    for rows, x in dense_tiles(block.x):
        centred = x - means
        if not centres.is_complete:
            centred = np.where(np.isnan(centred), 0.0, centred)
        np.matmul(centred, block.flat.loadings, out=product[rows])
    return product


def _shifted_values(centres: Centres, block: FitBlock) -> tuple[Array, Array]:
    """Stored values whose product with the loadings is `(H X) W` plus a constant row; and that row."""
    values, columns, _ = block.stored
    shifts = centres.shifts[block.group]
    rest = centres.means[block.group] - shifts
    values = values - shifts[columns] if shifts.any() else values
    if not centres.is_complete:
        values = np.where(np.isnan(values), rest[columns], values)
    return values, rest @ block.flat.loadings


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
        score_sums = np.zeros(block.flat.loadings.shape)
        gram = whole - _gram_at(entries, scores, block.flat.loadings, score_sums)
        if (np.diag(gram) >= CANCELLATION * np.diag(whole)).all():
            return gram, scores.sum(axis=0) - score_sums
    gram, score_sums = np.zeros_like(whole), np.zeros(block.flat.loadings.shape)
    for rows, x in dense_tiles(block.x):
        gram += _gram_at(np.flatnonzero(~np.isnan(x)), scores[rows], block.flat.loadings, score_sums)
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
