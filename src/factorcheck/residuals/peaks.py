"""Finds stretches of adjacent features whose residuals are large, whether or not they move together."""

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from factorcheck.core.types import Array

#: A median over this many features ignores one or two that are large on their own.
WINDOW = 5
#: A peak is at least this multiple of the view's median, and above what any of these shuffles reaches.
MIN_HEIGHT, SHUFFLES = 1.5, 19
COLUMNS = [
    "chromosome",
    "start",
    "end",
    "first_feature",
    "last_feature",
    "n_features",
    "rmse",
    "height",
    "r2",
]


def find_peaks(track: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The peaks of a track's `rmse`, highest first."""
    if len(track) < 2 * WINDOW:
        return pd.DataFrame(columns=COLUMNS)
    rmse, stretch = track["rmse"].to_numpy(), pd.factorize(track["chromosome"])[0]
    typical = np.median(rmse)
    bar = max(
        MIN_HEIGHT * typical, *(_smoothed(rng.permutation(rmse), stretch).max() for _ in range(SHUFFLES))
    )
    high = _smoothed(rmse, stretch) > bar
    run = np.cumsum(np.diff(np.where(high, stretch, -1), prepend=-1) != 0)
    peaks = (
        track.reset_index()[high]
        .groupby(run[high])
        .agg(
            chromosome=("chromosome", "first"),
            start=("position", "first"),
            end=("position", "last"),
            first_feature=("feature", "first"),
            last_feature=("feature", "last"),
            n_features=("feature", "size"),
            rmse=("rmse", "median"),
            r2=("r2", "median"),
        )
    )
    peaks["height"] = peaks["rmse"] / typical
    return peaks[COLUMNS].sort_values("height", ascending=False, ignore_index=True)


def _smoothed(values: Array, stretch: Array) -> Array:
    # Zeros between chromosomes keep a window from reaching across.
    places = np.arange(len(values)) + stretch * (WINDOW // 2)
    spaced = np.zeros(places[-1] + 1)
    spaced[places] = values
    return np.asarray(median_filter(spaced, WINDOW, mode="constant")[places])
