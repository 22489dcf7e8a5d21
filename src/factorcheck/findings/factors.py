"""Factors that are empty, repeat another, rest on a few samples, or track depth or missingness."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import centre_within, ratio, unit_columns
from factorcheck.core.text import percent
from factorcheck.core.types import Array
from factorcheck.findings.evidence import Evidence, Verdict, as_names, too_few
from factorcheck.findings.finding import Finding
from factorcheck.passes.entries import subsample
from factorcheck.variance.result import Variance

LEAST_SAMPLES = 20
#: The correlations of scores, and of loadings, from which two factors are one.
SAME_SCORES, SAME_LOADINGS = 0.88, 0.97
#: The rank correlation from which a factor tracks depth or missingness.
TRACKS = 0.8
MOST_RANKED = 5000


class Scores:
    """One set of scores and the views that use it: all views, or one that has its own."""

    def __init__(self, views: Sequence[Evidence]) -> None:
        self.views, self.study = views, views[0].variance.study
        values = np.zeros((len(self.study.samples), len(self.study.factors)))
        groups = np.full(len(values), -1)
        for own in views:
            values[own.view.rows], groups[own.view.rows] = own.view.scores, own.view.groups
        #: Positions in `Study.samples`.
        self.places = np.flatnonzero(groups >= 0)
        self.groups = groups[self.places]
        self.centred = centre_within(values[self.places], self.groups)
        tables = [own.variance.factors.loc[own.name] for own in views]
        #: Views x factors: the larger of each factor's share and energy.
        self.size = np.nan_to_num(
            [table[["deviance_share", "energy_fraction"]].abs().max(axis=1) for table in tables]
        )

    def views_of(self, factors: Sequence[int] | Array) -> tuple[str, ...]:
        """The views in which some factors are felt, most strongly first."""
        size = self.size[:, factors].max(axis=1)
        return as_names(self.views[at].name for at in np.argsort(-size) if size[at] >= size.max() / 10)


def inactive_factor(variance: Variance) -> Verdict:
    """Factors with a negligible share and energy in every view."""
    table = variance.factors[variance.factors["role"] == "inactive"]
    if table.empty or variance.study.model.parts:
        return None
    factors = as_names(table.index.unique("factor"))
    message = (
        f"{counted(len(factors), 'factor')} of {len(variance.study.factors)} held no more than "
        f"{percent(variance.active_share)} of any view: {listing(factors)}. The rank may be higher than the data "
        "need. Look at the scores before you interpret such a factor."
    )
    effect = float(table["deviance_share"].abs().max())
    return Finding("inactive_factor", "note", factors=factors, effect=effect, message=message)


def outlier_factor(scores: Scores) -> Verdict:
    """Factors whose variance lies in a handful of samples."""
    if len(scores.places) < LEAST_SAMPLES:
        return too_few(LEAST_SAMPLES, "samples")
    found = sorted(_outlier_factors(scores), key=lambda finding: -finding.effect)
    notes = [finding for finding in found if finding.level == "note"]
    if len(notes) > 1:
        views, samples, factors = (
            tuple(dict.fromkeys(name for note in notes for name in getattr(note, axis)))
            for axis in ("views", "samples", "factors")
        )
        message = (
            f"{listing(factors)} each rest on a few samples ({listing(samples)}), and fit little more than their "
            "noise or a few extreme values. The rank may be higher than the data need."
        )
        notes = [Finding("outlier_factor", "note", views, samples, (), factors, notes[0].effect, message)]
    return [finding for finding in found if finding.level == "warning"] + notes


def _outlier_factors(scores: Scores) -> Iterator[Finding]:
    n = len(scores.places)
    most = int(np.clip(n // 30, 1, 5))
    needed = np.append(0.5 if n >= 60 else 0.7, np.full(most - 1, 0.8))
    for k in np.flatnonzero(scores.size.max(axis=0) > 1e-3):
        squares = np.square(scores.centred[:, k])
        top = np.argpartition(-squares, most)[:most]
        top = top[np.argsort(-squares[top])]
        held = ratio(np.cumsum(squares[top]), squares.sum())
        if not (held > needed).any():
            continue
        top = top[squares[top] > squares[top[0]] / 10]
        samples, share = as_names(scores.study.samples[scores.places[top]]), float(held[len(top) - 1])
        # A spare factor settles on the largest entry or the noisiest sample. A real outlier is far off in
        # many features, by more than noise: the typical effect per feature, in residual SDs, shows that.
        reach = max(_typical_effect(own, k) for own in scores.views) * np.sqrt(squares[top[0]])
        cause = (
            "It describes an outlier, not a pattern of the study. Look at the raw data, and refit without "
            if reach > 1.5
            else "It fits little more than noise or a few extreme values. Try a lower rank, or a fit without "
        )
        message = (
            f"{percent(share)} of the variance of {scores.study.factors[k]!r} lies in "
            f"{counted(len(samples), 'sample')}: {listing(samples)}. {cause}{'it' if len(top) == 1 else 'them'}."
        )
        level = "warning" if reach > 1.5 else "note"
        factors = (scores.study.factors[k],)
        yield Finding("outlier_factor", level, scores.views_of([k]), samples, (), factors, share, message)


def _typical_effect(evidence: Evidence, k: int) -> float:
    sizes = np.abs(evidence.scaled_loadings[evidence.summary.total_ss > 0, k])
    return float(np.minimum(sizes, np.quantile(sizes, 0.85)).mean() / 0.72) if len(sizes) else 0.0


def redundant_factors(scores: Scores) -> Verdict:
    """Sets of factors with nearly the same scores, or nearly the same loadings."""
    if len(scores.places) < LEAST_SAMPLES:
        return too_few(LEAST_SAMPLES, "samples")
    outlying = {
        name for own in scores.views for found in own.found("outlier_factor") for name in found.factors
    }
    live = np.flatnonzero((scores.size.max(axis=0) > 1e-3) & ~scores.study.factors.isin(outlying))
    if len(live) < 2:
        return None
    # Ranks as well as values, so that a few extreme samples or features cannot make two factors alike.
    by_scores = _robust_correlation(scores.centred[:: len(scores.places) // MOST_RANKED + 1, live])
    loadings = np.concatenate([_standardised_loadings(own)[:, live] for own in scores.views])
    by_loadings = _robust_correlation(loadings) * (len(loadings) >= LEAST_SAMPLES)
    _, labels = connected_components((by_scores > SAME_SCORES) | (by_loadings > SAME_LOADINGS))
    found = []
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members = np.flatnonzero(labels == label)
        on_scores, on_loadings = (
            np.triu(own[np.ix_(members, members)], 1).max() for own in (by_scores, by_loadings)
        )
        what, effect = ("scores", on_scores) if on_scores > SAME_SCORES else ("loadings", on_loadings)
        factors = as_names(scores.study.factors[live[members]])
        message = (
            f"{listing(factors)} have nearly the same {what} (correlation {effect:.2f} in size). They act as one "
            "factor, and how its share divides among them means little. Read them together, or lower the rank."
        )
        views = scores.views_of(live[members])
        found.append(Finding("redundant_factors", "warning", views, (), (), factors, float(effect), message))
    return found


def _standardised_loadings(evidence: Evidence) -> Array:
    """In units of each feature's SD; centred, since non-negative factors all have the features' levels."""
    spread = np.sqrt(ratio(evidence.summary.total_ss, evidence.summary.overall.count))
    loadings = (evidence.scaled_loadings * ratio(evidence.residual_sd, spread)[:, None])[spread > 0]
    return np.asarray(loadings - loadings.mean(axis=0)) if len(loadings) else loadings


def _robust_correlation(values: Array) -> Array:
    """The size of Pearson's correlation, where that of the values without their largest tenth bears it out."""
    if len(values) < 3:
        return np.zeros((values.shape[1],) * 2)
    limit = np.quantile(np.abs(values), 0.9, axis=0)
    one_group = np.zeros(len(values), dtype=int)
    plain, clipped = (
        np.nan_to_num(unit_columns(own, one_group)) for own in (values, values.clip(-limit, limit))
    )
    return np.asarray(np.abs(plain.T @ plain) * (np.abs(clipped.T @ clipped) > 0.7))


