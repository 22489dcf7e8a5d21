"""Samples whose residuals are large across many features."""

import numpy as np

from factorcheck.checks.checkup import CLIP, CheckedView
from factorcheck.checks.finding import Observation, Verdict, level_of, too_few
from factorcheck.checks.kind import Kind, each_view, inexact_fit
from factorcheck.checks.robust import WARNING_RATE, above_trend, critical_value, spread_of, worst_first
from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import ratio
from factorcheck.core.text import number
from factorcheck.core.types import Array

#: Fewer give no typical sample, and no steady size for one.
LEAST_SAMPLES, LEAST_FEATURES = 15, 8
#: The multiples of the typical sample's residual size that get a warning, and a note.
SERIOUS, NOTABLE = 1.55, 1.4
#: Chance seldom doubles a sample's residuals, so from that multiple a less extreme score will do.
DOUBLED, RATE = 2, 0.02
LENIENT_RATE = 3 * RATE  # For a note.
BROAD = 0.5  # Of the typical MAE / RMSE: below it, a few entries make the error.
ADDED_DEPTH = 0.01  # Of the mean total: keeps an empty sample's log finite.
OWN_PATTERN = 1 / 3  # A sample that holds more of a component shares it with nobody.
LEAST_ENTRY_VARIANCE = 0.1  # Residuals of nearly one size must not make every sample stand out.
BLOCK_CELLS = 2**18  # Entries read at a time, to stay in the cache.


@Kind(
    "Error by sample",
    "Poorly fitted samples",
    order=120,
    scope=each_view,
    chart="sample_errors",
    needs=[inexact_fit],
    marks="samples",
    advice="Poor quality, a wrong label or a state that the factors lack can each do that. Look at the raw "
    "data, and see whether a fit without {them} differs.",
)
def sample_concentration(checked: CheckedView) -> Verdict:
    """Compares each sample's mean absolute residual with that of the others, on a log scale."""
    summary = checked.summary
    if checked.n_varying < LEAST_FEATURES:
        return too_few(LEAST_FEATURES, "features that vary")
    size, is_broad, entry_variance = _residual_sizes(checked)
    rows = np.flatnonzero((size > 0) & (summary.row_count >= LEAST_FEATURES))
    if len(rows) < LEAST_SAMPLES:
        return too_few(LEAST_SAMPLES, f"samples with {LEAST_FEATURES} entries")
    excess = _excess(checked, rows, np.log(size[rows]))
    by_chance = entry_variance / summary.row_count[rows]
    score = excess / np.sqrt(max(spread_of(excess) ** 2 - np.median(by_chance), 0) + by_chance)
    eligible = is_broad[rows] & ~checked.rows_named("sample_swap", "outlier_factor")[rows]
    eligible &= ~_follow_a_pattern(checked, rows, excess)
    if_doubled, otherwise = (critical_value(len(rows), rate, len(rows)) for rate in (RATE, WARNING_RATE))
    needed = np.where(excess > np.log(DOUBLED), if_doubled, otherwise)
    chosen = eligible & (excess > np.log(SERIOUS)) & (score > needed)
    # A few rare events are enough to make a 0/1 profile stand out.
    is_serious = chosen.any() and not checked.is_binary
    if not is_serious:
        chosen = eligible & (excess > np.log(NOTABLE)) & (score > critical_value(len(rows), LENIENT_RATE))
    if not chosen.any():
        return None
    samples, times = checked.sample_names(rows[worst_first(excess, chosen)]), np.exp(excess[chosen].max())
    message = (
        f"In view {checked.name!r}, {counted(len(samples), 'sample')} of {len(rows):,} had large residuals "
        f"across many features, up to {number(times)} times the typical size: {listing(samples)}."
    )
    words = {"them": "it" if len(samples) == 1 else "them"}
    return Observation(level_of(is_serious), times, message, samples=samples, words=words)


def _excess(checked: CheckedView, rows: Array, logs: Array) -> Array:
    """The log residual sizes of some rows, less what is typical at their depth."""
    view, summary = checked.view, checked.summary
    count, total = summary.row_count[rows], summary.row_total[rows]
    if not (view.family.is_quadratic or checked.is_binary):
        # A count cannot fall far below its fit in Pearson residuals; the deviance sees such entries.
        loss = checked.residuals.samples.loc[view.name, "divergence"].to_numpy()[view.rows[rows]] / count
        by_loss = np.log(np.where(loss > 0, loss, np.nan)) / 2 - logs
        if not np.isnan(by_loss).all():
            logs = logs + np.nan_to_num(by_loss - np.nanmedian(by_loss)) / 2
    if not (checked.noise_follows_size and total.any()):
        return above_trend(logs)
    return above_trend(logs, np.log((total + ADDED_DEPTH * total.mean()) / count))


def _follow_a_pattern(checked: CheckedView, rows: Array, excess: Array) -> Array:
    """Whether most of each row's excess is leftover structure that many samples share."""
    patterns = checked.clear_patterns
    if not patterns.singular.size or checked.panel.is_subsample:
        return np.zeros(len(rows), dtype=bool)
    weights = np.square(patterns.samples)
    shared = (weights * (weights < OWN_PATTERN)) @ np.square(patterns.singular)
    squares = np.einsum("ij,ij->i", checked.panel.values, checked.panel.values)
    held = np.nan_to_num(ratio(shared, squares))[np.searchsorted(checked.panel.rows, rows)]
    return np.asarray(held > (1 - np.exp(-2 * excess)) / 2)


def _residual_sizes(checked: CheckedView) -> tuple[Array, Array, float]:
    """By row, the size of the residuals and whether many features make it; and an entry's variance."""
    panel, view, count = checked.panel, checked.view, checked.summary.row_count
    table = checked.residuals.samples.loc[view.name]
    if panel.is_subsample:  # Only the table has every sample.
        size, rmse = (np.nan_to_num(table[column].to_numpy()[view.rows]) for column in ("mae", "rmse"))
    else:
        size, squares = np.zeros((2, len(view.rows)))
        step = max(BLOCK_CELLS // len(view.features), 1)
        for start in range(0, len(panel.rows), step):
            sizes, rows = np.abs(panel.values[start : start + step]), panel.rows[start : start + step]
            size[rows] = np.minimum(sizes, CLIP, out=sizes).sum(axis=1)
            squares[rows] = np.einsum("ij,ij->i", sizes, sizes)
        if panel.missing is not None:  # Where a positive value is fitted as 0, the residual has no bound.
            undefined = panel.missing.sum(axis=1) - (len(view.features) - count[panel.rows])
            undefined *= np.isnan(table["divergence"].to_numpy()[view.rows[panel.rows]])
            undefined *= undefined > count[panel.rows] / 2
            size[panel.rows] += CLIP * undefined
            squares[panel.rows] += CLIP**2 * undefined
        size, rmse = size / np.maximum(count, 1), np.sqrt(squares / np.maximum(count, 1))
    evenness = np.nan_to_num(ratio(size, rmse))
    typical = float(np.median(evenness[size > 0])) if size.any() else 1.0
    return size, evenness > BROAD * typical, max(typical**-2 - 1, LEAST_ENTRY_VARIANCE)
