"""What kind of measurement a view holds, for `loss="auto"`. In doubt, the data are left as they are."""

from enum import Enum

import numpy as np
from scipy.special import chdtri

from factorcheck.core.types import Array
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.blocks import gather
from factorcheck.model.transform import MILLION
from factorcheck.stats.moments import Summary

#: The distribution of values is judged on at most this many evenly spaced rows and columns.
MOST_ROWS, MOST_COLUMNS = 300, 1000
#: Whole numbers up to here are genotypes or other codes.
LARGEST_CODE = 2
#: Counts vary at least as Poisson counts do. Copy-number calls and ratings vary by under this part of that.
UNDERDISPERSED = 0.7
#: The counts that RSEM and Salmon estimate have fractions, but this part of the positive ones is whole.
MOSTLY_WHOLE = 0.6
#: Hardly any table of counts has a median positive value this high.
LARGEST_USUAL_COUNT = 1e4
#: Counts run down to single figures. Intensities stop at a limit of detection, here or higher...
LOWEST_LIMIT = 20
#: ...at or below which this part of them lies.
AT_LIMIT = 0.02
#: Values per million, if rounded or short of a few features, sum to within this part of a million.
NEAR_MILLION = 0.02
#: Logs, fractions, percentages and z-scores stay below this.
LARGEST_NORMALISED = 200
#: Values span orders of magnitude if the 99th percentile of the positive ones is this many times the 10th.
WIDE_RANGE = 30
#: Logs that vary by less than this are nearly linear in the values, and their skew says nothing.
LEAST_SPREAD = 0.15
#: Values need logs if this root leaves them skewed. Sums of non-negative parts are symmetric by about 1/3.
#: The bar is lower where the features' own levels span orders of magnitude too.
POWER, POWER_IF_WIDE = 0.25, 0.5
#: Skewed values can still be sums of parts. So many components, or a quarter of the most possible, test that.
MOST_PARTS = 10
FILLING_ROUNDS = 5
#: Sums stay as they are if logs would leave the typical feature with this many times the error.
WORSE_IN_LOGS = 1.2


class DataKind(Enum):
    """Each with the words that give it as a reason."""

    COUNTS = "raw counts"
    BINARY = "0/1 calls"
    PER_MILLION = "values per million, such as TPM"
    INTENSITIES = "raw intensities or abundances, skewed over orders of magnitude"
    CODES = "whole numbers that vary less than counts, such as genotypes or copy-number calls"
    CONTINUOUS = "continuous values that need no logs"

    @property
    def needs_logs(self) -> bool:
        """Whether the noise multiplies the values."""
        return self in (DataKind.PER_MILLION, DataKind.INTENSITIES)


def kind_of(matrix: Matrix, summary: Summary) -> DataKind:
    """From the observed values."""
    if summary.lowest < 0 or summary.lowest == summary.highest:
        return DataKind.CONTINUOUS
    if summary.highest <= LARGEST_CODE:
        whole = DataKind.BINARY if summary.highest == 1 else DataKind.CODES
        return whole if summary.is_counts else DataKind.CONTINUOUS
    values = _some_values(matrix, summary)
    positive = values[values > 0]
    is_large = summary.highest > LARGEST_NORMALISED and positive.size > 0
    if is_large and _is_per_million(summary):
        return DataKind.PER_MILLION
    if summary.is_counts or (positive.size and np.mean(positive % 1 == 0) > MOSTLY_WHOLE):
        if _is_underdispersed(summary):
            return DataKind.CODES
        if not (is_large and (np.median(positive) > LARGEST_USUAL_COUNT or _has_limit(values, positive))):
            return DataKind.COUNTS
        return DataKind.INTENSITIES if _spread_of_logs(values) > LEAST_SPREAD else DataKind.CONTINUOUS
    is_wide = is_large and _spans_orders(positive) and _spread_of_logs(values) > LEAST_SPREAD
    needs_logs = is_wide and _is_near_lognormal(values) and not _is_sum_of_parts(values)
    return DataKind.INTENSITIES if needs_logs else DataKind.CONTINUOUS