def depth_factor(scores: Scores) -> Verdict:
    """Factors whose scores rank the samples as their totals, or their numbers of gaps, do."""
    if len(scores.places) < LEAST_SAMPLES:
        return too_few(LEAST_SAMPLES, "samples")
    strongest: dict[int, tuple[float, str, str]] = {}
    for own in scores.views:
        summary, view = own.summary, own.view
        priority = own.residuals.source.priority[view.rows]
        rows = subsample(priority, np.flatnonzero(summary.row_count), 1, MOST_RANKED)
        if len(rows) < LEAST_SAMPLES:
            continue
        technical = np.column_stack(
            [summary.row_total[rows] / summary.row_count[rows], summary.row_count[rows]]
        )
        ranks = pd.DataFrame(np.column_stack([technical, view.scores[rows]])).rank().to_numpy()
        unit = np.nan_to_num(unit_columns(ranks, view.groups[rows]))
        depth, gaps = np.abs(unit[:, :2].T @ unit[:, 2:])
        # Some factor always follows the mean of signed data; depth moves nearly all features the same way.
        loadings = own.scaled_loadings
        depth *= np.abs(loadings.sum(axis=0)) > 0.8 * np.abs(loadings).sum(axis=0)
        for what, sizes in (("depth", depth), ("missingness", gaps)):
            for k in np.flatnonzero((sizes > TRACKS) & (scores.size.max(axis=0) > 1e-3)):
                strongest[k] = max(strongest.get(k, (0.0, "", "")), (float(sizes[k]), what, own.name))
    return [_tracking(scores, what, strongest) for what in {what: 0 for _, what, _ in strongest.values()}]


def _tracking(scores: Scores, what: str, strongest: dict[int, tuple[float, str, str]]) -> Finding:
    ordered = sorted((k for k in strongest if strongest[k][1] == what), key=lambda k: -strongest[k][0])
    factors, views = (
        as_names(scores.study.factors[ordered]),
        tuple(dict.fromkeys(strongest[k][2] for k in ordered)),
    )
    effect = strongest[ordered[0]][0]
    advice = {
        "depth": "the samples' totals (depth) in {}. That may reflect library size or loading. If the totals are "
        "technical, normalise them and refit, or leave such a factor out of the interpretation.",
        "missingness": "the samples' numbers of missing entries (missingness) in {}. That may reflect sample quality "
        "or a detection limit. Find out why entries are missing before you interpret such a factor.",
    }[what].format(listing(views))
    message = f"The scores of {listing(factors)} have a rank correlation of up to {effect:.2f} in size with {advice}"
    level = "note" if what == "depth" else "warning"
    return Finding("depth_factor", level, views, (), (), factors, effect, message)
