"""Factors that track the samples' depth, or their gaps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from factorcheck.checks.checkup import CheckedView, ScoreSet
from factorcheck.checks.finding import Evidence, Observation, Verdict, level_of
from factorcheck.checks.kind import Kind, each_score_set, enough_samples
from factorcheck.core.errors import listing
from factorcheck.core.numerics import ratio, unit_columns
from factorcheck.core.types import Array
from factorcheck.stats.association import ranks_of

#: From this many samples, chance gives no rank correlation that counts.
LEAST_SAMPLES, MOST_SAMPLES = 20, 5000
#: The rank correlation from which a factor tracks depth or missingness; and from which it is depth itself.
TRACKS, IS_DEPTH = 0.8, 0.95
ONE_WAY = 0.8  # The net sum of loadings over their size: nine tenths have one sign.
EVEN = 0.8  # The cosine of the loadings with those that raise every feature alike.
PLAINER = 4  # A profile that is depth departs from the mean one so many times less than the others do.
IS_BIOLOGY = 0.5  # A factor of which an annotation holds this much is better named after that.
_TRACKED = {"depth": "totals", "level": "mean values", "missingness": "numbers of missing entries"}


class Tracker(NamedTuple):
    """A factor that follows "missingness", the "depth" of counts or the "level" of other data."""

    correlation: float
    factor: str
    what: str
    view: str


@Kind(
    "Depth and missingness",
    "Factor that tracks depth, level or gaps",
    order=150,
    scope=each_score_set,
    chart="covariates",
    needs=[enough_samples(LEAST_SAMPLES)],
    advice={
        "depth": "That may be library size or loading, or biology that changes the total. If the totals are "
        "technical, normalise them and refit{option}.",
        "level": "The factor moves all features together. That may be the amount of material, or biology. If "
        "it is technical, normalise the samples and refit.",
        "missingness": "That may reflect sample quality or a detection limit. Find out why entries are "
        "missing before you interpret such a factor.",
    },
)
def depth_factor(scores: ScoreSet) -> Verdict:
    """Factors whose scores rank the samples as their totals, or their numbers of gaps, do."""
    trackers = sorted(own for view in scores.views for own in _trackers(view, scores.live))
    strongest = sorted({own.factor: own for own in trackers}.values(), reverse=True)
    by_what = ([own for own in strongest if own.what == what] for what in _TRACKED)
    return [_describe(scores, own) for own in by_what if own]


def _trackers(checked: CheckedView, live: Array) -> Iterator[Tracker]:
    summary, view = checked.summary, checked.view
    rows = checked.residuals.source.rows(view, MOST_SAMPLES)
    if len(rows) < LEAST_SAMPLES:
        return
    count = summary.row_count[rows]
    observed, varies = count, summary.total_ss > 0
    if checked.checkup.is_projected and summary.has_scattered_gaps and not varies.all():
        # Projection itself leaves gaps, in features that the fit never saw above 0.
        observed = view.select(rows, np.flatnonzero(varies)).summary.row_count
    columns = np.column_stack([summary.row_total[rows] / count, observed, view.scores[rows]])
    unit = np.nan_to_num(unit_columns(ranks_of(columns), view.groups[rows]))
    depth, gaps = np.abs(unit[:, :2].T @ unit[:, 2:])
    for k in live.tolist():
        factor = str(checked.variance.study.factors[k])
        if gaps[k] > TRACKS:
            yield Tracker(float(gaps[k]), factor, "missingness", checked.name)
        if depth[k] > TRACKS and not checked.is_binary and _acts_as_depth(checked, k, depth[k]):
            held = checked.checkup.followed("factor", factor, checked.name)[1]
            if depth[k] > IS_DEPTH or held < IS_BIOLOGY:
                what = "depth" if summary.is_counts else "level"
                yield Tracker(float(depth[k]), factor, what, checked.name)


def _acts_as_depth(checked: CheckedView, k: int, correlation: float) -> bool:
    """Any strong factor moves the totals. Depth moves all features alike, and changes no proportions."""
    view, varies = checked.view, checked.summary.total_ss > 0
    loadings, mean = view.loadings[varies], checked.summary.overall.mean[varies]
    if view.predictor.is_nonnegative and not view.intercepts.any() and view.family.link.is_identity:
        # Here each factor is a whole profile, and every score grows with depth.
        root = np.sqrt(np.maximum(mean, 0))
        departures = 1 - np.square(_cosines(np.nan_to_num(ratio(loadings, root[:, None])), root))
        others = np.setdiff1d(np.flatnonzero(checked.variance.factors.loc[checked.name, "active"]), k)
        return bool(len(others) and PLAINER * departures[k] < np.median(departures[others]))
    scaled = checked.scaled_loadings[:, k]
    if abs(scaled.sum()) < ONE_WAY * np.abs(scaled).sum():
        return False
    return bool(correlation > IS_DEPTH or _cosines(loadings, np.ones(len(mean)))[k] > EVEN)


def _cosines(columns: Array, direction: Array) -> Array:
    lengths = np.linalg.norm(columns, axis=0) * np.linalg.norm(direction)
    return np.nan_to_num(ratio(np.abs(direction @ columns), lengths))


def _describe(scores: ScoreSet, trackers: list[Tracker]) -> Observation:
    first, checkup = trackers[0], scores.checkup
    factors, views = {own.factor: own.correlation for own in trackers}, {own.view: 0 for own in trackers}
    measure = f"Rank correlation with the {_TRACKED[first.what]}"
    evidence = Evidence.of_values(measure, factors, "factor", len(factors))
    message = (
        f"The scores of {listing(factors)} have a rank correlation of up to {evidence.text()} in size with "
        f"the samples' {_TRACKED[first.what]} in {listing(views)}."
    )
    covariate, held = checkup.followed("factor", first.factor, first.view)
    if held > IS_BIOLOGY:
        message += f" {first.factor!r} also follows {covariate!r}."
    (checked,) = (own for own in scores.views if own.name == first.view)
    is_raw = checked.summary.is_counts and checked.view.family.is_quadratic
    remedy = ("loss", "negative_binomial") if is_raw else None
    words = {"option": checkup.option(first.view, factors=remedy)}
    level = level_of(first.what == "missingness")
    return Observation(
        level,
        first.correlation,
        message,
        views,
        factors=factors,
        case=first.what,
        words=words,
        evidence=evidence,
    )
