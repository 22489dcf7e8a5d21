"""The fall in loss from a baseline to the fit, divided among the components along the straight path.

There are two baselines: "means", the feature means, and "depth". For each, a block gives its loss, the
secants' products with the centred components, and the secants' sums by feature, which gaps call for.
"""

from typing import Any

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array
from factorcheck.families import Family
from factorcheck.families.base import MEETING
from factorcheck.stats.centres import Centres
from factorcheck.stats.scan import FitBlock, Tile, observed_divergence


def tile_secants(centres: Centres, block: FitBlock) -> dict[Any, Any]:
    """The sums of a block that is one tile."""
    tile, family, depth = block.tile, block.family, centres.depth
    means = centres.means[block.group]
    sums: dict[Any, Any] = {"loss": tile.loss.sum()}
    sums["undefined"] = 0 if np.isfinite(sums["loss"]) else np.count_nonzero(~np.isfinite(tile.loss))
    if block.predictor.size_factors is None:
        sums |= _path("means", block, tile, family.link(means), centres.scores(block), np.ones(len(tile.x)))
    else:
        sums["means", "loss"] = _loss_at_means(block, means)
    if depth is not None:
        null_eta = _depth_eta(family, block.depths, depth.rates[block.group])
        sums |= _path("depth", block, tile, null_eta, *depth.scores(block), depth.size_slopes)
        if depth.pooled_rates is not None:
            pooled_eta = _depth_eta(family, block.depths, depth.pooled_rates)
            sums["pooled", "loss"] = observed_divergence(family, tile.x, pooled_eta, tile.gaps).sum()
    return sums


def _depth_eta(family: Family, depths: Array, rates: Array) -> Array:
    return family.link.scaled(family.link(rates), depths[:, None])


def _loss_at_means(block: FitBlock, means: Array) -> float:
    """Unstored zeros of one feature all cost the same."""
    family, eta = block.family, block.family.link(means)
    if not sparse.issparse(block.x):
        return float(observed_divergence(family, block.tile.x, eta, block.tile.gaps).sum())
    values, columns, _ = block.stored
    zeros = block.x.shape[0] - np.bincount(columns, minlength=len(means))
    at_zeros = zeros @ np.where(zeros > 0, family.divergence(np.zeros(len(means)), eta), 0.0)
    return float(at_zeros + observed_divergence(family.select(columns), values, eta[columns]).sum())


def _path(
    name: str, block: FitBlock, tile: Tile, null_eta: Array, scores: Array, levers: Array, shifts: Any = 0.0
) -> dict[Any, Any]:
    gain = observed_divergence(block.family, tile.x, null_eta, tile.gaps)
    null_loss = gain.sum()
    with np.errstate(invalid="ignore"):
        gain -= tile.loss
        slopes = block.family.secant(tile.x, tile.eta, null_eta, gain)
        if not block.family.link.keeps_lines and not block.predictor.is_plain:
            slopes *= _stretch(block, tile.eta, null_eta)
    # Besides missing and undefined entries: an all-zero feature fitted as 0, where beta < 1 is steep.
    slopes[~np.isfinite(slopes)] = 0.0
    return {
        (name, "loss"): null_loss,
        (name, "cross"): np.einsum("ik,ik->k", scores, slopes @ (block.flat.loadings + shifts)),
        (name, "sums"): levers @ slopes,
    }


def _stretch(block: FitBlock, eta: Array, null_eta: Array) -> Array:
    """The length of the path with size factors and scales, over its length inside the link."""
    link, predictor = block.family.link, block.predictor
    sizes = np.ones(len(eta)) if predictor.size_factors is None else predictor.size_factors
    factors = sizes[:, None] * (1.0 if predictor.scales is None else predictor.scales[block.group])
    with np.errstate(all="ignore"):
        inner = block.flat.eta()
        step = inner - link.scaled(null_eta, 1 / factors)
        return np.where(
            np.abs(step) > MEETING, (eta - null_eta) / step, factors * link.slope(inner) / link.slope(eta)
        )


def stored_secants(centres: Centres, block: FitBlock, shifted: Array) -> tuple[dict[Any, Any], Array]:
    """The same under KL from the stored entries alone; and `shifted`, a value at each, times the loadings.

    The secant is -1 at every zero, so the kernels sum the secant plus 1.
    """
    from factorcheck.core.vectors import padded, shape_tag
    from factorcheck.stats import stored_kernels as kernels

    values, columns, _ = block.stored
    flat, means, loadings = block.flat, centres.means[block.group], block.wide_loadings
    (n_rows, size), tag = flat.scores.shape, shape_tag(loadings.shape[1])
    fit, loss, product, totals = kernels.kl_fit(
        values, *block.pattern, shifted, padded(flat.scores, float), loadings, block.intercepts, tag
    )
    block.remember(fit, loss)
    whole_fit = flat.scores.sum(axis=0) @ flat.loadings.sum(axis=0) + n_rows * block.intercepts.sum()
    sums: dict[Any, Any] = {"loss": totals[0] + max(whole_fit - totals[2], 0.0), "undefined": totals[1]}
    ones = np.ones(n_rows)
    paths = {"means": (means, centres.scores(block), ones)}
    if (depth := centres.depth) is not None:
        paths["depth"] = depth.rates[block.group], *depth.scores(block)
        if depth.pooled_rates is not None:
            paths["pooled"] = depth.pooled_rates, *paths["depth"][1:]
    for name, (rates, scores, levers) in paths.items():
        slopes, products, totals = kernels.kl_path(
            values, *block.pattern, fit, loss, levers, rates, loadings, tag
        )
        sums[name, "loss"] = totals[0] + max(levers.sum() * rates.sum() - totals[2], 0.0)
        sums[name, "cross"] = np.einsum("ik,ik->k", scores, products[:, :size] - flat.loadings.sum(axis=0))
        sums[name, "sums"] = np.zeros(len(means))
        if not centres.is_complete:
            weights = slopes * np.repeat(levers, np.diff(block.stored[2]))
            sums[name, "sums"] = np.bincount(columns, weights, len(means)) - levers.sum()
    return sums, product[:, :size]
