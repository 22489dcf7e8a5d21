"""Residuals along ordered features: runs, autocorrelation, and the regions and repeats that stand out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from factorcheck.core.numerics import ratio
from factorcheck.core.text import html_table, paragraphs
from factorcheck.core.types import Array
from factorcheck.results.residuals.panel import ResidualSource
from factorcheck.results.residuals.peaks import find_peaks
from factorcheck.results.residuals.positions import feature_order
from factorcheck.results.residuals.regions import find_regions
from factorcheck.stats.residual_sums import SQUARED
from factorcheck.study.aligned import AlignedView

MOST_LAGS = 50
#: A lag is a repeat if it rises above the lags around it by this many standard errors, and by this much.
REPEAT_ERRORS, REPEAT_FLOOR = 5.0, 0.05
#: The lags over which a median ignores the repeat itself; and the standard errors that `chance` stands for.
NEARBY_LAGS, CHANCE_ERRORS = 7, 2


@dataclass(frozen=True, eq=False, repr=False)
class Along:
    """Patterns along one view's ordered features, in Pearson residuals scaled to a mean square of 1.

    Attributes:
        track: By feature, in order: `chromosome`, `position`, `bias` (the mean scaled residual),
            `neighbour_cosine` (with the next feature), and the unscaled `rmse` and `r2`.
        autocorrelation: By lag, in features: `autocorrelation` within samples, and the size that `chance`
            gives.
        repeats: The lags that stand out from the lags around them.
        runs: The `observed` and `expected` numbers of runs of one sign within samples, and their `ratio`.
        regions: Stretches whose features move together more than the view's others do, strongest first.
        peaks: Stretches whose RMSE is high beyond chance; `height` is its multiple of the view's median.
    """

    track: pd.DataFrame
    autocorrelation: pd.DataFrame
    repeats: pd.DataFrame
    runs: pd.Series
    regions: pd.DataFrame
    peaks: pd.DataFrame

    def __repr__(self) -> str:
        regions = self.regions.drop(columns=["features", "samples"]).head(10)
        return paragraphs(
            f"Runs of one sign: {self.runs['observed']:,.0f}, where chance gives "
            f"{self.runs['expected']:,.0f}.",
            f"Repeats\n{self.repeats.to_string()}" if len(self.repeats) else "No repeat stands out.",
            f"Regions\n{regions.to_string()}" if len(regions) else "No region stands out.",
            f"Peaks of error\n{self.peaks.head(10).round(2).to_string()}" if len(self.peaks) else "",
        )

    def _repr_html_(self) -> str:
        regions = self.regions.drop(columns=["features", "samples"])
        tables = {"Runs": self.runs.to_frame().T, "Repeats": self.repeats, "Regions": regions}
        return "".join(html_table(*item) for item in (*tables.items(), ("Peaks of error", self.peaks)))


def along(source: ResidualSource, view: AlignedView, positions: Any) -> Along:
    """Nothing is counted across a chromosome's end. Features without residuals are passed over."""
    order, panel = feature_order(source.study, view, positions), source.panel(view)
    unplaced = len(view.features) - len(order)
    order = order[np.asarray(panel.values.any(axis=0))[order["column"]]].reset_index(drop=True)
    columns, stretch = order["column"].to_numpy(), pd.factorize(order["chromosome"])[0]
    values = np.ascontiguousarray(panel.values.T[columns])
    counts = np.count_nonzero(values, axis=1)
    lags = range(1, min(MOST_LAGS, len(columns) // 2) + 1)
    by_lag = [_lagged_products(values, stretch, lag) for lag in lags]

    track = order[["chromosome", "position"]].set_axis(view.features[columns].rename("feature"))
    squares = np.einsum("ij,ij->i", values, values, dtype=float)
    track["bias"] = values.sum(axis=1, dtype=float) / np.sqrt(squares * counts)
    track["neighbour_cosine"] = (
        np.append(by_lag[0] / np.sqrt(squares[:-1] * squares[1:]), np.nan) if by_lag else np.nan
    )
    residual_ss = view.sums.residuals(source.outliers).total("features")[columns, SQUARED]
    track["rmse"] = source.rmse(view)[columns]
    track["r2"] = 1 - ratio(residual_ss, view.summary.total_ss[columns])
    autocorrelation = _autocorrelation(by_lag, squares, len(panel.rows))
    samples = source.study.samples[panel.places]
    regions = find_regions(values, track, samples)
    peaks = find_peaks(track, np.random.default_rng(source.seed))
    result = Along(track, autocorrelation, _repeats(autocorrelation), _runs(values, stretch), regions, peaks)
    attrs = {"n_samples": len(samples), "is_subsample": panel.is_subsample, "n_without_position": unplaced}
    for table in vars(result).values():
        source.tag(table, **attrs)
    return result


def _lagged_products(values: Array, stretch: Array, lag: int) -> Array:
    products = np.einsum("ij,ij->i", values[:-lag], values[lag:]).astype(float)
    return np.where(stretch[:-lag] == stretch[lag:], products, np.nan)


def _autocorrelation(by_lag: list[Array], squares: Array, n_samples: int) -> pd.DataFrame:
    rows = []
    for lag, products in enumerate(by_lag, 1):
        paired = ~np.isnan(products)
        if paired.any():
            # A pair is observed together in the product of its two shares of the samples.
            overlap = squares[:-lag][paired] @ squares[lag:][paired] / n_samples
            rows.append((lag, np.clip(products[paired].sum() / overlap, -1, 1), CHANCE_ERRORS / overlap**0.5))
    return pd.DataFrame(rows, columns=["lag", "autocorrelation", "chance"]).set_index("lag")


def _repeats(table: pd.DataFrame) -> pd.DataFrame:
    level = table["autocorrelation"].to_numpy(dtype=float)
    if len(level) < 3:
        return table.iloc[:0].assign(excess=np.empty(0))
    before, after = np.append(np.inf, level[:-1]), np.append(level[1:], level[-2])
    excess = level - np.minimum(median_filter(level, NEARBY_LAGS, mode="nearest"), (before + after) / 2)
    bar = np.maximum(REPEAT_ERRORS * table["chance"].to_numpy() / CHANCE_ERRORS, REPEAT_FLOOR)
    return table.assign(excess=excess)[(level > before) & (level > after) & (np.minimum(excess, level) > bar)]


def _runs(values: Array, stretch: Array) -> pd.Series:
    """A run ends at a change of sign, a missing entry or the end of a chromosome."""
    above, present = values > 0, values != 0
    adjacent = present[:-1] & present[1:] & (stretch[:-1] == stretch[1:])[:, None]
    changes = np.count_nonzero(adjacent & (above[:-1] != above[1:]))
    total, positive, pairs = (np.count_nonzero(mask, axis=0) for mask in (present, above, adjacent))
    starts = total.sum() - pairs.sum()
    expected = starts + pairs @ (2.0 * positive * (total - positive) / np.maximum(total * (total - 1.0), 1))
    observed = starts + changes
    runs = {"observed": observed, "expected": expected, "ratio": float(ratio(observed, expected))}
    return pd.Series(runs, name="runs")
