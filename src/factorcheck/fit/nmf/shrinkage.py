"""Each feature's dispersion around a fit, by weighted moments, shrunken towards that of similar features."""

import numpy as np

from factorcheck.core.types import Array

#: The trend of dispersion with the mean is taken over runs of this many features.
TREND_FEATURES, MOST_RUNS = 50, 30
#: The prior's standard deviation, relative to the trend. Real features differ severalfold.
PRIOR_SPREAD = 1.0
#: Counts are Poisson unless their pooled dispersion is this many standard errors above 0.
SIGNIFICANT = 3.0


def shrunken_dispersion(sums: Array, means: Array, leverage: float) -> Array:
    """All 0 if the counts vary no more than Poisson counts do.

    `sums` are each feature's `w (x - fit)²`, `w x` and `w fit²`, for `w = 1 / (1 + dispersion * fit)²` at a
    guess of the dispersion. `leverage` is the part of the noise that the fit has taken up.
    """
    squares, counts, energies = sums
    excess = squares / (1 - leverage) - counts
    dispersion, seen = np.zeros(len(means)), np.flatnonzero((means > 0) & (energies > 0))
    # A feature's own estimate is `excess / energies`, with a variance of about `2 / energies`.
    if excess[seen].sum() <= SIGNIFICANT * np.sqrt(2 * energies[seen].sum()):
        return dispersion
    excess, energies, logs = excess[seen], energies[seen], np.log(means[seen])
    runs = np.array_split(np.argsort(logs, kind="stable"), np.clip(len(seen) // TREND_FEATURES, 1, MOST_RUNS))
    levels = [max(excess[run].sum() / energies[run].sum(), 0.0) for run in runs]
    trend = np.interp(logs, [logs[run].mean() for run in runs], levels)
    # Where the trend is near 0, a feature's own estimate still counts once it is well beyond its error.
    spread = np.maximum(
        np.square(PRIOR_SPREAD * trend), np.square(excess / energies) - SIGNIFICANT**2 * 2 / energies
    )
    dispersion[seen] = np.maximum((excess * spread + 2 * trend) / (energies * spread + 2), 0)
    return dispersion
