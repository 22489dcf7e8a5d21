"""Finds stretches of adjacent features whose residuals move together.

A window's energy is the mean square, over samples, of its summed residuals, per feature: 1 for independent
features, and its width for identical ones. Neighbours often agree everywhere, so a window is compared with
the view's typical window of that width.
"""

import numpy as np
import pandas as pd

from factorcheck.core.numerics import SD_PER_MAD
from factorcheck.core.types import Array

WIDTHS = (4, 8, 16, 32, 64, 128)
#: A region has at least this multiple of the typical energy, and a score this far above the expected maximum.
MIN_STRENGTH, SCORE_MARGIN = 1.5, 1.0
MOST_REGIONS = 50
#: Where neighbours cancel exactly, the typical level is still taken to be this.
LEAST_LEVEL = 1e-3
PLACE_COLUMNS = ["chromosome", "start", "end", "first_feature", "last_feature", "n_features"]
COLUMNS = [*PLACE_COLUMNS, "strength", "score", "bias", "features", "samples"]


def find_regions(values: Array, track: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    """The regions of `values` (ordered features x samples), strongest first."""
    stretch = pd.factorize(track["chromosome"])[0]
    running = np.zeros((len(values) + 1, len(samples)), np.float32)
    np.cumsum(values, axis=0, out=running[1:])
    squares = np.append(0, np.cumsum(np.einsum("ij,ij->i", values, values, dtype=float)))
    windows = [_windows(running, squares, stretch, width) for width in WIDTHS if 2 * width <= len(values)]
    candidates = np.concatenate([np.empty((0, 4)), *windows])
    bar = np.sqrt(2 * np.log(max(len(candidates), 2))) + SCORE_MARGIN
    candidates = candidates[(candidates[:, 2] > bar) & (candidates[:, 3] > MIN_STRENGTH)]

    taken = np.zeros(len(values), dtype=bool)
    rows: list[tuple[object, ...]] = []
    for first, width, score, strength in candidates[np.argsort(-candidates[:, 2], kind="stable")]:
        start, stop = int(first), int(first + width)
        if taken[start:stop].any() or len(rows) == MOST_REGIONS:
            continue
        start, stop = _best_edges(running, ~taken & (stretch == stretch[start]), start, stop)
        taken[start:stop] = True
        summed = (running[stop] - running[start]).astype(float)
        carriers = np.argsort(-np.abs(summed))[: np.count_nonzero(np.abs(summed) >= np.abs(summed).max() / 2)]
        own = track.iloc[start:stop]
        place = own["chromosome"].iloc[0], *own["position"].iloc[[0, -1]], *own.index[[0, -1]], stop - start
        rows.append((*place, strength, score, own["bias"].mean(), tuple(own.index), tuple(samples[carriers])))
    return pd.DataFrame(rows, columns=COLUMNS)


def _windows(running: Array, squares: Array, stretch: Array, width: int) -> Array:
    """Start, width, score and strength of the windows of one width that lie within a chromosome."""
    last = len(stretch) - width
    starts = np.append(np.arange(0, last, max(width // 4, 2)), last)
    starts = starts[stretch[starts] == stretch[starts + width - 1]]
    if len(starts) < 3:
        return np.empty((0, 4))
    summed = running[starts + width] - running[starts]
    # The cube root of a mean square is close to normal.
    level = np.cbrt(np.einsum("ij,ij->i", summed, summed) / (squares[starts + width] - squares[starts]))
    typical = max(np.median(level), LEAST_LEVEL)
    by_chance = typical * np.sqrt(2 / (9 * running.shape[1]))  # Wilson and Hilferty's approximation.
    spread = max(SD_PER_MAD * np.median(np.abs(level - typical)), by_chance)
    score, strength = (level - typical) / spread, (level / typical) ** 3
    return np.column_stack([starts, np.full(len(starts), width), score, strength])


def _best_edges(running: Array, free: Array, start: int, stop: int) -> tuple[int, int]:
    """The interval of highest energy near a window, within the features that are `free` around it."""
    reach = 2 * (stop - start)
    blocked = np.flatnonzero(~free)
    low = max(start - reach, int(blocked[blocked < start].max(initial=-1)) + 1)
    high = min(stop + reach, int(blocked[blocked >= stop].min(initial=len(free))))
    local = (running[low : high + 1] - running[low]).astype(float)
    gram = local @ local.T
    first, last = np.triu_indices(len(gram), 2)
    energy = (gram[first, first] + gram[last, last] - 2 * gram[first, last]) / (last - first)
    best = np.argmax(np.where((low + first < stop) & (low + last > start), energy, -np.inf))
    return int(low + first[best]), int(low + last[best])
