"""Whether the residual spread follows the fitted value as the loss expects.

Features differ in noise for many reasons, so entries are compared only within a feature.
"""

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.text import number
from factorcheck.core.types import Array
from factorcheck.findings.evidence import CLIP, Evidence, Unable, Verdict, too_few
from factorcheck.findings.excerpt import column_products

LEAST_SAMPLES = 30
#: Entries are low, middling or high in their feature, split at this many SDs of its fit.
SPLIT = 0.7
ERRORS = 4.0
#: The ratios of spreads that get a warning, and a note.
SERIOUS, NOTABLE = 1.8, 1.4


def mean_variance(evidence: Evidence) -> Verdict:
    """Compares squared Pearson residuals between the entries with a low and a high fit."""
    excerpt, loss = evidence.excerpt, evidence.view.loss
    if excerpt is None or len(excerpt.rows) < LEAST_SAMPLES:
        return too_few(LEAST_SAMPLES, "samples")
    if evidence.is_binary:
        if not loss.is_squared:
            return Unable("The spread of 0/1 data is fixed by their mean.")
        message = (
            f"View {evidence.name!r} holds only 0 and 1 but was fitted with squared error, which expects "
            "the same spread everywhere. Rare features then count for little. A Bernoulli loss suits such "
            "data."
        )
        return evidence.finding("mean_variance", "note", np.nan, message)
    groups = np.unique(evidence.view.groups[excerpt.rows], return_inverse=True)[1]
    level = excerpt.fit + excerpt.fit_means[groups]
    expected = loss.variance(level)
    used = excerpt.observed & (expected > 0) & np.isfinite(expected)
    squares = np.divide(np.square(excerpt.residual), expected, out=np.zeros(level.shape), where=used)
    squares *= np.nan_to_num(ratio(used.sum(axis=0), squares.sum(axis=0)))
    if (
        loss.is_squared and not evidence.summary.is_counts
    ):  # In sparse counts the large values are the signal.
        np.minimum(squares, CLIP**2, out=squares)
    edge = SPLIT * np.sqrt(column_products(excerpt.fit, excerpt.fit) / excerpt.count)
    used &= edge > 1e-3
    classes = used & (excerpt.fit < -edge), used & (np.abs(excerpt.fit) <= edge), used & (excerpt.fit > edge)
    counts = np.array([own.sum(axis=1) for own in classes])
    if counts.sum(axis=1).min() < LEAST_SAMPLES:
        return Unable("The fit varies too little within features to tell.", "low power")
    sums = np.array([np.einsum("ij,ij->i", squares, own) for own in classes])
    means = np.maximum(sums.sum(axis=1) / counts.sum(axis=1), 1e-12)
    # A sample's entries share its noise level, so the samples are the independent units.
    influence = (sums / means[:, None] - counts) / counts.sum(axis=1, keepdims=True)
    wide, narrow = int(means.argmax()), int(means.argmin())
    times = float(np.sqrt(means[wide] / means[narrow]))
    if 2 * np.log(times) <= ERRORS * np.linalg.norm(influence[wide] - influence[narrow]):
        return None
    relative = np.nan_to_num(ratio(level, np.abs(level).mean(axis=0)))
    low, _, high = (float(np.vdot(relative, own) / own.sum()) for own in classes)
    rises = means[2] > means[0]
    # The power of the fitted value that the variance follows, beyond what the loss expects.
    power = np.log(means[2] / means[0]) / np.log(high / low) if 0 < low < high else 2.0 * rises
    is_counts = (
        loss.is_squared
        and evidence.summary.is_counts
        and rises
        and times > (1.05 if power > 0.5 else NOTABLE)
    )
    if not is_counts and times < (SERIOUS if rises and not loss.is_squared else NOTABLE):
        return None
    if loss.is_squared:
        is_sparse = _are_sparse_logs(
            (excerpt.data + excerpt.data_means[groups]) * excerpt.observed, excerpt.count
        )
        is_steep = power > 1.2 or times > 2.5 or evidence.summary.lowest < 0
        is_serious = is_counts or (times > SERIOUS and is_steep and not is_sparse)
        advice = (
            "These look like counts, which squared error does not suit: refit with "
            'loss="kl", or normalise and take logs. '
            "If the model was fitted with another loss, give that as its `loss`."
            if is_counts
            else "Squared error expects one spread, so the noisiest entries steer the fit. Try a transform "
            "that steadies the variance, or another loss. Data with many zeros keep some of this even as "
            "logs."
        )
    else:
        is_serious = times > SERIOUS and not rises
        advice = (
            "The data are more dispersed than the loss expects, so large values steer the fit more than "
            "they should. That is common in counts; a beta below 1, or logs, gives them less weight."
            if rises
            else "The noise grows less with the level than the loss expects. Try squared error."
        )
    places = "low", "middling", "high"
    message = (
        f"Within the features of view {evidence.name!r}, residuals spread {number(times)} times as widely "
        f"at {places[wide]} fitted values as at {places[narrow]} ones, beyond what the {loss.label} loss "
        f"expects. {advice}"
    )
    return evidence.finding("mean_variance", "warning" if is_serious else "note", times, message)


def _are_sparse_logs(values: Array, count: Array) -> bool:
    """Many zeros, and other values of like size. No transform steadies the spread next to zero."""
    filled = np.count_nonzero(np.abs(values) > 1e-6, axis=0)
    unevenness = ratio(column_products(values, values) * filled, np.square(np.abs(values).sum(axis=0)))
    return bool(filled.sum() < 0.7 * count.sum() and np.median(unevenness) < 1.5)