def _some_values(matrix: Matrix, summary: Summary) -> Array:
    def spaced(places: Array, most: int) -> Array:
        return places[:: -(-len(places) // most)]

    rows, columns = np.flatnonzero(summary.row_total > 0), np.flatnonzero(summary.overall.highest > 0)
    return gather(matrix, spaced(rows, MOST_ROWS), spaced(columns, MOST_COLUMNS))


def _is_per_million(summary: Summary) -> bool:
    """Gaps are allowed for, by the means of their features."""
    totals = summary.row_total[summary.row_count > 0]
    if summary.is_complete:
        return bool(np.allclose(totals, MILLION, rtol=NEAR_MILLION))
    is_bounded = totals.max() < (1 + NEAR_MILLION) * MILLION
    return bool(is_bounded and np.isclose(summary.overall.mean.sum(), MILLION, rtol=NEAR_MILLION))


def _is_underdispersed(summary: Summary) -> bool:
    """By the median feature's index of dispersion, over the median that Poisson counts would give."""
    moments = summary.overall
    varies = moments.total_ss > 0
    indices = moments.total_ss[varies] / moments.mean[varies] / chdtri(moments.count[varies] - 1, 0.5)
    return bool(not varies.any() or np.median(indices) < UNDERDISPERSED)


def _has_limit(values: Array, positive: Array) -> bool:
    """Whether values too low to detect were set to 0, or to the limit."""
    return bool(positive.min() >= LOWEST_LIMIT and np.mean(values <= positive.min()) > AT_LIMIT)


def _spans_orders(positive: Array) -> bool:
    return bool(np.quantile(positive, 0.99) > WIDE_RANGE * np.quantile(positive, 0.1))


def _spread_of_logs(values: Array) -> float:
    """The median feature's standard deviation."""
    logs = np.ma.log(np.ma.masked_invalid(values))
    spreads = logs.std(axis=0)[logs.count(axis=0) > 1].compressed()
    return float(np.median(spreads)) if len(spreads) else 0.0


def _is_near_lognormal(values: Array) -> bool:
    """Whether a power near 0, and not near 1, makes the median feature's positive values symmetric."""
    positive = np.ma.masked_where(~(values > 0), values)
    power = POWER_IF_WIDE if _spans_orders(positive.mean(axis=0).compressed()) else POWER
    skewness = _skewness(positive**power).compressed()
    return bool(len(skewness) and np.median(skewness) > 0)


def _is_sum_of_parts(values: Array) -> bool:
    """Box and Cox's comparison of a few components of the values with as many of their logs."""
    positive = np.ma.masked_where(~(values > 0), values)
    positive = positive[
        :, (positive.count(axis=0) > len(values) / 2) & (np.ma.ptp(positive, axis=0) > 0).filled(False)
    ]
    rank = min(MOST_PARTS, min(positive.shape) // 4)
    if not rank:
        return False
    logs = np.ma.log(positive)
    # The geometric mean brings an error in the logs to the values' units.
    errors = _errors(logs, rank) * np.exp(logs.mean(axis=0).filled()), _errors(positive, rank)
    return bool(np.mean(errors[0] > WORSE_IN_LOGS * errors[1]) > 0.5)


def _errors(values: np.ma.MaskedArray, rank: int) -> Array:
    """Each feature's residual standard deviation. Gaps take their fitted values, in a few rounds."""
    spreads, gaps = values.std(axis=0).filled(), np.ma.getmaskarray(values)
    scaled = ((values - values.mean(axis=0)) / spreads).filled(0.0)
    for _ in range(FILLING_ROUNDS if gaps.any() else 1):
        basis = np.linalg.eigh(scaled @ scaled.T)[1][:, -rank:]
        fit = basis @ (basis.T @ scaled)
        scaled = np.where(gaps, fit, scaled)
    return np.asarray(np.ma.masked_array(scaled - fit, gaps).std(axis=0).filled() * spreads)


def _skewness(values: np.ma.MaskedArray) -> np.ma.MaskedArray:
    scaled = (values - values.mean(axis=0)) / values.std(axis=0)
    return np.ma.masked_where(values.count(axis=0) < 3, (scaled**3).mean(axis=0))
