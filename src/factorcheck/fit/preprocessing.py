"""A fitter's `transform` and `top_features`, trained on one view."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from factorcheck.core.errors import InputError
from factorcheck.core.ids import has_ids
from factorcheck.core.types import Array, Block
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.matrix.tiles import dense_tiles
from factorcheck.model.data import View
from factorcheck.model.size_rule import SizeRule
from factorcheck.model.transform import Transform
from factorcheck.stats.moments import Summary, summarise

TRANSFORMS = ("log", "lognorm", "clr", "none")
#: The pseudocount of fractions is half this quantile of their features' smallest positive values.
LOW_QUANTILE = 0.1
#: A squared coefficient of variation that counts show without any biology (Lause et al., 2021).
TECHNICAL_DISPERSION = 0.01


def log_transform(kind: str, view: View, name: str, summary: Summary, are_intensities: bool) -> Transform:
    """One of `TRANSFORMS`, other than "none"."""
    if summary.lowest < 0:
        raise InputError(
            f'View {name!r} has negative values (down to {summary.lowest:g}), so it cannot take transform="'
            f'{kind}". It may be on a log scale already. Give `transform` by view, and leave this one out.'
        )
    transform = Transform(log1p=True, size_rule=SizeRule.trained(view)[0] if kind == "lognorm" else None)
    if 0 < summary.highest <= 1 and not summary.is_counts:
        least = _least_positive(view)
        transform = replace(
            transform, pseudocounts=float(np.quantile(least[least < np.inf], LOW_QUANTILE) / 2)
        )
    elif kind == "log" and are_intensities and summary.lowest == 0:
        transform = replace(transform, pseudocounts=_detection_limits(view, summary))
        if np.ndim(transform.pseudocounts):
            transform = keeping(transform, view, np.arange(len(view.features)))
    if kind != "clr":
        return transform
    means = summarise(transform.apply(view, name).matrix, name, view.features).overall.mean
    ids = view.features.tolist() if has_ids(view.features) else None
    return replace(transform, log_means=means.tolist(), log_mean_features=ids)


def _detection_limits(view: View, summary: Summary) -> float | list[float]:
    """Half each feature's least value, so that "not detected" lies just below it and not far from all."""
    halves, has_zeros = _least_positive(view) / 2, summary.overall.lowest == 0
    known = halves[has_zeros & (halves < np.inf)]
    usual = np.median(known) if len(known) else 1.0
    limits = np.maximum(np.where(has_zeros & (halves < np.inf), halves, np.minimum(halves, usual)), 1.0)
    return 1.0 if usual <= 1 else limits.tolist()


def _least_positive(view: View) -> Array:
    return np.asarray(Blocks.of(view.matrix).fold(_least_in_block).rows["least"].min(axis=0))


def _least_in_block(block: Block) -> Partial:
    least = np.full(block.shape[1], np.inf)
    if sparse.issparse(block):
        positive = block.data > 0
        np.minimum.at(least, block.indices[positive], block.data[positive].astype(float))
    else:
        for _, tile in dense_tiles(block):
            least = np.minimum(least, tile.min(axis=0, where=tile > 0, initial=np.inf))
    return Partial(rows={"least": least[None]})


def variances(summary: Summary) -> Array:
    """Each feature's, within groups."""
    degrees_of_freedom = sum(np.maximum(group.count - 1, 0) for group in summary.groups)
    return np.asarray(summary.total_ss / np.maximum(degrees_of_freedom, 1))


def deviances_beyond_depth(view: View, summary: Summary, sizes: Array, groups: Array) -> Array:
    """Each feature's mean Poisson deviance from depth alone (Townes et al., 2019), within groups.

    It is taken over what a little overdispersion would give, or deep counts would rank by their means.
    """
    kernel = partial(_deviance_sums, len(summary.groups))
    sums = Blocks.of(view.matrix).fold(kernel, sizes, groups, label="Ranking features").sums
    totals = np.array([group.mean * group.count for group in summary.groups])
    rates = np.divide(totals, sums["sizes"], out=np.ones_like(totals), where=totals > 0)
    deviances = 2 * (sums["saturated"] - xlogy(totals, rates).sum(axis=0))
    overall = summary.overall
    return np.asarray(deviances / np.maximum(overall.count, 1) / (1 + TECHNICAL_DISPERSION * overall.mean))


def _deviance_sums(n_groups: int, block: Block, sizes: Array, groups: Array) -> Partial:
    entries = sparse.csr_array(block).tocoo()
    values, width = entries.data.astype(float), block.shape[1]
    gaps = np.isnan(values)
    exposures = np.repeat(np.bincount(groups, sizes, n_groups)[:, None], width, axis=1)
    np.subtract.at(exposures, (groups[entries.row[gaps]], entries.col[gaps]), sizes[entries.row[gaps]])
    values[gaps] = 0.0
    saturated = np.bincount(entries.col, xlogy(values, values / sizes[entries.row]), width)
    return Partial({"sizes": exposures, "saturated": saturated})


def keeping(transform: Transform, view: View, columns: Array) -> Transform:
    """The transform of a whole view, for some of its columns."""
    pseudocounts = transform.pseudocounts
    return replace(
        transform,
        features=view.features[columns].astype(str).tolist(),
        positions=columns.tolist(),
        source_width=len(view.features),
        pseudocounts=np.array(pseudocounts)[columns].tolist() if np.ndim(pseudocounts) else pseudocounts,
    )
