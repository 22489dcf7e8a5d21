"""Samples whose residuals are large across many features."""

import numpy as np

from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import ratio
from factorcheck.core.text import number
from factorcheck.core.types import Array
from factorcheck.findings.evidence import CLIP, Evidence, Verdict, too_few
from factorcheck.findings.robust import NOTE_RATE, above_trend, bar, spread_of, worst_first

LEAST_SAMPLES, LEAST_FEATURES = 15, 8
#: The multiples of the typical sample's residual size that get a warning, and a note.
SERIOUS, NOTABLE = 1.8, 1.6
#: The variance of the log of a mean absolute residual, times the number of entries, under normal noise.
ENTRY_VARIANCE = 0.57


def sample_concentration(evidence: Evidence) -> Verdict:
    """Compares each sample's mean absolute residual with that of the others, on a log scale."""
    summary = evidence.summary
    if np.count_nonzero(summary.total_ss) < LEAST_FEATURES:
        return too_few(LEAST_FEATURES, "features that vary")
    size, is_broad = _residual_sizes(evidence)
    rows = np.flatnonzero((size > 0) & (summary.row_count >= LEAST_FEATURES))
    if len(rows) < LEAST_SAMPLES:
        return too_few(LEAST_SAMPLES, f"samples with {LEAST_FEATURES} entries")
    count, depth = summary.row_count[rows], None
    if evidence.noise_follows_size:
        depth = np.log((summary.row_total[rows] + 0.01 * summary.row_total[rows].mean()) / count)
    excess = above_trend(np.log(size[rows]), depth)
    by_chance = ENTRY_VARIANCE / count
    score = excess / np.sqrt(max(spread_of(excess) ** 2 - np.median(by_chance), 0) + by_chance)
    eligible = is_broad[rows] & ~evidence.rows_named("sample_swap", "outlier_factor")[rows]
    chosen = eligible & (excess > np.log(SERIOUS)) & (score > bar(len(rows), freedom=len(rows)))
    is_serious = chosen.any()
    if not is_serious:
        chosen = eligible & (excess > np.log(NOTABLE)) & (score > bar(len(rows), NOTE_RATE))
    if not chosen.any():
        return None
    samples, times = evidence.sample_names(rows[worst_first(excess, chosen)]), np.exp(excess[chosen].max())
    message = (
        f"In view {evidence.name!r}, {counted(len(samples), 'sample')} of {len(rows):,} had large residuals across many "
        f"features, up to {number(times)} times the typical size: {listing(samples)}. Poor quality, a wrong "
        "label or a state that the factors lack can each do that. Look at the raw data, and see whether a fit "
        f"without {'it' if len(samples) == 1 else 'them'} differs."
    )
    return evidence.finding(
        "sample_concentration", "warning" if is_serious else "note", times, message, samples=samples
    )


def _residual_sizes(evidence: Evidence) -> tuple[Array, Array]:
    """For each row, the size of its residuals, and whether many features contribute to it."""
    panel, view = evidence.panel, evidence.view
    if panel.is_subsample:  # Only the table has every sample.
        table = evidence.residuals.samples.loc[view.name]
        size, rmse = (table[column].to_numpy()[view.rows] for column in ("mae", "rmse"))
        evenness = np.nan_to_num(ratio(size, rmse))
        return np.nan_to_num(size), evenness > np.median(evenness[evidence.summary.row_count > 0]) / 2
    size = np.zeros(len(view.rows))
    step = max(2**18 // len(view.features), 1)
    for start in range(0, len(panel.rows), step):
        sizes = np.abs(panel.values[start : start + step])
        size[panel.rows[start : start + step]] = np.minimum(sizes, CLIP, out=sizes).sum(axis=1)
    return size / np.maximum(evidence.summary.row_count, 1), np.ones(len(size), dtype=bool)
