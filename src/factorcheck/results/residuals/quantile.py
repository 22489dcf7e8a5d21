"""Randomised quantile residuals (Dunn and Smyth, 1996): standard normal where the model holds."""

import numpy as np
from scipy.special import ndtri

from factorcheck.core.types import Array
from factorcheck.matrix.tiles import tile_spans
from factorcheck.study.subsample import Sampler, Subsample

#: Probabilities this close to 0 or 1 have lost their digits. The deviance residual goes on from there.
FAR_TAIL = 1e-12
#: Residuals this close, beside their usual size, differ only by the rounding of the fit.
TIED = 1e-9


def quantile_residuals(sampler: Sampler, entries: Subsample) -> Array:
    """NaN where missing. An entry's value does not depend on which others are asked for."""
    if 0 in entries.matrix.shape:
        return np.empty(entries.matrix.shape)
    if not entries.view.sums.has_distribution:
        return _among_residuals(sampler, entries)
    values = np.empty(entries.matrix.shape)
    for start, stop in tile_spans(values.shape):
        tile = sampler.take(entries.view, entries.rows[start:stop], entries.columns)
        values[start:stop] = _from_distribution(tile, _uniform(sampler, tile))
    return values


def _from_distribution(entries: Subsample, uniform: Array) -> Array:
    family = entries.predictor.family
    x, mean = entries.data, entries.entries("fitted")
    below = family.cumulative(x - 1, mean)
    probability = below + uniform * (family.cumulative(x, mean) - below)
    values: Array = ndtri(np.clip(probability, FAR_TAIL, 1 - FAR_TAIL))
    if (far := np.minimum(probability, 1 - probability) < FAR_TAIL).any():
        sizes = np.maximum(np.abs(entries.entries("deviance")), np.abs(values))
        values[far] = np.copysign(sizes, values)[far]
    return values


def _among_residuals(sampler: Sampler, entries: Subsample) -> Array:
    """The noise of a feature is that of its own Pearson residuals, as in draws from the model."""
    own, usual = entries.entries("pearson"), sampler.within(entries.view).rows
    is_usual = np.array_equal(usual, entries.rows)
    noise = np.sort(
        (own if is_usual else sampler.take(entries.view, usual, entries.columns).entries("pearson")).T
    )
    values, uniform = np.full(own.shape, np.nan), _uniform(sampler, entries)
    for column, count in enumerate((~np.isnan(noise)).sum(axis=1)):
        known = noise[column, :count]
        rounding = TIED * np.abs(known).mean() if count else 0.0
        below = known.searchsorted(own[:, column] - rounding)
        upto = known.searchsorted(own[:, column] + rounding, "right")
        # An entry that is not among them takes a place of its own.
        apart = upto == below
        values[:, column] = (below + uniform[:, column] * (upto - below + apart)) / np.maximum(
            count + apart, 1
        )
    return np.where(np.isnan(own), np.nan, ndtri(values))


def _uniform(sampler: Sampler, entries: Subsample) -> Array:
    """A seeded number between 0 and 1 for each sample and feature: SplitMix64's mix of a key for each."""
    view, columns = entries.view, entries.view.model_columns[entries.columns]
    rng = np.random.default_rng([sampler.seed, list(sampler.study.views).index(view.name)])
    by_row = rng.integers(2**64, size=len(sampler.study.samples), dtype=np.uint64)[entries.places]
    keys = by_row[:, None] + columns.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return np.asarray(((keys >> np.uint64(12)) + 0.5) / 2**52)
