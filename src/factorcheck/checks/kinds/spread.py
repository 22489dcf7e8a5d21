"""Whether the residual spread follows the fitted value as the loss expects.

Features differ in noise for many reasons, so entries are compared only within a feature.
"""

from typing import NamedTuple

import numpy as np

from factorcheck.checks.checkup import CLIP, CheckedView
from factorcheck.checks.excerpt import Excerpt, column_products
from factorcheck.checks.finding import Observation, Unable, Verdict, level_of, too_few
from factorcheck.checks.kind import Kind, each_view, inexact_fit, of_excerpt
from factorcheck.core.numerics import ratio
from factorcheck.core.text import number
from factorcheck.core.types import Array

#: Also the fewest low, middling or high entries that give a steady spread.
LEAST_SAMPLES = 30
#: Entries are low, middling or high in their feature, split at this many SDs of its fit.
SPLIT = 0.7
ERRORS = 4.0
#: The ratios of spreads that get a warning, and a note.
SERIOUS, NOTABLE = 1.8, 1.4


class Trend(NamedTuple):
    """How the spread differs between entries with a low, a middling and a high fit."""

    #: The widest spread over the narrowest, and where those are.
    times: float
    wide: str
    narrow: str
    rises: bool
    #: The power of the fitted value that the variance follows, beyond what the loss expects.
    power: float


FLAT_FIT = 1e-3  # In data SDs: such a fit has no low or high entries.
COUNT_POWER = 0.5  # Half of the Poisson's power marks counts,
NOTABLE_IN_COUNTS = 1.05  # in which any sure trend is the wrong loss.
STEEP_POWER, STEEP = 1.2, 2.5  # Steeper than Poisson noise, or wider than logs of counts leave it.
ZERO = 1e-6  # What centring and uncentring leave of a 0.
SPARSE = 0.7  # With fewer of the entries filled, the zeros shape the spread.
LIKE_SIZE = 1.5  # Mean square over squared mean: 1 for equal values, 2 for exponential ones.


@Kind(
    "Mean and variance",
    "Spread that follows the mean",
    order=90,
    scope=each_view,
    chart="by_fitted",
    runs_at=115,  # The checks of factors take the noise as the loss describes it.
    needs=[inexact_fit],
    remark=of_excerpt,
    advice={
        "binary": "Rare features then count for little. A Bernoulli loss suits such data.",
        "flatter": "The noise grows less with the level than the loss expects. Try squared error.",
        "overdispersed": "The data are more dispersed than the loss expects, so large values steer the fit "
        "more than they should. That is common in counts; a beta below 1, or logs, gives them less weight.",
        "counts": 'These look like counts, which squared error does not suit: refit with loss="kl", or '
        "normalise and take logs. If the model was fitted with another loss, give that as its `loss`.",
        "sparse": "Squared error expects one spread, so the noisiest entries steer the fit. Data with many "
        "zeros keep some of this even as logs; a count model avoids it.",
        "uneven": "Squared error expects one spread, so the noisiest entries steer the fit. Try a transform "
        "that steadies the variance, or another loss.",
    },
)
def mean_variance(checked: CheckedView) -> Verdict:
    """Compares squared Pearson residuals between the entries with a low and a high fit."""
    excerpt, loss = checked.excerpt, checked.view.family
    if excerpt is None or len(excerpt.rows) < LEAST_SAMPLES:
        return too_few(LEAST_SAMPLES, "samples")
    if checked.is_binary:
        if not loss.is_quadratic:
            return Unable("The spread of 0/1 data is fixed by their mean.")
        message = (
            f"View {checked.name!r} holds only 0 and 1 but was fitted with squared error, which expects "
            "the same spread everywhere."
        )
        return Observation("note", np.nan, message, case="binary")
    groups = np.unique(checked.view.groups[excerpt.rows], return_inverse=True)[1]
    trend = _trend(checked, excerpt, excerpt.fit + excerpt.fit_means[groups])
    if not isinstance(trend, Trend):
        return trend
    values = (excerpt.data + excerpt.data_means[groups]) * excerpt.observed
    least, is_serious, case = _reading(checked, trend, _are_sparse_logs(values, excerpt.count))
    if trend.times < least:
        return None
    message = (
        f"Within the features of view {checked.name!r}, residuals spread {number(trend.times)} times as "
        f"widely at {trend.wide} fitted values as at {trend.narrow} ones, beyond what the "
        f"{loss.description} loss expects."
    )
    return Observation(level_of(is_serious), trend.times, message, case=case)


def _trend(checked: CheckedView, excerpt: Excerpt, level: Array) -> Trend | Unable | None:
    """None if the differences are within chance. `level` is the uncentred fit."""
    loss, fit = checked.view.family, excerpt.fit
    expected = loss.variance(level)
    used = excerpt.observed & (expected > 0) & np.isfinite(expected)
    squares = np.divide(np.square(excerpt.residual), expected, out=np.zeros(level.shape), where=used)
    squares *= np.nan_to_num(ratio(used.sum(axis=0), squares.sum(axis=0)))
    # In sparse counts the large values are the signal.
    if loss.is_quadratic and not checked.summary.is_counts:
        np.minimum(squares, CLIP**2, out=squares)
    edge = SPLIT * np.sqrt(column_products(fit, fit) / excerpt.count)
    used &= edge > FLAT_FIT
    is_low, is_high = fit < -edge, fit > edge
    if np.count_nonzero(used & is_low) < LEAST_SAMPLES:  # A skewed fit has nothing that far below its mean.
        is_low = fit < fit.min(axis=0) / 2
    classes = used & is_low, used & ~is_low & ~is_high, used & is_high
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
    rises = bool(means[2] > means[0])
    power = np.log(means[2] / means[0]) / np.log(high / low) if 0 < low < high else 2.0 * rises
    places = "low", "middling", "high"
    return Trend(times, places[wide], places[narrow], rises, power)


def _reading(checked: CheckedView, trend: Trend, is_sparse: bool) -> tuple[float, bool, str]:
    """The least ratio that gets a finding, whether this one gets a warning, and which advice."""
    if not checked.view.family.is_quadratic:
        if trend.rises:
            return SERIOUS, False, "overdispersed"
        return NOTABLE, trend.times > SERIOUS, "flatter"
    if checked.summary.is_counts and trend.rises:
        return NOTABLE_IN_COUNTS if trend.power > COUNT_POWER else NOTABLE, True, "counts"
    is_steep = trend.power > STEEP_POWER or trend.times > STEEP or checked.summary.lowest < 0
    return NOTABLE, trend.times > SERIOUS and is_steep and not is_sparse, "sparse" if is_sparse else "uneven"


def _are_sparse_logs(values: Array, count: Array) -> bool:
    """Many zeros, and other values of like size. No transform steadies the spread next to zero."""
    filled = np.count_nonzero(np.abs(values) > ZERO, axis=0)
    unevenness = ratio(column_products(values, values) * filled, np.square(np.abs(values).sum(axis=0)))
    return bool(filled.sum() < SPARSE * count.sum() and np.median(unevenness) < LIKE_SIZE)
