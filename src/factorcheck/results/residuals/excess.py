"""Each feature's and each sample's loss over its expectation: about 1 where the model holds."""

from functools import partial

import numpy as np
from scipy import sparse

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.matrix.blocks import Partial
from factorcheck.matrix.tiles import dense_tiles
from factorcheck.stats.expected import expected_losses
from factorcheck.stats.residual_sums import DIVERGENCE
from factorcheck.stats.scan import FitBlock
from factorcheck.study.aligned import AlignedView

#: A feature's peers are those of a similar mean: at least this many, in at most this many classes.
FEWEST_PEERS, MOST_CLASSES = 50, 20
#: A loss counts towards the typical one up to this multiple of the median.
WILD = 5
#: Noise may grow with a sample's total, at most in proportion; fewer samples than this cannot tell how.
STEEPEST, FEWEST_SAMPLES = 2.0, 30
#: The slope of a resistant line settles in a few rounds.
POLISHES = 5


def excess_of(view: AlignedView, outliers: str) -> tuple[Array, Array]:
    """By feature and by row. NaN where nothing is observed, nothing is expected, or the loss is infinite."""
    sums = view.sums.residuals(outliers)
    losses = [_finite(own[:, DIVERGENCE]) for own in (sums.total("features"), sums.rows["samples"])]
    expected = expected_losses(sums) if view.sums.has_distribution else _from_residuals(view, *losses)
    by_row = np.where(view.summary.row_count > 0, ratio(losses[1], expected[1]), np.nan)
    return ratio(losses[0], expected[0]), by_row


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, np.nan)


def _from_residuals(view: AlignedView, by_feature: Array, by_row: Array) -> tuple[Array, Array]:
    """Where the loss leaves the size of the noise open, peers say what to expect.

    A sample's expectation adds up the noise of its observed features. Weighing each feature by its own noise
    instead would let one rare event make a sample an outlier.
    """
    summary = view.summary
    count, noise = summary.overall.count, ratio(by_feature, summary.overall.count)
    known = np.nan_to_num(noise)
    if summary.has_scattered_gaps:
        expected = view.sums.scan(partial(_sum_observed, known)).rows["sums"]
    else:
        expected = np.full(len(by_row), known.sum()) * (summary.row_count > 0)
    if summary.lowest >= 0:
        expected = expected * _by_depth(ratio(by_row, expected), ratio(summary.row_total, summary.row_count))
    peers = _of_peers(noise, summary.overall.mean, (summary.total_ss > 0) & ~np.isnan(noise))
    return count * peers, expected * _typical(ratio(by_row, expected))


def _sum_observed(values: Array, block: FitBlock) -> Partial:
    if not sparse.issparse(block.x):
        return Partial(
            rows={"sums": np.concatenate([~np.isnan(x) @ values for _, x in dense_tiles(block.x)])}
        )
    gaps = block.stored_gaps
    return Partial(rows={"sums": (values.sum() - gaps @ values) * (gaps.sum(axis=1) < len(values))})


def _typical(values: Array) -> float:
    """The mean, with wild values cut."""
    values = values[~np.isnan(values)]
    if not len(values):
        return np.nan
    return float(np.minimum(values, WILD * np.median(values)).mean() or values.mean())


def _of_peers(noise: Array, means: Array, usable: Array) -> Array:
    """The typical noise at each feature's mean."""
    n_classes = min(int(usable.sum()) // FEWEST_PEERS, MOST_CLASSES)
    if n_classes < 2 or not noise[usable].any():
        return np.full(len(noise), _typical(noise[usable]))
    # Rounding keeps equal means equal, and those of centred features 0.
    largest = np.finfo(np.float32).max / 2
    means = np.round(means / np.sqrt(np.mean(noise[usable])), 6).clip(-largest, largest).astype(np.float32)
    edges = np.quantile(means[usable], np.arange(1, n_classes) / n_classes, method="lower")
    classes = np.searchsorted(edges, means)
    members = [usable & (classes == own) for own in np.unique(classes[usable])]
    middles, levels = np.transpose([(np.median(means[own]), _typical(noise[own])) for own in members])
    return np.asarray(np.interp(means, middles, levels))


def _by_depth(losses: Array, depths: Array) -> Array:
    """A power of the depth, by Tukey's resistant line. Unlike a curve, it absorbs no cluster."""
    usable = (losses > 0) & (depths > 0)
    if usable.sum() < FEWEST_SAMPLES:
        return np.ones(len(losses))
    across, up = np.log(depths[usable]), np.log(losses[usable])
    low, high = across <= np.quantile(across, 1 / 3) + 1e-9, across >= np.quantile(across, 2 / 3) - 1e-9
    slope, span = 0.0, np.median(across[high]) - np.median(across[low])
    for _ in range(POLISHES if span > 0 else 0):
        left = up - slope * across
        slope += (np.median(left[high]) - np.median(left[low])) / span
    return np.asarray(
        (np.fmax(depths, depths[usable].min()) / np.exp(np.median(across))) ** np.clip(slope, 0, STEEPEST)
    )
