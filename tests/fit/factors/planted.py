"""Views with known factors, and measures of how well a fit recovers them."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Planted:
    views: dict
    signal: dict
    scores: np.ndarray
    loadings: dict
    active: np.ndarray


def plant(n_samples, widths, rank=6, *, density=0.3, noise=1.0, missing=0.0, seed=0):
    """Factor k is active in the views named by the bits of a count down from 'all views'."""
    rng = np.random.default_rng(seed)
    patterns = 2 ** len(widths) - 1
    active = np.array([[(patterns - k % patterns) >> v & 1 for k in range(rank)] for v in range(len(widths))])
    scores = rng.normal(size=(n_samples, rank))
    views, signal, loadings = {}, {}, {}
    for v, width in enumerate(widths):
        name = f"view{v}"
        loadings[name] = rng.normal(size=(width, rank)) * (rng.random((width, rank)) < density) * active[v]
        signal[name] = scores @ loadings[name].T + rng.normal(5, 2, width)
        spread = noise * rng.uniform(0.5, 1.5, width)
        views[name] = signal[name] + spread * rng.normal(size=(n_samples, width))
        views[name][rng.random((n_samples, width)) < missing] = np.nan
    return Planted(views, signal, scores, loadings, active.astype(bool))


def match(planted_scores, scores):
    """The mean, over planted factors, of the best absolute correlation with a fitted one."""
    scores = np.asarray(scores)
    scores = scores[:, scores.std(axis=0) > 0]
    rank = planted_scores.shape[1]
    return np.abs(np.corrcoef(planted_scores.T, scores.T)[:rank, rank:]).max(axis=1, initial=0).mean()


def signal_error(signal, fitted):
    """The root of the squared error against the planted signal, over the signal's centred energy."""
    error = sum(np.square(signal[view] - np.asarray(fitted[view])).sum() for view in signal)
    return np.sqrt(error / sum(np.square(x - x.mean(axis=0)).sum() for x in signal.values()))


@dataclass
class PlantedCounts:
    counts: np.ndarray
    scores: np.ndarray
    depth: np.ndarray
    batch: np.ndarray
    dispersion: np.ndarray


def plant_counts(n_samples, width, rank=4, *, mean=2.0, dispersion=0.3, batches=1, strength=0.6, seed=0):
    """Negative binomial counts with sparse loadings, depths over a tenfold range and batch effects."""
    rng = np.random.default_rng(seed)
    scores, depth = rng.normal(size=(n_samples, rank)), rng.lognormal(0, 0.6, n_samples)
    loadings = strength * rng.normal(size=(width, rank)) * (rng.random((width, rank)) < 0.3)
    batch, effects = rng.integers(batches, size=n_samples), rng.normal(0, 0.5, (batches, width))
    means = mean * depth[:, None] * np.exp(scores @ loadings.T + effects[batch] + rng.normal(size=width))
    dispersions = dispersion * rng.lognormal(0, 0.5, width)
    if dispersion:
        means = means * rng.gamma(1 / dispersions, dispersions, means.shape)
    return PlantedCounts(rng.poisson(means).astype(float), scores, depth, batch, dispersions)
