"""Finds stretches of adjacent features whose residuals are large, whether or not they move together."""

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from factorcheck.core.types import Array
from factorcheck.results.residuals.regions import PLACE_COLUMNS

#: A median over this many features ignores one or two that are large on their own.
WINDOW = 5
#: A peak is at least this multiple of the view's median, with more excess than any peak of these shuffles.
MIN_HEIGHT, SHUFFLES = 1.5, 19
COLUMNS = [*PLACE_COLUMNS, "rmse", "height", "r2"]


def find_peaks(track: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The peaks of a track's `rmse`, highest first."""
    if len(track) < 2 * WINDOW:
        return pd.DataFrame(columns=COLUMNS)
    rmse, stretch = track["rmse"].to_numpy(), pd.factorize(track["chromosome"])[0]
    typical = np.median(rmse)
    bar = max(_runs(rng.permutation(rmse) / typical, stretch)[1].max() for _ in range(SHUFFLES))
    run, mass = _runs(rmse / typical, stretch)
    high = mass[run] > bar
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


def _runs(heights: Array, stretch: Array) -> tuple[Array, Array]:
    """The number of each feature's run, and by how much each run rises above `MIN_HEIGHT` in all."""
    # Zeros between chromosomes keep a window from reaching across.
    places = np.arange(len(heights)) + stretch * (WINDOW // 2)
    spaced = np.zeros(places[-1] + 1)
    spaced[places] = heights
    excess = np.maximum(median_filter(spaced, WINDOW, mode="constant")[places] - MIN_HEIGHT, 0)
    run = np.cumsum(np.diff(np.where(excess > 0, stretch, -1), prepend=-1) != 0)
    return run, np.bincount(run, excess)
